"""What imports ask about files, the current folder and the terminal. These become guards."""

from __future__ import annotations

import posix
import sys
from typing import Any, Callable

from glowplug._agent import frameworks, native
from glowplug._agent.frameworks.roles import Preloaded
from glowplug._agent.hooks import Hook
from glowplug._agent.installed import is_installed
from glowplug._agent.preload.graph import Effect, Node, Obstacle
from glowplug._agent.preload.guards import Guards
from glowplug._agent.preload.machine import KERNELS_FOLDERS
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import (
    AskedFolder,
    AskedOfPath,
    AskedTerminal,
    Build,
    Event,
    MadeByRun,
    Note,
    Obstructed,
    Question,
    SetFolder,
    SetSearchPath,
)
from glowplug._agent.system import absolute, calling_frame, real_path

OF_THIS_PROCESS = ("/environ", "/cmdline")
# Libraries read these from the user's home, and they hold settings or a cache.
HARMLESS_NAMES = ("matplotlibrc", "fontlist-v", "stylelib", "keras.json")
SHARED_FOLDERS = ("bin", "etc", "include", "lib", "lib64", "share", "ssl", "conda-meta", "pyvenv.cfg")
PREFIXES = ("", real_path(sys.prefix), real_path(sys.base_prefix))
SYSTEM = ("/usr/", *(f"{root}/{name}" for root in PREFIXES for name in SHARED_FOLDERS))


def may_hold_secrets(path: str) -> bool:
    try:
        is_public = posix.stat(path).st_mode & 0o004
    except OSError:
        return False
    folder, _, name = real_path(path).rpartition("/")
    is_harmless = name.startswith(HARMLESS_NAMES) or any(
        part.endswith((".dist-info", ".egg-info")) for part in (folder, name)
    )
    return not (is_harmless or is_installed(path) or (is_public and f"{folder}/{name}".startswith(SYSTEM)))


class Surroundings(Tracker):
    def __init__(self, record: Callable[[Effect], None], guards: Guards, order: Build) -> None:
        super().__init__(record)
        self._guards = guards
        self._window = tuple(map(int, order.window.split()))
        self._script = order.script
        self._own_bytecode = (f"{order.bytecode}/",) if order.bytecode else ()
        self._has_moved = False
        self._is_in_folder_of_one_run = False
        self.scratch: list[str] = []
        # Distributions that were asked for by name.
        self.distributions: set[str] = set()
        native.pretend_terminals(order.terminals)

    def replay(self, event: Event) -> None:
        if isinstance(event, SetSearchPath):
            sys.path[:] = event.entries
        elif isinstance(event, MadeByRun) and event.name == b".":
            self._is_in_folder_of_one_run = True
        elif isinstance(event, SetFolder):
            self._has_moved = True
            self._is_in_folder_of_one_run = not posix.access(event.path, posix.X_OK)
            if not self._is_in_folder_of_one_run:
                posix.chdir(event.path)

    def loaded(self, name: str, module: Any) -> None:
        if name == "os":
            self.hooks.append(Hook(module, "get_terminal_size", self._on_terminal_size))
        elif name in ("importlib.metadata", "importlib_metadata") and hasattr(module, "Prepared"):
            self.hooks.append(Hook(module.Prepared, "__init__", self._on_distribution))

    def _on_distribution(self, _prepared: object, name: str | None = None) -> None:
        self.distributions.add(name or "")

    def _on_terminal_size(self, fd: int = 1) -> tuple[object]:
        frame: Any = calling_frame()
        self._guards.add(Question.window, "", frame.f_globals.get("__name__", ""))
        if not self._window or not posix.isatty(fd):
            raise OSError(25, "Inappropriate ioctl for device")
        return (posix.terminal_size(self._window),)

    def noted(self, note: Note, node: Node) -> None:
        if isinstance(note, Obstructed):
            raise Obstacle(note.why)
        if isinstance(note, AskedTerminal):
            self._guards.add(Question.terminal, str(note.fd), node.name)
        elif isinstance(note, AskedOfPath):
            self._on_path(note.question, note.path, node)
        elif isinstance(note, AskedFolder):
            self._use_folder(node)

    def _use_folder(self, node: Node) -> None:
        if any(adapter.refreshes_folder for adapter in frameworks.about(node.name, Preloaded)):
            return
        if self._is_in_folder_of_one_run:
            raise Obstacle("it looks at the current folder, which the run itself makes")
        node.uses_folder = True
        if not self._has_moved:
            self._guards.add(Question.folder, "", node.name)

    def _on_path(self, question: Question, path: str, node: Node) -> None:
        if path.startswith("/proc/") and path.endswith(OF_THIS_PROCESS):
            raise Obstacle(f"it reads {path}")
        is_bytecode = path.endswith((".pyc", "/__pycache__")) or path.startswith(self._own_bytecode)
        if path.startswith((*KERNELS_FOLDERS, *self.scratch)) or is_bytecode or path.startswith("<"):
            return
        if path in sys.path or (path == "." and "" in sys.path):
            return  # what is found there has guards of its own
        if question == Question.presence and f"{self._script}/".startswith(f"{path}/"):
            return  # `inspect` looks for the file of every module, and each run has its own script
        if question in (Question.content, Question.listing) and may_hold_secrets(path):
            self._guards.note_secret(question, path, node.name)
        is_relative = not path.startswith("/")
        self._guards.add(question, absolute(path) if is_relative and self._has_moved else path, node.name)

    def finish(self) -> None:
        super().finish()
        native.pretend_terminals(-1)
