"""Standard modules that keep something of the process that imported them."""

from __future__ import annotations

import time
from posix import getpid, urandom
from typing import Any

from glowplug._agent.frameworks.adapter import Adapter, TwisterAdapter
from glowplug._agent.hooks import Hook
from glowplug._agent.system import absolute


class Logging(Adapter):
    def refresh(self, module: Any) -> None:
        module._startTime = time.time_ns() if isinstance(module._startTime, int) else time.time()


class Multiprocessing(Adapter):
    refreshes_folder = True

    def refresh(self, module: Any) -> None:
        module.ORIGINAL_DIR = absolute(".")
        module.current_process().authkey = urandom(32)


class Threading(Adapter):
    def refresh(self, module: Any) -> None:
        module.main_thread()._native_id = getpid()


class Random(TwisterAdapter):
    """`random` reseeds its global generator in a fork, but not those that other modules made."""

    def __init__(self) -> None:
        self._unseeded: dict[int, Any] = {}

    def loaded(self, module: Any) -> None:
        self._hook = Hook(module.Random, "seed", self._note_seed)

    def _note_seed(self, generator: object, a: object = None, version: int = 2) -> None:
        if a is None:
            self._unseeded[id(generator)] = generator
        else:
            self._unseeded.pop(id(generator), None)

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
