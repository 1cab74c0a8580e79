"""The variables that imports read and write. Those that may be secret are fetched only when one is asked for."""

from __future__ import annotations

import posix
import sys
from typing import Any, Callable

from glowplug._agent import native
from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Check, Effect, Graph, Node, Obstacle, VariableRead, VariableWrite
from glowplug._agent.preload.guards import Guards
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import Event, MadeByRun, Note, Question, ReadVariable, SetVariable, WroteVariable
from glowplug._agent.system import calling_frame, namespace_of, set_variable, to_bytes, to_text

# A variable that only a scan can come across. Whoever holds on to its name has kept a copy of the environment.
MARK = b"GLOWPLUG_SCANNED"
SCANNING_HELPERS = ("os", "collections.abc", "_collections_abc", "copy")


def names_like(parts: tuple[str, ...], names: list[bytes]) -> set[bytes]:
    return {name for name in names if name != MARK and any(part in to_text(name).upper() for part in parts)}


def parts_of_names_in(frame: Any) -> set[str]:
    """A scan is nearly always for a prefix or an ending that the scanning code spells out."""
    constants = [*frame.f_code.co_consts, *(frame.f_locals.values() if frame.f_locals is not frame.f_globals else ())]
    for constant in constants:
        if type(constant) is tuple:
            constants += constant
        elif type(constant) is type(frame.f_code):
            constants += constant.co_consts
    words = [text for text in constants if type(text) is str and len(text) > 2 and text.isidentifier()]
    return {word.upper() for word in words if word.isupper() or (word[0] == "_") != (word[-1] == "_")}


class Scanned(Check):
    """Against a variable that the scan would find now and did not then."""

    def __init__(self, parts: tuple[str, ...], found: set[bytes]) -> None:
        self._parts, self._found = parts, found

    def objection(self) -> str:
        new = sorted(names_like(self._parts, list(posix.environ)) - self._found)
        return f"{to_text(new[0])} was not set when it looked for it" if new else ""


class Variables(Tracker):
    def __init__(self, record: Callable[[Effect], None], graph: Graph, guards: Guards) -> None:
        super().__init__(record)
        self._graph, self._guards = graph, guards
        self._set_by_program: set[bytes] = set()
        self._set_by_imports: set[bytes] = set()
        self._made_by_run: set[bytes] = set()
        self._mark = to_text(MARK)
        self._references_to_mark = 0
        self._scanning_at: object = None
        # The globals of each module whose body has scanned the environment, and what for.
        self._scans: list[tuple[dict[str, Any], set[str]]] = []

    def replay(self, event: Event) -> None:
        if isinstance(event, MadeByRun):
            self._made_by_run.add(event.name)
        if not isinstance(event, SetVariable):
            return
        if event.name in self._set_by_program:
            self._graph.restless_variables.add(event.name)
        self._set_by_program.add(event.name)
        (self._set_by_imports.add if event.depth else self._set_by_imports.discard)(event.name)  # a late import's
        self._made_by_run.discard(event.name)
        set_variable(event.name, event.value, posix.environ)
        if event.withheld_at is not None:
            native.withhold(event.name, event.withheld_at)

    def loaded(self, name: str, module: Any) -> None:
        if name == "os":
            posix.environ[MARK] = b""
            self.hooks += [
                Hook(module._Environ, "__getitem__", self._on_variable),
                Hook(module._Environ, "__delitem__", self._on_variable),
                Hook(module._Environ, "__iter__", self._on_scan),
                Hook(module.environ, "decodekey", lambda key: (self._mark,) if key == MARK else None),
            ]
            self._references_to_mark = sys.getrefcount(self._mark)
        elif any(namespace is namespace_of(module) for namespace, _ in self._scans):
            self._judge_scans(namespace_of(module))

    def _fetch(self, name: bytes) -> None:
        was_withheld = name not in posix.environ and name in native.withheld_names()
        value = native.getenv(name)
        if was_withheld and value is not None:
            posix.environ[name] = value

    def _on_variable(self, _environ: object, name: object) -> None:
        frame: Any = calling_frame()
        is_part_of_a_scan = (
            frame.f_code.co_name in ("__iter__", "copy") and frame.f_globals["__name__"] in SCANNING_HELPERS
        )
        if isinstance(name, (str, bytes)) and not is_part_of_a_scan and not self._is_copying(frame):
            self._fetch(to_bytes(name).replace(b"\0", b""))

    def _is_copying(self, frame: Any) -> bool:
        """`dict(os.environ)` asks for each variable from the very instruction that began the scan."""
        return self._scanning_at == (id(frame), frame.f_lasti)

    def _on_scan(self, _environ: object) -> None:
        frame: Any = calling_frame()
        while frame.f_globals.get("__name__") in SCANNING_HELPERS:
            frame = frame.f_back
        self._scanning_at = id(frame), frame.f_lasti
        parts = tuple(sorted(parts_of_names_in(frame)))
        found = names_like(parts, [*posix.environ, *native.withheld_names()])
        for name in found:
            self._fetch(name)
        for part in parts:
            self._guards.add(Question.variables_like, part, frame.f_globals.get("__name__", ""))
        self.record(Scanned(parts, found))
        while frame.f_back and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        self._scans.append((frame.f_globals, set(parts)))

    def _judge_scans(self, namespace: dict[str, Any]) -> None:
        is_blind = any(each is namespace and not parts for each, parts in self._scans)
        self._scans = [scan for scan in self._scans if scan[0] is not namespace]
        if sys.getrefcount(self._mark) > self._references_to_mark:
            raise Obstacle("it keeps a copy of the environment")
        if is_blind:
            raise Obstacle("it looks at every variable")

    def noted(self, note: Note, node: Node) -> None:
        if isinstance(note, ReadVariable) and note.name != MARK:
            self.read(note.name, note.value, node)
            if note.was_withheld:
                self._guards.note_secret(Question.variable, to_text(note.name), node.name)
                posix.environ[note.name] = note.value or b""
        elif isinstance(note, WroteVariable):
            self._set_by_imports.add(note.name)
            is_in_python = posix.environ.get(note.name) == note.value
            node.events.append(VariableWrite(note.name, note.value, posix.environ if is_in_python else None))

    def read(self, name: bytes, value: bytes | None, node: Node) -> None:
        if name in self._made_by_run:
            raise Obstacle(f"it looks at {to_text(name)}, which names something that the run itself makes")
        node.events.append(VariableRead(name, value, name in self._set_by_imports))
        if name not in self._set_by_program and name not in self._set_by_imports:
            self._guards.add(Question.variable, to_text(name), node.name)
