"""Exit handlers are registered when the program imports their module, and so run in the usual order, or not at all."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Call, Effect
from glowplug._agent.preload.tracker import Tracker


class FirstFinalizer(Effect):
    """weakref.finalize registers its one handler when it is first used, which may now be by the program."""

    def __init__(self, finalize: Any, register: Callable[..., object]) -> None:
        self._finalize, self._register = finalize, register

    def undo(self) -> None:
        self._finalize._registered_with_atexit = False

    def redo(self) -> None:
        if not self._finalize._registered_with_atexit:
            self._register(self._finalize._exitfunc)
            self._finalize._registered_with_atexit = True


class ExitHandlers(Tracker):
    def loaded(self, name: str, module: Any) -> None:
        if name == "atexit":
            self._register, self._unregister = module.register, module.unregister
            self.hooks += [Hook(module, "register", self._on_register), Hook(module, "unregister", self._on_unregister)]

    def _on_register(self, *arguments: Any, **options: object) -> tuple[object]:
        finalize = getattr(sys.modules.get("weakref"), "finalize", None)
        if finalize and arguments[0] == finalize._exitfunc:
            self.record(FirstFinalizer(finalize, self._register))
        else:
            self.record(Call(self._register, *arguments, **options))
        return (arguments[0],)

    def _on_unregister(self, function: object) -> None:
        self.record(Call(self._unregister, function))
