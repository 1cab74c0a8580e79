from __future__ import annotations

from typing import Any, Callable

from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Effect, Node, Step
from glowplug._agent.protocol import Event, Note


class Tracker:
    """Watches one kind of state while a snapshot imports. Any method may raise Obstacle."""

    def __init__(self, record: Callable[[Effect], None]) -> None:
        """`record` books an effect to the module that is being imported, at this point of it."""
        self.record = record
        self.hooks: list[Hook] = []

    def replay(self, event: Event) -> None:
        """The observed program did this between two imports."""

    def begin(self, step: Step) -> None:
        """A step is about to start. Changes until now were the program's."""

    def loading(self, spec: Any, node: Node) -> None:
        """A module is about to load."""

    def loaded(self, name: str, module: Any) -> None:
        """A module has finished loading."""

    def noted(self, note: Note, node: Node) -> None:
        """Native code has asked something of the system, within `node`."""

    def changes(self, node: Node) -> list[Effect]:
        """What has happened since the last call, all of it within `node`. Called twice a module, so it is cheap."""
        return []

    def leftovers(self, step: Step) -> list[Effect]:
        """What is too costly to look for more often than once a step."""
        return []

    def finish(self) -> None:
        """Everything is imported: put back what the effects' own undo() does not."""
        for hook in self.hooks:
            hook.remove()
