"""Standard modules that keep something of the process that imported them."""

from __future__ import annotations

from posix import getpid
from typing import Any

from glowplug._agent.frameworks.roles import Finalised, Preloaded, Twister
from glowplug._agent.hooks import Hook
from glowplug._agent.system import absolute


class Multiprocessing(Preloaded):
    refreshes_folder = True

    def refresh(self, module: Any) -> None:
        module.ORIGINAL_DIR = absolute(".")


class Threading(Preloaded):
    def refresh(self, module: Any) -> None:
        module.main_thread()._native_id = getpid()


class Random(Preloaded, Twister):
    """`random` reseeds its global generator in a fork or a resumed snapshot, but not those that other modules made."""

    def __init__(self) -> None:
        self._unseeded: dict[int, Any] = {}

    def loaded(self, module: Any) -> None:
        self._hook = Hook(module.Random, "seed", self._note_seed)

    def _note_seed(self, generator: object, a: object = None, version: int = 2) -> None:
        if a is None:
            self._unseeded[id(generator)] = generator
        else:
            self._unseeded.pop(id(generator), None)

    def is_unseeded(self, module: Any, value: object) -> bool:
        return id(value) in self._unseeded or value is module._inst

    def generator_state(self, module: Any) -> object:
        return module.getstate()

    def generator_at(self, module: Any, state: Any) -> object:
        generator = module.Random(0)
        generator.setstate(state)
        return generator

    def draw(self, generator: Any, words: int) -> None:
        generator.getrandbits(32 * words)

    def settle(self, module: Any) -> None:
        self._hook.remove()

    def refresh(self, module: Any) -> None:
        for generator in self._unseeded.values():
            generator.seed()


class ResourceTracker(Finalised):
    def needs_teardown(self, module: Any) -> bool:
        return False

    def finalise(self, module: Any) -> None:
        """It waits for the tracking process, which may have a warning to print."""
        getattr(module._resource_tracker, "__del__", bool)()
