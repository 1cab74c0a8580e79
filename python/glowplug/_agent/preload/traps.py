"""Stands in for objects that the program has made by the time of an import, such as IPython's running shell.

A snapshot cannot make them, so a module that uses one as it is imported is left out.
"""

from __future__ import annotations

import builtins
from typing import Any, Callable

from glowplug._agent import frameworks
from glowplug._agent.frameworks.roles import Shell
from glowplug._agent.preload.graph import Effect, Node, Obstacle
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import AddedBuiltin, Event


class Trap:
    """A module may keep one without using it, so in a run it passes calls on to the real thing."""

    def __init__(self, owner: object, name: str) -> None:
        self.owner, self.name = owner, name
        self.is_set = True
        self.has_sprung = False

    def __call__(self, *arguments: object, **options: object) -> Any:
        self.has_sprung = True
        return None if self.is_set else getattr(self.owner, self.name)(*arguments, **options)

    def __bool__(self) -> bool:
        self.has_sprung = True
        return self.is_set or bool(getattr(self.owner, self.name))


class Traps(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        self._traps: list[Trap] = []

    def replay(self, event: Event) -> None:
        if not isinstance(event, AddedBuiltin):
            return
        places: list[tuple[object, str]] = [(builtins, event.name)]
        for _, adapter, module in frameworks.present(Shell):
            places += adapter.live_objects(module, event.name)
        for owner, attribute in places:
            if attribute not in vars(owner):
                self._traps.append(Trap(owner, attribute))
                setattr(owner, attribute, self._traps[-1])

    def changes(self, node: Node) -> list[Effect]:
        for trap in self._traps:
            if trap.has_sprung:
                owner = getattr(trap.owner, "__name__", "")
                raise Obstacle(f"it uses {owner}.{trap.name}, which only the running program has")
        return []

    def finish(self) -> None:
        for trap in self._traps:
            trap.is_set = False
            if vars(trap.owner).get(trap.name) is trap:
                delattr(trap.owner, trap.name)
