"""Each job may have its own TMPDIR. A global that an import only derives from it is worked out again in each run."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent import native
from glowplug._agent.preload.graph import Effect, Node
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.preload.variables import Variables
from glowplug._agent.syntax import compile_quietly, kind_of, last_name, names_in, parse, walk
from glowplug._agent.system import namespace_of, read_file

MAKE_PATHS = ("gettempdir", "gettempdirb", "join", "joinpath", "Path", "PurePath", "str")
PARTS = ("Call", "Name", "Attribute", "Constant", "BinOp", "Add", "Div", "JoinedStr", "FormattedValue")


def only_makes_a_path(statement: Any, paths: set[str]) -> bool:
    """From constants and these globals, for one new global."""
    if kind_of(statement) not in ("Assign", "AnnAssign") or statement.value is None:
        return False
    targets = getattr(statement, "targets", None) or [statement.target]
    parts = list(walk(statement.value))
    functions = [part.func for part in parts if kind_of(part) == "Call"]
    return (
        list(map(kind_of, targets)) == ["Name"]
        and all(kind_of(part) in PARTS for part in parts)
        and all(last_name(function) in MAKE_PATHS for function in functions)
        and names_in(statement.value, "Load") <= paths | modules_and_functions_in(functions)
    )


def modules_and_functions_in(functions: list[Any]) -> set[str]:
    """`os` of `os.path.join`, and `Path`."""
    return names_in([each for each in functions if all(kind_of(part) != "Call" for part in walk(each))], "Load")


def statements_deriving(body: list[Any], line: int) -> list[Any]:
    """The one on this line, and those that follow from it. Empty if one of them does more than make a path."""
    found: list[Any] = []
    paths: set[str] = set()
    for statement in body:
        is_asking = statement.lineno <= line <= statement.end_lineno
        if is_asking or (paths and not paths.isdisjoint(names_in(getattr(statement, "value", None), "Load"))):
            if not only_makes_a_path(statement, paths):
                return []
            found.append(statement)
            paths |= names_in(statement, "Store")
    return found


class Derivation(Effect):
    def __init__(self, code: Any, scope: dict[str, Any], owner: Node, names: set[str]) -> None:
        self._code, self._scope = code, scope
        self.owner, self.names = owner, names
        # The paths as the module's body left them, and each place that still holds one.
        self.values: dict[str, object] = {}
        self.holders: list[tuple[dict[str, Any], str]] = []

    def redo(self) -> None:
        scope = dict(self._scope)
        exec(self._code, scope)
        for namespace, name in self.holders:
            namespace[name] = scope[name]


class DerivedPaths(Tracker):
    def __init__(self, record: Callable[[Effect], None], current: Callable[[], Node], variables: Variables) -> None:
        super().__init__(record)
        self._current, self._variables = current, variables
        self._derivations: dict[Derivation, list[bytes]] = {}

    def takes_over(self, frame: Any, variables: list[bytes]) -> bool:
        """Whether the path that this frame is about to get from these variables needs no guard on them."""
        node = self._current()
        is_body = frame.f_code.co_name == "<module>" and frame.f_code.co_filename == node.file
        tree: Any = parse(read_file(node.file)) if is_body else None
        deriving = statements_deriving(tree.body, frame.f_lineno) if tree else []
        if not deriving:
            return False
        names = names_in(deriving, "Store")
        scope = {name: frame.f_globals.get(name) for name in names_in(deriving, "Load") - names - {"str"}}
        tree.body = [statement for statement in tree.body if statement not in deriving]
        rest = compile_quietly(tree, node.file)
        if not rest or not names.isdisjoint(rest.co_names):
            return False
        if not all(callable(value) or isinstance(value, type(sys)) for value in scope.values()):
            return False
        tree.body = deriving
        derivation = Derivation(compile_quietly(tree, node.file), scope, node, names)
        self._derivations[derivation] = variables
        self.record(derivation)
        return True

    def loaded(self, name: str, module: Any) -> None:
        """Any other code that has named one of the paths may have kept something of it."""
        node = self._current()
        for derivation, variables in self._derivations.items():
            is_owner = derivation.owner is node
            if is_owner:
                derivation.values = {each: namespace_of(module).get(each) for each in derivation.names}
            if sum(not derivation.names.isdisjoint(names) for names, _ in node.ran) > is_owner:
                for variable in variables:
                    self._variables.read(variable, native.getenv(variable), node)

    def finish(self) -> None:
        """`import *` copies without naming."""
        for derivation in self._derivations:
            derivation.holders = [
                (namespace, name)
                for namespace in map(namespace_of, sys.modules.values())
                for name, value in derivation.values.items()
                if value is not None and namespace.get(name) is value
            ]
