from __future__ import annotations

from typing import Any, Callable

from glowplug._agent.messages import Message


class Adapter:
    """Each method is given the adapter's module. The defaults do nothing."""

    # True if refresh() puts right whatever the module makes of the current folder.
    refreshes_folder = False

    def observe(self, module: Any, settings: Message) -> None:
        """The program has imported the module. Its GPU operators go to the file `record` of the settings, if any."""

    def first_watched(self, module: Any, files: list[str]) -> str:
        """The first of these files that must be imported for real, because the module is watching it now."""
        return ""

    def loads_as_usual(self, module: Any, spec: Any) -> bool:
        """Whether `spec` has the module's own loader, but one that will do just what Python's would."""
        return False

    def worth_asking(self, module: Any, finder: Any, names: list[str]) -> list[str]:
        """Without the modules that `finder` is sure to decline, if it is the module's own."""
        return names

    def loaded(self, module: Any) -> None:
        """A template has imported the module."""

    def is_run_again(self, module: Any) -> bool:
        """Whether each run executes the module's code afresh, in place of the effects that it had in the template."""
        return False

    def live_objects(self, module: Any, builtin: str) -> list[tuple[object, str]]:
        """The attributes that would answer differently in a program that has added this name to the builtins."""
        return []

    def generator_state(self, module: Any) -> object:
        """The state of its global random generator. A later module that changes this is left out."""
        return None

    def has_private_generator(self, module: Any, values: list[object]) -> bool:
        """Whether a later module's globals hold a generator that refresh() would not reach."""
        return False

    def settle(self, module: Any) -> None:
        """The template has imported everything."""

    def refresh(self, module: Any) -> None:
        """The program imports the preloaded module: renew what it took from its process at import."""

    def load_libraries(self, module: Any) -> None:
        """A spare has its context: load what the module would at its first use of the GPU, but start none of it."""

    def operators(self, module: Any, record: bytes) -> list[str]:
        """The distinct GPU calls in what observe() recorded, each as text that rehearse() understands."""
        return []

    def why_not_rehearse(self, module: Any, operators: list[str]) -> str:
        """Why the spare must stop at its context, if it must."""
        return ""

    def rehearse(self, module: Any, operators: list[str], may_go_on: Callable[[str], bool], threads: bool) -> bool:
        """Runs the operators on dummy data and leaves no trace. False if the spare must not be used.

        `may_go_on(operator)` is asked before each, and False blames the last one asked about, unless that is "".
        Without `threads`, it starts nothing that a fork would miss.
        """
        return True

    def guard_spare(self, module: Any, operators: list[str], on_wrong_guess: Callable[[str, bool], None]) -> None:
        """A spare is about to run the program. Report what it did not foresee, and whether going on is sound."""

    def has_used_gpu(self, module: Any) -> bool | None:
        """Whether the program has made a CUDA call of its own; None if there is no telling."""
        return None

    def guard_fork(self, module: Any, on_gpu_use: Callable[[], None]) -> None:
        """This is a spare's child, forked before the program's first CUDA call."""


class TwisterAdapter(Adapter):
    """For a module whose global generator gives out 32-bit words, so that a few draws can be counted and repeated.

    generator_state() and draw() take the module or one of its generators alike.
    """

    def generator_at(self, module: Any, state: Any) -> object:
        raise NotImplementedError

    def draw(self, generator: Any, words: int) -> None:
        raise NotImplementedError
