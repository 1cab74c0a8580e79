"""The native libraries that imports load, and the descriptors that they leave open."""

from __future__ import annotations

import posix
import sys
from posix import close, dup2, fstat, lseek
from typing import Callable

from glowplug._agent import native
from glowplug._agent.launch.exit_calls import needs_whole_shutdown
from glowplug._agent.preload.graph import Effect, Graph, Node, Obstacle, Step
from glowplug._agent.preload.guards import Guards
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.preload.variables import Variables
from glowplug._agent.protocol import Question
from glowplug._agent.system import open_descriptors, read_file, real_path, to_text

HARMLESS_DEVICES = ("/dev/null", "/dev/urandom", "/dev/random")
LARGEST_SCANNED_BYTES = 8 << 20
CAPITALS = bytes(code if chr(code) in "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_" else 32 for code in range(256))
FEWEST_WITH_A_SHARED_START = 3
STARTS_PROGRAMS = (b"execve", b"execv", b"execvp", b"posix_spawn", b"posix_spawnp")


def variables_named_in(library: bytes) -> set[bytes]:
    """For one that walks the environment itself, as libgomp does, and not to hand it to a program."""
    is_walker = any(native.library_imports(library, symbol) for symbol in (b"environ", b"__environ"))
    if not is_walker or any(native.library_imports(library, symbol) for symbol in STARTS_PROGRAMS):
        return set()
    if posix.stat(library).st_size > LARGEST_SCANNED_BYTES:
        return set()
    texts = {text for text in read_file(library).split(b"\0") if 5 < len(text) < 64 and text[:1].isalpha()}
    words = {text for text in texts if text.translate(CAPITALS) == text and b" " not in text}
    # It may compare the start that its variables share, and then the rest.
    starts = [word.partition(b"_")[0] + b"_" for word in words if b"_" in word]
    shared = tuple({start for start in starts if starts.count(start) >= FEWEST_WITH_A_SHARED_START})
    rests = {word for word in words if not word.startswith(shared)}
    return {word for word in words if b"_" in word} | {start + rest for start in shared for rest in rests}


class Reopen(Effect):
    def __init__(self, number: int, path: str, flags: int, offset: int) -> None:
        self._number, self._path, self._flags, self._offset = number, path, flags, offset

    def objection(self) -> str:
        return f"descriptor {self._number}, which it keeps, is taken" if self._number in open_descriptors() else ""

    def redo(self) -> None:
        opened = posix.open(self._path, self._flags)
        lseek(opened, self._offset, 0)
        if opened != self._number:
            dup2(opened, self._number, False)
            close(opened)


class Libraries(Tracker):
    def __init__(self, record: Callable[[Effect], None], graph: Graph, guards: Guards, variables: Variables) -> None:
        super().__init__(record)
        self._graph, self._guards, self._variables = graph, guards, variables
        self._known = set(native.loaded_libraries())
        self._loads = native.count_library_loads()
        self._descriptors: dict[int, str] = {}

    def begin(self, step: Step) -> None:
        self._descriptors = open_descriptors()
        if native.count_library_loads() != self._loads:
            self._known.update(native.loaded_libraries())  # for a late module

    def changes(self, node: Node) -> list[Effect]:
        if native.count_library_loads() == self._loads:
            return []
        self._loads = native.count_library_loads()
        for library in set(native.loaded_libraries()) - self._known:
            self._known.add(library)
            node.libraries += (library,)
            if needs_whole_shutdown(library, self._graph.leak_reporters):
                self._graph.finalised.add(node.name)
            for name in variables_named_in(library):
                if name in native.withheld_names():
                    raise Obstacle(f"a library that it loads looks for {to_text(name)} in the whole environment")
                self._variables.read(name, native.getenv(name), node)
        return []

    def leftovers(self, step: Step) -> list[Effect]:
        effects: list[Effect] = []
        for fd, path in open_descriptors().items() - self._descriptors.items():
            kind, flags = fstat(fd).st_mode >> 12, native.descriptor_flags(fd) & 3
            is_only_read = (
                kind == 8 and flags == posix.O_RDONLY and path == real_path(path) and not path.startswith("/proc/")
            )
            if not is_only_read and path not in HARMLESS_DEVICES:
                raise Obstacle(f"it leaves {path} open")
            if is_only_read:
                self._guards.add(Question.content, path, step.name)
            effects.append(Reopen(fd, path, flags, lseek(fd, 0, 1)))
        return effects

    def finish(self) -> None:
        for library in map(to_text, native.loaded_libraries()):
            if "/" in library and not library.startswith("/proc/"):
                self._guards.add(Question.content, library, "")
        self._guards.add(Question.content, sys.executable, "")
