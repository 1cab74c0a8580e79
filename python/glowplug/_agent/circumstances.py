"""What the program has changed by the time of an import, written down so that a template can change it too."""

from __future__ import annotations

import builtins
import sys
import time
from posix import sched_getaffinity, stat

from glowplug._agent import native
from glowplug._agent.system import absolute, current_folder, folder_of, journal, namespace_of, to_text

# File times come from a clock that ticks this coarsely.
FILE_CLOCK_NS = 10_000_000


def root_logger_state() -> str:
    """Its level, and whether it has a handler."""
    root = namespace_of(sys.modules.get("logging")).get("root")
    return f"{root.level} {int(bool(root.handlers))}" if root is not None else "30 0"


def replaced_streams() -> str:
    return " ".join(name for name in ("stdout", "stderr") if vars(sys).get(name) is not vars(sys).get(f"__{name}__"))


class Circumstances:
    def __init__(self) -> None:
        self._began_ns = time.time_ns() - FILE_CLOCK_NS
        self._path: list[str] = []
        self._argv = list(sys.argv)
        self._folder = current_folder()
        self._builtins = set(vars(builtins))
        self._states = {"root_logger": root_logger_state(), "streams": replaced_streams()}
        self._written_paths: dict[str, str] = {}
        self._cpus = sched_getaffinity(0)
        self._at_fork: object = None

    def note_variable(self, name: bytes, value: bytes | None) -> None:
        journal("setenv", name if value is None else b"%b=%b" % (name, value))
        self._written_paths[to_text(name)] = to_text(value) if value and b"/" in value else ""

    def note_fork(self) -> None:
        self._at_fork = native.environments()[1], current_folder()

    def are_repeatable(self) -> bool:
        """A template has one CPU set, and follows the main process alone."""
        is_as_forked = self._at_fork is None or self._at_fork == (native.environments()[1], current_folder())
        return is_as_forked and sched_getaffinity(0) == self._cpus

    def _was_made_by_this_run(self, path: str) -> bool:
        """Such as a temporary or a dated folder, whose name the next run will not have."""
        try:
            return min(stat(path).st_ctime_ns, stat(folder_of(absolute(path).rstrip("/"))).st_mtime_ns) > self._began_ns
        except OSError:
            return False

    def note_changes(self) -> None:
        path = [entry for entry in sys.path if isinstance(entry, str)]
        if path != self._path:
            self._path = path
            journal("new_path")
            for entry in path:
                journal("path", entry)
        argv = [str(argument) for argument in vars(sys).get("argv", ())]
        if argv != self._argv:
            self._argv = argv
            journal("new_argv")
            for argument in argv:
                journal("argument", argument)
        if current_folder() != self._folder:
            self._folder = self._written_paths["."] = current_folder()
            journal("chdir", self._folder)
        while self._written_paths:
            name, value = self._written_paths.popitem()
            if value and self._was_made_by_this_run(value):
                journal("one_off", name)
        for added in sorted(vars(builtins).keys() - self._builtins):
            self._builtins.add(added)
            journal("patched", f"builtins +{added}")
        for key, state in ("root_logger", root_logger_state()), ("streams", replaced_streams()):
            if state != self._states[key]:
                self._states[key] = state
                journal(key, state)
