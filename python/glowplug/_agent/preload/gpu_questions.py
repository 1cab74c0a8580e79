"""A snapshot cannot hold a started driver. So a fork answers what imports ask about the GPU, and each run asks again.

The answers hold while the machine has the same kinds of GPU and the same driver, and with these variables.
"""

from __future__ import annotations

import sys
from typing import Any, Callable, NoReturn

from glowplug._agent import frameworks, native
from glowplug._agent.frameworks.roles import GpuOracle
from glowplug._agent.hooks import Hook
from glowplug._agent.preload.forks import answer_of_a_fork
from glowplug._agent.preload.fresh_values import is_plain
from glowplug._agent.preload.graph import Effect, Node, Obstacle, Step
from glowplug._agent.preload.guards import Guards
from glowplug._agent.preload.tracker import Tracker

CHOOSING_VARIABLES = (b"CUDA_VISIBLE_DEVICES", b"CUDA_DEVICE_ORDER", b"CUDA_MPS_PIPE_DIRECTORY")


class AskAgain(Effect):
    """For what the question does on the side: from then on the driver has started, and has read its variables."""

    def __init__(self, owner: object, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._owner, self._name, self._arguments, self._options = owner, name, arguments, options

    def redo(self) -> None:
        getattr(self._owner, self._name)(*self._arguments, **self._options)


class Properties:
    """Stands for a native object while an import looks at its attributes."""

    def __init__(self, attributes: dict[str, object]) -> None:
        vars(self).update(attributes)


def attributes_of(value: object) -> dict[str, object]:
    """Not those that tell one GPU from another of its kind."""
    found = {name: getattr(value, name) for name in dir(value) if not name.startswith(("_", "pci_"))}
    return {name: each for name, each in found.items() if is_plain(each)}


class GpuQuestions(Tracker):
    def __init__(
        self,
        record: Callable[[Effect], None],
        guards: Guards,
        current: Callable[[], Node],
        fail: Callable[[Obstacle], NoReturn],
    ) -> None:
        super().__init__(record)
        self._guards, self._current, self._fail = guards, current, fail
        self._answers: dict[str, Any] = {}
        self._lent: list[Properties] = []

    def loaded(self, name: str, module: Any) -> None:
        for adapter in frameworks.about(name, GpuOracle):
            for owner, function in adapter.gpu_questions(module):
                self.hooks.append(Hook(owner, function, self._answering(owner, function)))

    def _answering(self, owner: object, name: str) -> Callable[..., tuple[object]]:
        def answer(*arguments: object, **options: object) -> tuple[object]:
            try:
                self._guards.ask_about_gpus(self._current().name)
            except Obstacle as obstacle:
                self._fail(obstacle)
            question = AskAgain(owner, name, arguments, options)
            key = repr((name, arguments, options, [native.getenv(variable) for variable in CHOOSING_VARIABLES]))
            if key not in self._answers:
                self._answers[key] = self._in_a_fork(lambda: getattr(owner, name)(*arguments, **options))
            self.record(question)
            if type(self._answers[key]) is not dict:
                return (self._answers[key],)
            self._lent.append(Properties(self._answers[key]))
            return (self._lent[-1],)

        return answer

    def _in_a_fork(self, ask: Callable[[], Any]) -> object:
        def ask_unwatched() -> object:
            self.finish()
            value = ask()
            return value if is_plain(value) else attributes_of(value)

        return answer_of_a_fork(ask_unwatched, lambda: self._fail(Obstacle("it asks about a GPU that is not there")))

    def leftovers(self, step: Step) -> list[Effect]:
        while self._lent:
            if sys.getrefcount(self._lent.pop()) > 1:
                raise Obstacle("it keeps the properties of a GPU")
        return []
