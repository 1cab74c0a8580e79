"""PyTorch: its generators and its exit."""

from __future__ import annotations

import sys
from typing import Any

from glowplug._agent.frameworks.torch_gpu import TorchGpu


class Torch(TorchGpu):
    def generator_state(self, module: Any) -> object:
        return module.default_generator.get_state().tolist()

    def settle(self, module: Any) -> None:
        # At exit these take every operator out of the dispatcher, one by one, which nobody can see.
        for finalizer, info in sys.modules["weakref"].finalize._registry.items():
            if getattr(info.func, "__module__", "") == "torch.library":
                finalizer.atexit = False

    def refresh(self, module: Any) -> None:
        module.default_generator.seed()
