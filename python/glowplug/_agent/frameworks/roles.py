"""The parts that an adapter can play. Each method is given the adapter's module."""

from __future__ import annotations

from typing import Any, Callable, ClassVar

from glowplug._agent.protocol import Fact, Observation, Question


class Observed:
    def observe(self, module: Any, observation: Observation) -> None:
        """The program has imported the module."""
        raise NotImplementedError


class ImportWatcher:
    def first_watched(self, module: Any, files: list[str]) -> str:
        """The first of these files that must be imported for real, because the module is watching it now."""
        raise NotImplementedError


class ImportHook:
    def loads_as_usual(self, module: Any, spec: Any) -> bool:
        """Whether `spec` has the module's own loader, but one that will do just what Python's would."""
        raise NotImplementedError

    def worth_asking(self, module: Any, finder: Any, names: list[str]) -> list[str]:
        """Without the modules that `finder` is sure to decline, if it is the module's own."""
        raise NotImplementedError

    def would_rewrite(self, module: Any, spec: Any) -> bool:
        """Whether the hook, as the program has it now, would load this file with the code of rewritten_code()."""
        raise NotImplementedError

    def rewritten_code(self, module: Any, spec: Any) -> object:
        """In a snapshot, where the hook is not set up."""
        raise NotImplementedError

    def adopt(self, module: Any, spec: Any) -> object:
        """Leaves the hook as if it had loaded the file, and returns the loader that the file would have had."""
        raise NotImplementedError

    def is_instructed_by(self, module: Any, ran: list[tuple[tuple[str, ...], dict[str, Any]]]) -> bool:
        """Whether this code, given by its names and globals, may have told the hook what to load."""
        raise NotImplementedError


class Patcher:
    def is_harmless(self, module: Any, key: tuple[str, str], value: object) -> bool:
        """Whether this global, given by its module and name, now has a value that no import could tell from the old."""
        raise NotImplementedError


class Preloaded:
    """For a module that keeps something of the process that imported it."""

    # True if refresh() puts right whatever the module makes of the current folder.
    refreshes_folder = False

    def loaded(self, module: Any) -> None:
        """A snapshot has imported the module."""

    def is_run_again(self, module: Any) -> bool:
        """Whether each run executes the module's code afresh, in place of the effects that it had in the snapshot."""
        return False

    def settle(self, module: Any) -> None:
        """The snapshot has imported everything."""

    def refresh(self, module: Any) -> None:
        """The program imports the preloaded module."""


class Inquirer:
    """For a module whose questions about the machine would needlessly bind a snapshot to it."""

    # Functions, each with the facts and variables that a caller in another module learns from it.
    answers: ClassVar[dict[str, tuple[Fact | bytes, ...]]] = {}
    # Facts that the module learns from another's such functions, and that make no difference to it.
    needless: tuple[Fact, ...] = ()
    # Functions of no argument that give a path, and that each run calls again for what they do on the side.
    repeated: tuple[str, ...] = ()
    # Whether no other text starts as that path does, so that a caller's copies of it can be found and replaced.
    is_distinctive = False

    def libraries_sought(self, arguments: tuple[Any, ...]) -> list[str]:
        """By one of those functions, with these arguments."""
        return []

    def forget_answers(self, module: Any) -> None:
        """One of those functions has returned, and may have kept its answer."""

    def renewed(self, module: Any) -> tuple[Fact | bytes | Question, ...]:
        """Facts, variables or the folder, that the module's own body asks for and that a run sees to or need not."""
        return ()


class Shell:
    def live_objects(self, module: Any, builtin: str) -> list[tuple[object, str]]:
        """The attributes that would answer differently in a program that has added this name to the builtins."""
        raise NotImplementedError


class Configurable:
    """For settings that later imports may depend on, and that are not among the module's globals."""

    def settings(self, module: Any) -> dict[str, str]:
        """Their values are stored, so none may be free text."""
        raise NotImplementedError

    def apply(self, module: Any, name: str, value: str) -> None:
        """It may leave as it is a setting that a snapshot cannot have."""
        raise NotImplementedError

    def setters(self, name: str) -> tuple[str, ...]:
        """The names, of functions or given to one as text, by which a program changes this setting."""
        raise NotImplementedError

    def mark(self, module: Any) -> object:
        """For unused_since()."""
        return None

    def unused_since(self, module: Any, mark: object, names: set[str]) -> tuple[str, ...]:
        """The settings that cannot have mattered to the code with these names, which has run since the mark."""
        return ()


class Generator:
    def generator_state(self, module: Any) -> object:
        """Of its global random generator."""
        raise NotImplementedError

    def is_unseeded(self, module: Any, value: object) -> bool:
        """Whether the value is a generator of this module's that each run seeds afresh."""
        return False


class Twister(Generator):
    """Its global generator gives out 32-bit words, so that a few draws can be counted and repeated.

    generator_state() and draw() take the module or one of its generators alike.
    """

    def generator_at(self, module: Any, state: Any) -> object:
        raise NotImplementedError

    def draw(self, generator: Any, words: int) -> None:
        raise NotImplementedError


class Finalised:
    def needs_teardown(self, module: Any) -> bool:
        """Whether the program has done something that makes taking its libraries apart matter."""
        raise NotImplementedError

    def finalise(self, module: Any) -> None:
        """The process is about to end early: do what the module's own finalisers would have."""


class GpuOracle:
    def gpu_questions(self, module: Any) -> list[tuple[object, str]]:
        """The functions that only ask about the GPU, each as its owner and name."""
        raise NotImplementedError


class GpuUser:
    def load_libraries(self, module: Any) -> None:
        """A spare has its context: load what the module would at its first use of the GPU, but start none of it."""

    def has_used_gpu(self, module: Any) -> bool | None:
        """Whether the program has made a CUDA call of its own; None if there is no telling."""
        raise NotImplementedError

    def before_gpu_use(self, module: Any, action: Callable[[], None]) -> None:
        """Has `action` called once, just before the program's first CUDA call, where that can be seen."""


class Rehearser:
    # If an edit touches a line with one of these names, or new arguments may reach one, the rehearsal is void.
    early_only_names: frozenset[str] = frozenset()

    def operators(self, module: Any, record: bytes) -> list[str]:
        """The distinct GPU calls in what a run recorded, each as text that rehearse() understands."""
        raise NotImplementedError

    def why_not_rehearse(self, module: Any, operators: list[str]) -> str:
        """Why the spare must stop at its context, if it must."""
        return ""

    def rehearse(self, module: Any, operators: list[str], may_go_on: Callable[[str], bool], threads: bool) -> bool:
        """Runs the operators on dummy data and leaves no trace. False if the spare must not be used.

        `may_go_on(operator)` is asked before each, and False blames the last one asked about, unless that is "".
        Without `threads`, it starts nothing that a fork would miss.
        """
        raise NotImplementedError

    def guard_spare(self, module: Any, operators: list[str], on_wrong_guess: Callable[[str, bool], None]) -> None:
        """A spare is about to run the program. Report what it did not foresee, and whether going on is sound."""
        raise NotImplementedError
