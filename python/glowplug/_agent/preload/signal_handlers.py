"""Signal handlers that imports install, from Python or from native code."""

from __future__ import annotations

from _signal import SIGKILL, SIGSTOP, getsignal, signal, valid_signals
from typing import Any

from glowplug._agent import native
from glowplug._agent.preload.graph import Effect, Step
from glowplug._agent.preload.tracker import Tracker


class Handler:
    def __init__(self, number: int) -> None:
        self.python: Any = getsignal(number)
        self.address, self.setting = native.signal_action(number)


class InstallHandler(Effect):
    def __init__(self, number: int, before: Handler, after: Handler) -> None:
        self._number, self._before, self._after = number, before, after
        self._is_pythons = before.python != after.python
        self.changed_by = ("signal",) if self._is_pythons else ()

    def _install(self, handler: Handler) -> None:
        if self._is_pythons:
            signal(self._number, handler.python)
        native.set_signal_action(self._number, handler.setting)

    def undo(self) -> None:
        self._install(self._before)

    def redo(self) -> None:
        self._install(self._after)

    def objection(self) -> str:
        """A module may look at the handler that it replaces, or call it."""
        is_as_found = not self._is_pythons or getsignal(self._number) == self._before.python
        return "" if is_as_found else f"signal {self._number} is handled differently ahead of an import that takes it"


class SignalHandlers(Tracker):
    def begin(self, step: Step) -> None:
        self._before = {number: Handler(number) for number in valid_signals() - {SIGKILL, SIGSTOP}}

    def leftovers(self, step: Step) -> list[Effect]:
        pairs = [(number, before, Handler(number)) for number, before in self._before.items()]
        return [
            InstallHandler(number, before, after)
            for number, before, after in pairs
            if (before.python, before.address) != (after.python, after.address)
        ]
