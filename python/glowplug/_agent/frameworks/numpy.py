"""NumPy: how it treats floating-point errors, and its generators."""

from __future__ import annotations

import gc
import sys
from typing import Any

from glowplug._agent.frameworks.roles import Configurable, Inquirer, Preloaded, Twister
from glowplug._agent.hooks import Hook
from glowplug._agent.protocol import Fact


class ReadsUname(Inquirer):
    """For the system's name in a docstring, and to advise huge pages on Linux 4.6 or later."""

    needless = Fact.host_name, Fact.kernel


class Numpy(Configurable, ReadsUname):
    def settings(self, module: Any) -> dict[str, str]:
        return dict(module.geterr()) if "geterr" in vars(module) else {}

    def apply(self, module: Any, name: str, value: str) -> None:
        module.seterr(**{name: value})

    def setters(self, name: str) -> tuple[str, ...]:
        return "seterr", "errstate"


class NumpyRandom(Twister, Preloaded):
    def __init__(self) -> None:
        self._entropy: set[int] = set()
        self._unseeded: list[Any] = []

    def loaded(self, module: Any) -> None:
        source = sys.modules["numpy.random.bit_generator"]
        self._hook = Hook(source, "randbits", after=lambda _arguments, number: self._entropy.add(number))

    def is_unseeded(self, module: Any, value: object) -> bool:
        if type(value) in (module.Generator, module.RandomState):
            value = value._bit_generator  # type: ignore[attr-defined]
        sequence = getattr(value, "_seed_seq", None) if issubclass(type(value), module.BitGenerator) else value
        entropy = sequence.entropy if type(sequence) is module.SeedSequence else None  # type: ignore[union-attr]
        return type(entropy) is int and entropy in self._entropy

    def settle(self, module: Any) -> None:
        self._hook.remove()
        found = (
            [value for value in gc.get_objects() if issubclass(type(value), module.BitGenerator)]
            if self._entropy
            else []
        )
        self._unseeded = [value for value in found if self.is_unseeded(module, value)]

    def refresh(self, module: Any) -> None:
        module.seed()
        for generator in self._unseeded:
            generator.state = type(generator)().state

    def generator_state(self, module: Any) -> object:
        kind, key, *position = module.get_state()
        return (kind, key.tobytes(), *position)

    def generator_at(self, module: Any, state: Any) -> object:
        generator = module.RandomState(0)
        generator.set_state((state[0], memoryview(state[1]).cast("I").tolist(), *state[2:]))
        return generator

    def draw(self, generator: Any, words: int) -> None:
        generator.bytes(4 * words)
