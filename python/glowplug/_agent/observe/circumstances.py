"""What the program has changed by the time of an import, written down so that a snapshot can change it too."""

from __future__ import annotations

import builtins
import sys
import time
from posix import sched_getaffinity, stat

from glowplug._agent import frameworks, native
from glowplug._agent.frameworks.roles import Configurable
from glowplug._agent.messages import journal
from glowplug._agent.observe.patches import PatchWatch
from glowplug._agent.protocol import (
    AddedBuiltin,
    Event,
    MadeByRun,
    Patched,
    ReplacedStreams,
    SetArguments,
    SetFolder,
    SetRootLogger,
    SetSearchPath,
    SetSetting,
)
from glowplug._agent.system import absolute, current_folder, folder_of, namespace_of, to_text

# File times come from a clock that ticks this coarsely.
FILE_CLOCK_NS = 10_000_000


def root_logger_state() -> SetRootLogger:
    root = namespace_of(sys.modules.get("logging")).get("root")
    return SetRootLogger(root.level, bool(root.handlers)) if root is not None else SetRootLogger(30, False)


def replaced_streams() -> ReplacedStreams:
    return ReplacedStreams(
        [name for name in ("stdout", "stderr") if vars(sys).get(name) is not vars(sys).get(f"__{name}__")]
    )


class Circumstances:
    def __init__(self, patches: PatchWatch) -> None:
        self._patches = patches
        self._began_ns = time.time_ns() - FILE_CLOCK_NS
        self._builtins = set(vars(builtins))
        self._patched_by_imports: set[tuple[str, str]] = set()
        self._written_paths: dict[bytes, str] = {}
        self._cpus = sched_getaffinity(0)
        self._at_fork: object = None
        self._settings: dict[tuple[str, str], str] = {}
        self._states = {type(state): state for state in self._current_states()}
        del self._states[SetSearchPath]

    def _current_states(self) -> list[Event]:
        return [
            SetSearchPath([entry for entry in sys.path if isinstance(entry, str)]),
            SetArguments([str(argument) for argument in vars(sys).get("argv", ())]),
            SetFolder(current_folder()),
            root_logger_state(),
            replaced_streams(),
        ]

    def note_variable(self, name: bytes, value: bytes | None) -> None:
        self._written_paths[name] = to_text(value) if value and b"/" in value else ""

    def note_fork(self) -> None:
        self._at_fork = native.environments()[1], current_folder()

    def are_repeatable(self) -> bool:
        """A snapshot has one CPU set, and follows the main process's variables and folder alone."""
        is_as_forked = self._at_fork is None or self._at_fork == (native.environments()[1], current_folder())
        return is_as_forked and sched_getaffinity(0) == self._cpus

    def _was_made_by_this_run(self, path: str) -> bool:
        """Such as a temporary or a dated folder, whose name the next run will not have."""
        try:
            return min(stat(path).st_ctime_ns, stat(folder_of(absolute(path).rstrip("/"))).st_mtime_ns) > self._began_ns
        except OSError:
            return False

    def note_patches(self, depth: int) -> None:
        """An import's count too, since it may turn out to be late."""
        if news := self._patches.take_news():
            patched = news & self._patches.in_force.keys()
            names, restored = (sorted(map(" ".join, keys)) for keys in (patched, news - patched))
            journal(Patched(names, restored, depth))
            self._patched_by_imports = self._patched_by_imports | patched if depth else self._patched_by_imports - news

    def forget_patches_of_imports(self) -> None:
        """So that the program's own are measured against what the imports have left."""
        while self._patched_by_imports:
            self._patches.in_force.pop(self._patched_by_imports.pop(), None)

    def note_changes(self, is_fork: bool) -> None:
        for state in self._current_states():
            if state != self._states.get(type(state)) and not (is_fork and isinstance(state, SetFolder)):
                self._states[type(state)] = state
                journal(state)
                if isinstance(state, SetFolder):
                    self._written_paths[b"."] = state.path
        while self._written_paths:
            name, value = self._written_paths.popitem()
            if value and self._was_made_by_this_run(value):
                journal(MadeByRun(name))
        for added in sorted(vars(builtins).keys() - self._builtins):
            self._builtins.add(added)
            journal(AddedBuiltin(added))
        for module, adapter, namespace in frameworks.present(Configurable):
            for setting, value in adapter.settings(namespace).items():
                if self._settings.get((module, setting)) != value:
                    self._settings[module, setting] = value
                    journal(SetSetting(module, setting, value))
