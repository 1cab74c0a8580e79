"""Random numbers must be fresh in every run, and bit for bit the same after a seed."""

from __future__ import annotations

from typing import Any, Callable

from glowplug._agent import frameworks
from glowplug._agent.frameworks.roles import Generator, Twister
from glowplug._agent.preload.graph import Call, Effect, Node, Obstacle, Step
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.system import namespace_of

MOST_WORDS_DRAWN = 64
DATA = ("int", "float", "str", "bytes", "list", "ndarray", "float64", "int64")


class Generators(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        self._states: dict[str, object] = {}
        self._twisters: dict[str, tuple[Twister, Any]] = {}
        self._drawing: set[Node] = set()

    def loaded(self, name: str, module: Any) -> None:
        for adapter in frameworks.about(name, Generator):
            self._states[name] = adapter.generator_state(module)
            if isinstance(adapter, Twister):
                self._twisters[name] = adapter, module

    def changes(self, node: Node) -> list[Effect]:
        """A few draws, as for a private id, are repeated in the run, so that a seeded sequence stays in step."""
        draws: list[Effect] = []
        for name, (adapter, module) in self._twisters.items():
            before, self._states[name] = self._states[name], adapter.generator_state(module)
            if before != self._states[name]:
                self._drawing.add(node)
                draws.append(Call(adapter.draw, module, self._words_drawn(name, before)))
        return draws

    def _words_drawn(self, name: str, before: object) -> int:
        adapter, module = self._twisters[name]
        follower = adapter.generator_at(module, before)
        for words in range(1, MOST_WORDS_DRAWN):
            adapter.draw(follower, 1)
            if adapter.generator_state(follower) == self._states[name]:
                return words
        raise Obstacle(f"it seeds or draws from the generator of {name}")

    def leftovers(self, step: Step) -> list[Effect]:
        namespaces = {node: namespace_of(node.modules.get(node.name)) for node in step.nodes}
        for node in self._drawing.intersection(namespaces):
            public = (value for name, value in namespaces[node].items() if not name.startswith("_"))
            if any(type(value).__name__ in DATA for value in public):
                raise Obstacle("it may keep a random number", node.name)
        for name, adapter, module in frameworks.present(Generator):
            if adapter.generator_state(module) != self._states.get(name):
                raise Obstacle(f"it seeds or draws from the generator of {name}")
        return []
