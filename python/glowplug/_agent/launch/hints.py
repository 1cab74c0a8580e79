"""What the user's code may be about to do, by its syntax. A miss costs a failed guard, a false alarm a slower run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterator

from glowplug._agent.syntax import kind_of, last_name, parse, text_of, walk
from glowplug._agent.system import read_file, to_bytes

if TYPE_CHECKING:
    Patch = tuple[str, str, str]  # an owner, its attribute, and the place
    # Whether a file writes variables, and its other hints. All are identifiers, since its literals may be secret.
    Outline = tuple[bool, set[str], set[str], set[Patch], list[str]]

WRITING_METHODS = ("setdefault", "pop", "update", "clear", "__setitem__")
BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
FOUND_BY_OTHERS = ("__", "test", "Test", "pytest_")


class Write:
    """The name or the value is None where the code does not spell it out."""

    def __init__(self, name: Any, value: Any, place: str) -> None:
        self.place = place
        texts = [text_of(node) if node is not None else None for node in (name, value)]
        self.name, self.value = (None if text is None else to_bytes(text) for text in texts)


def is_variable(node: Any) -> bool:
    return kind_of(node) == "Subscript" and last_name(node.value) == "environ"


def variable_writes(statement: Any) -> list[Write]:
    writes, place = [], place_of(statement)
    for node in walk(statement):
        kind = kind_of(node)
        if kind in ("Assign", "Delete", "AugAssign"):
            value = node.value if kind == "Assign" else None
            targets = getattr(node, "targets", None) or [node.target]
            writes += [Write(target.slice, value, place) for target in targets if is_variable(target)]
        elif kind == "Call":
            method = last_name(node.func)
            is_of_environ = kind_of(node.func) == "Attribute" and last_name(node.func.value) == "environ"
            if method in ("putenv", "unsetenv") or (is_of_environ and method in WRITING_METHODS):
                name, value = [*node.args, None, None][:2]
                writes.append(Write(name, value if method != "pop" else None, place))
    return writes


def holds_word(text: bytes, word: bytes) -> list[bytes]:
    """The rest of each line in which it stands other than as part of a longer name."""
    parts = text.split(word)
    return [
        after.partition(b"\n")[0].partition(b"\0")[0]
        for before, after in zip(parts, parts[1:])
        if not any(edge.isalnum() or edge == b"_" for edge in (before[-1:], after[:1]))
    ]


def may_name(text: bytes, names: frozenset[str]) -> bool:
    return any(holds_word(text, to_bytes(name)) for name in names)


def place_of(statement: Any) -> str:
    """The name of a function or class whose code runs only if something asks for it by that name, or else nothing."""
    kind = kind_of(statement)
    has_only_methods = (
        kind == "ClassDef"
        and all(last_name(base) == "object" for base in [*statement.bases, *statement.keywords])
        and all(kind_of(part) == "FunctionDef" or text_of(getattr(part, "value", None)) for part in statement.body)
    )
    is_plain = (kind == "FunctionDef" or has_only_methods) and not statement.decorator_list
    return str(statement.name) if is_plain and not statement.name.startswith(FOUND_BY_OTHERS) else ""


def patches_in(statement: Any) -> Iterator[tuple[str, str]]:
    """The last two names of what it assigns to, or hands to a function such as mock.patch."""
    for node in walk(statement):
        if kind_of(node) == "Attribute" and kind_of(node.ctx) != "Load":
            yield last_name(node.value), node.attr
        elif kind_of(node) == "Call" and last_name(node.func) in ("setattr", "patch", "object") and node.args:
            words = [text_of(argument) or last_name(argument) for argument in node.args[:2]]
            dotted = words[0].split(".") if "." in words[0] else words
            if len(dotted) > 1:
                yield dotted[-2], dotted[-1]


def imports_in(body: list[Any], is_certain: bool) -> Iterator[str]:
    """A relative name begins with its dots. `is_certain` leaves out those in a branch or a function."""
    for statement in body:
        if kind_of(statement) == "Import":
            yield from (alias.name for alias in statement.names)
        elif kind_of(statement) == "ImportFrom":
            base = "." * statement.level + (f"{statement.module}." if statement.module else "")
            yield from (base + alias.name for alias in statement.names)
        elif not is_certain:
            for block in BLOCKS:
                yield from imports_in(getattr(statement, block, []), False)


class Source:
    """It is parsed only if its text has what is asked about."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self._tree: Any = None
        self._writes: list[Write] | None = None

    @staticmethod
    def of_file(path: str) -> Source:
        return Source(read_file(path) if path.endswith(".py") or "." not in path.rpartition("/")[2] else b"")

    def _statements(self) -> list[Any]:
        self._tree = self._tree or parse(self.text)
        return list(self._tree.body) if self._tree else []

    def is_broken(self) -> bool:
        return not self._statements() and self._tree is None

    def writes(self) -> list[Write]:
        if self._writes is None:
            may_write = b"environ" in self.text or b"putenv" in self.text or b"unsetenv" in self.text
            self._writes = (
                [write for each in self._statements() for write in variable_writes(each)] if may_write else []
            )
        return self._writes

    def imports(self, is_certain: bool = False) -> set[str]:
        return set(imports_in(self._statements(), is_certain))

    def patches(self) -> set[Patch]:
        places = {each: place_of(each) for each in self._statements()}
        return {(*names, place) for each, place in places.items() for names in patches_in(each)}

    def mentions(self, names: frozenset[str]) -> list[str]:
        """Each use of one of the names, and each call again with the attributes and truth values that it is given."""
        found = []
        for node in walk(self._statements()) if may_name(self.text, names) else ():
            if last_name(node) in names:
                found.append(last_name(node))
            elif kind_of(node) == "Call" and (named := names & {last_name(node.func), *map(text_of, node.args[:1])}):
                parts = list(walk(node.args))
                words = [part.attr for part in parts if kind_of(part) == "Attribute"]
                words += [str(part.value) for part in parts if type(getattr(part, "value", None)) is bool]
                found.append(" ".join([min(named), *words]))
        return found

    def lines_naming(self, names: frozenset[str]) -> set[bytes]:
        if not may_name(self.text, names):
            return set()
        lines = self.text.splitlines()
        nodes = [node for node in walk(self._statements()) if last_name(node) in names]
        return {lines[node.end_lineno - 1].strip() for node in nodes if node.end_lineno <= len(lines)}


class OutlinedSource(Source):
    """One that is as it was when the snapshot was built. To parse a whole project would take each run seconds."""

    def __init__(self, text: bytes, outline: Outline) -> None:
        super().__init__(text)
        self._has_writes, self._imports, self._certain_imports, self._patches, self._mentions = outline

    def is_broken(self) -> bool:
        return False

    def writes(self) -> list[Write]:
        return super().writes() if self._has_writes else []

    def imports(self, is_certain: bool = False) -> set[str]:
        return self._certain_imports if is_certain else self._imports

    def patches(self) -> set[Patch]:
        return self._patches

    def mentions(self, names: frozenset[str]) -> list[str]:
        return [mention for mention in self._mentions if mention.partition(" ")[0] in names]
