from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.adapter import TwisterAdapter


class Numpy(TwisterAdapter):
    def generator_state(self, module: Any) -> object:
        kind, key, *position = module.get_state()
        return (kind, key.tobytes(), *position)

    def generator_at(self, module: Any, state: Any) -> object:
        generator = module.RandomState(0)
        generator.set_state((state[0], memoryview(state[1]).cast("I").tolist(), *state[2:]))
        return generator

    def draw(self, generator: Any, words: int) -> None:
        generator.bytes(4 * words)

    def has_private_generator(self, module: Any, values: list[object]) -> bool:
        kinds = id(module.Generator), id(module.RandomState)
        return any(id(type(value)) in kinds and value is not module.mtrand._rand for value in values)

    def refresh(self, module: Any) -> None:
        module.seed()
