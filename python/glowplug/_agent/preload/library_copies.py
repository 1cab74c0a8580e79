"""Which copy of a native library each import gets, where there are several of one name."""

from __future__ import annotations

from posix import access
from typing import Callable

from glowplug._agent import native
from glowplug._agent.loader import Loader, are_same, file_name
from glowplug._agent.preload.graph import Copy, Effect, Graph, Node, Obstacle
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import Note, SoughtLibrary
from glowplug._agent.system import to_bytes, to_text

# Loading these does nothing, and nearly all native code needs them. conda and the system each have a copy.
# The second needs the first, and would choose one by itself.
COMPILER_RUNTIMES = (b"libgcc_s.so.1", b"libstdc++.so.6")


class LibraryCopies(Tracker):
    def __init__(self, record: Callable[[Effect], None], graph: Graph, observed: list[str]) -> None:
        super().__init__(record)
        self._graph = graph
        graph.library_path = native.getenv(b"LD_LIBRARY_PATH") or b""
        self._loader = Loader(graph.library_path)
        self._observed: dict[bytes, set[bytes]] = {}
        for path in map(to_bytes, observed):
            self._observed.setdefault(file_name(path), set()).update([path] if access(path, 0) else [])
        self._known = set(native.loaded_libraries())
        self._names_at_start = set(map(file_name, self._known))
        self._loads = native.count_library_loads()

    def _take_new(self) -> None:
        if native.count_library_loads() == self._loads:
            return
        self._loads = native.count_library_loads()
        new = [path for path in native.loaded_libraries() if path not in self._known]
        self._known.update(new)
        for path in new:
            name = self._loader.library(path).name or file_name(path)
            if b".cpython-" not in name and name not in self._names_at_start:
                self._graph.copies.setdefault(name, Copy(path))

    def load_runtimes_of(self, late_library: bytes) -> None:
        """The copies that it brings the program, which would otherwise make all later native code late as well."""
        self._take_new()
        for name in filter(self._loader.library(late_library).needed.__contains__, COMPILER_RUNTIMES):
            copies = {native.real_path(path): path for path in self._observed.get(name, ())}
            if len(copies) == 1 and self._open_copy(name) == b"":
                native.load_library(*copies.values())
                self._take_new()

    def _open_copy(self, name: bytes) -> bytes | None:
        if name in self._names_at_start:
            return None
        return self._graph.copies[name].path if name in self._graph.copies else b""

    def _refuse_if_not_observed(self, name: bytes, path: bytes) -> None:
        """A late module may have brought the program its own copy, before this import."""
        copies = set(map(native.real_path, self._observed.pop(name, ())))
        if copies and native.real_path(path) not in copies:
            raise Obstacle(f"it would load another {to_text(name)} than the program has by then")

    def noted(self, note: Note, node: Node) -> None:
        if not isinstance(note, SoughtLibrary):
            return
        self._take_new()
        for choice in self._loader.choices(to_bytes(note.name), to_bytes(note.library), self._open_copy):
            copy = self._graph.copies[choice.name]
            if choice.asker and not copy.bringers:
                self._refuse_if_not_observed(choice.name, copy.path)
            if are_same(copy.path, choice.path):
                copy.bringers.append(node)
            elif choice.asker:
                copy.borrowers.setdefault(node, choice.path)

    def finish(self) -> None:
        copies = self._graph.copies
        for name, copy in list(copies.items()):
            copy.borrowers = {node: path for node, path in copy.borrowers.items() if node not in copy.bringers}
            if not copy.bringers and not (copy.borrowers and name in COMPILER_RUNTIMES):
                del copies[name]  # the loader has found it in a way that is not known here
        self._graph.borrowed_names = [name for name, copy in copies.items() if copy.borrowers]
        self._loader, self._observed = Loader(b""), {}
