"""Random numbers must be fresh in every run, and bit for bit the same after a seed."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent import frameworks
from glowplug._agent.preloading.graph import Call, Effect, Node, Obstacle, Step
from glowplug._agent.preloading.tracker import Tracker
from glowplug._agent.system import namespace_of

MOST_WORDS_DRAWN = 64
DATA = (int, float, str, bytes, list)


class Generators(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        self._random: Any = None
        self._states: dict[str, object] = {}
        self._drawing: set[Node] = set()

    def loaded(self, name: str, module: Any) -> None:
        if name == "random":
            self._random, self._random_state = module, module.getstate()
        elif name in frameworks.ADAPTERS:
            self._states[name] = frameworks.ADAPTERS[name].generator_state(module)

    def changes(self, node: Node) -> list[Effect]:
        """A few draws, as for a private id, are repeated in the run, so that a seeded sequence stays in step."""
        if self._random is None or self._random.getstate() == self._random_state:
            return []
        follower = self._random.Random(0)
        follower.setstate(self._random_state)
        self._random_state = self._random.getstate()
        self._drawing.add(node)
        for words in range(1, MOST_WORDS_DRAWN):
            follower.getrandbits(32)
            if follower.getstate() == self._random_state:
                return [Call(self._random.getrandbits, 32 * words)]
        raise Obstacle("it seeds or draws from the generator of random")

    def leftovers(self, step: Step) -> list[Effect]:
        namespaces = {node: namespace_of(node.modules.get(node.name)) for node in step.nodes}
        for node in self._drawing.intersection(namespaces):
            if any(type(value) in DATA and not name.startswith("_") for name, value in namespaces[node].items()):
                raise Obstacle(f"{node.name} may keep a random number")
        for name, state in self._states.items():
            adapter, module = frameworks.ADAPTERS[name], sys.modules[name]
            if adapter.generator_state(module) != state:
                raise Obstacle(f"it seeds or draws from the generator of {name}")
            for node, namespace in namespaces.items() if state is not None else ():
                if adapter.has_private_generator(module, list(namespace.values())):
                    raise Obstacle(f"{node.name} keeps a random generator")
        return []
