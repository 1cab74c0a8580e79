"""Notices when a library of the snapshot would serve code that, in a bare run, gets another copy of it or none."""

from __future__ import annotations

from glowplug._agent import native
from glowplug._agent.launch.fallback import Fallback
from glowplug._agent.loader import Choice, Loader, are_same, file_name
from glowplug._agent.preload.graph import Batch, Copy, Graph, Node
from glowplug._agent.protocol import Reason, ReasonId
from glowplug._agent.symbols import LibraryFile
from glowplug._agent.system import to_bytes, to_text

# Wheels take these from whatever system they land on, so any copy that has the symbols will do.
INTERCHANGEABLE = (b"libgcc_s.so.1", b"libstdc++.so.6", b"libatomic.so.1", b"libgomp.so.1", b"libz.so.1")


def will_do(copy: Copy, choice: Choice) -> bool:
    """For a run that can no longer start again."""
    if not choice.path or choice.name not in INTERCHANGEABLE:
        return not choice.path
    taken = set(LibraryFile(choice.asker).references()).intersection(LibraryFile(choice.path).exports())
    return taken.issubset(LibraryFile(copy.path).exports())


class HiddenLibraries:
    def __init__(self, graph: Graph, fallback: Fallback) -> None:
        self._graph, self._fallback = graph, fallback
        self._loader = Loader(graph.library_path)
        self._opened: set[tuple[bytes, bytes]] = set()
        self._loaded_names: set[bytes] = set()
        native.watch_loads(self._before_load)

    def _hidden(self, name: bytes) -> Copy | None:
        copy = self._graph.copies.get(name)
        if copy and not all(map(Node.is_hidden, copy.bringers)):
            self._graph.copies.pop(name, None)
        return self._graph.copies.get(name)

    def _open_copy(self, name: bytes) -> bytes | None:
        copy = self._hidden(name)
        return copy.path if copy else None if name in self._loaded_names else b""

    def _fail(self, node: Node, copy: Copy, choice: Choice, is_own_path: bool = False) -> None:
        wanted = to_text(choice.path) or f"no {to_text(choice.name)}"
        detail = f"came with {to_text(copy.path)}, where the program would now load {wanted}"
        why = Reason(ReasonId.library_changed, module=node.name, detail=f"its snapshot {detail}")
        self._fallback.guard_failed(why, None, lambda: is_own_path or will_do(copy, choice))

    def _before_load(self, opened: bytes, caller: bytes) -> bool:
        """Whether it must find nothing."""
        if (opened, caller) in self._opened:
            return False
        if not any(map(self._hidden, list(self._graph.copies))):
            native.watch_loads(None)
            return False
        self._opened.add((opened, caller))
        self._loaded_names = set(map(file_name, native.loaded_libraries()))
        for choice in self._loader.choices(opened, caller, self._open_copy):
            copy = self._hidden(choice.name)
            if not copy or are_same(copy.path, choice.path):
                self._graph.copies.pop(choice.name, None)
                continue
            self._fail([*copy.bringers, *copy.borrowers][0], copy, choice, is_own_path=not choice.asker)
            if not choice.path:
                self._opened.remove((opened, caller))
                return True
            if not choice.asker:  # the program gets the file that it has named, but preloaded modules cannot
                copy.borrowers = dict.fromkeys([*copy.bringers, *copy.borrowers], choice.path)
                copy.bringers = []
                self._graph.borrowed_names.append(choice.name)
        return False

    def never_asked_for(self) -> list[bytes]:
        """Those that a bare run would not have loaded by now."""
        named = [copy.path for copy in map(self._hidden, list(self._graph.copies)) if copy and copy.bringers]
        steps = [step for step in self._graph.steps if step.is_pending()]
        extensions = {
            to_bytes(node.file) for step in steps for node in step.nodes if node.libraries and node.is_hidden()
        }
        opened = {path for path, _ in self._opened}
        return [path for path in (*named, *extensions) if path not in opened]

    def before_revealing(self, batch: Batch) -> None:
        hidden = {name: copy for name in self._graph.borrowed_names if (copy := self._hidden(name))}
        self._graph.borrowed_names = list(hidden)
        for name, copy in hidden.items():
            borrower = next((node for node in copy.borrowers if node.step in batch.steps and node in batch.nodes), None)
            if borrower and not any(node in batch.nodes for node in copy.bringers):
                self._fail(borrower, copy, Choice(name, copy.borrowers[borrower], b""))
                self._graph.copies.pop(name, None)
