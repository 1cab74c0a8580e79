"""Older PyTorch writes a module into a temporary folder and imports it, on the way to `torch._dynamo`.

Each run needs a folder of its own, so just these two steps are left to it.
"""

from __future__ import annotations

import sys
from typing import Any

from glowplug._agent.frameworks.roles import Preloaded
from glowplug._agent.hooks import Hook

GENERATE = "instantiate_non_scriptable_remote_module_template"
NOT_GENERATED = object()


class Instantiator(Preloaded):
    """It makes the folder."""

    def is_run_again(self, module: Any) -> bool:
        return "_TEMP_DIR" in vars(module) and GENERATE in vars(module)

    def loaded(self, module: Any) -> None:
        if self.is_run_again(module):
            module._TEMP_DIR.cleanup()
            Hook(module, GENERATE, lambda: (NOT_GENERATED,))  # until the module is run again


class RemoteModule(Preloaded):
    """It asks for the generated module, and only keeps it."""

    def refresh(self, module: Any) -> None:
        for name in [name for name, value in vars(module).items() if value is NOT_GENERATED]:
            vars(module)[name] = getattr(sys.modules["torch.distributed.nn.jit.instantiator"], GENERATE)()
