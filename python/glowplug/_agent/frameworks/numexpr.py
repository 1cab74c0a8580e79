"""numexpr starts its pool as it is imported, and has a call that ends and starts it."""

from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.roles import Preloaded


class Numexpr(Preloaded):
    def loaded(self, module: Any) -> None:
        self._threads = module.interpreter._set_num_threads(1)

    def refresh(self, module: Any) -> None:
        module.interpreter._set_num_threads(self._threads)
