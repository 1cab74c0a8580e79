"""Saving is a fork, and comes when all modules are hidden. So a package's fork handlers wait for its import.

The standard library's do run then, to renew its locks, threads and generator.
"""

from __future__ import annotations

from posix import register_at_fork
from typing import Any, Callable

from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Effect, Node
from glowplug._agent.preload.tracker import Tracker

MOMENTS = {"before", "after_in_parent", "after_in_child"}


class Registrations(Effect):
    """One module's."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.calls: list[dict[str, Any]] = []

    def redo(self) -> None:
        for handlers in self.calls:
            register_at_fork(**handlers)
        # What Python code keeps is made afresh anyway. A native generator may be reseeded by nothing but these.
        if self._node.is_of_native_package:
            self._run("before", self.calls[::-1])
            self._run("after_in_child", self.calls)

    def _run(self, moment: str, calls: list[dict[str, Any]]) -> None:
        for handlers in calls:
            try:
                handlers.get(moment, bool)()
            except Exception:  # a fork goes on too
                continue


class ForkHandlers(Tracker):
    def __init__(self, record: Callable[[Effect], None], current: Callable[[], Node]) -> None:
        super().__init__(record)
        self._current = current
        self._by_node: dict[Node, Registrations] = {}

    def loaded(self, name: str, module: Any) -> None:
        if name == "os":
            self.hooks.append(Hook(module, "register_at_fork", self._hold_back))

    def _hold_back(self, *arguments: object, **handlers: object) -> tuple[None] | None:
        node = self._current()
        is_valid = not arguments and handlers and handlers.keys() <= MOMENTS and all(map(callable, handlers.values()))
        if node.is_standard or not is_valid:
            return None
        if node not in self._by_node:
            self._by_node[node] = Registrations(node)
            self.record(self._by_node[node])
        self._by_node[node].calls.append(handlers)
        return (None,)
