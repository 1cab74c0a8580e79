"""The preloaded modules: what each one imported, read and did, in order."""

from __future__ import annotations

from posix import putenv, unsetenv
from typing import Any, Callable


class Obstacle(Exception):
    """Why a module cannot be preloaded."""


class Effect:
    """Something that an import did to the process."""

    def undo(self) -> None:
        """Called once in the template, latest effect first."""

    def objection(self) -> str:
        """Why redoing it now would not give what a real import would."""
        return ""

    def redo(self) -> None:
        raise NotImplementedError


class Guard(Effect):
    """Something that an import only looked at: there is nothing to redo, but it may object."""

    def redo(self) -> None:
        pass


class Call(Effect):
    def __init__(self, function: Callable[..., object], *arguments: object, **options: object) -> None:
        self._function, self._arguments, self._options = function, arguments, options

    def redo(self) -> None:
        self._function(*self._arguments, **self._options)


class VariableRead:
    def __init__(self, name: bytes, value: bytes | None) -> None:
        self.name, self.value = name, value


class VariableWrite(Effect):
    def __init__(self, name: bytes, value: bytes | None, variables: dict[bytes, bytes] | None) -> None:
        """`variables` is the dictionary behind os.environ, unless C code made the change behind its back."""
        self.name, self.value, self._variables = name, value, variables

    def redo(self) -> None:
        set_variable(self.name, self.value, self._variables)


def set_variable(name: bytes, value: bytes | None, variables: dict[bytes, bytes] | None) -> None:
    variables = {} if variables is None else variables
    if value is None:
        unsetenv(name)
        variables.pop(name, None)
    else:
        putenv(name, value)
        variables[name] = value


class Step:
    """One import that the program asked for, with all that it loaded."""

    def __init__(self, name: str, installed_path: list[str], folder: str) -> None:
        self.name, self.installed_path, self.folder = name, installed_path, folder
        self.nodes: list[Node] = []
        # Changes that were noticed only when the whole import was over.
        self.leftovers = Node("", self)
        self.batch: Batch | None = None
        self.is_touched = False
        self.is_revealed = False


class Node:
    """One module's import."""

    def __init__(self, name: str, step: Step) -> None:
        self.name, self.step = name, step
        self.file = ""
        self.importer = ""
        # Its own entry in sys.modules, and any others that it made.
        self.modules: dict[str, Any] = {}
        self.events: list[Node | Effect | VariableRead] = []
        # Each top-level name that it looked for, and where that was found.
        self.lookups: dict[str, list[str] | None] = {}
        self.uses_folder = False
        self.is_revealed = False

    def is_hidden(self) -> bool:
        return not (self.is_revealed or self.step.is_revealed)


class Batch:
    """All that importing a module brings in, given what is there already."""

    def __init__(self, root: Node, is_missing: Callable[[Node], bool]) -> None:
        self.nodes: list[Node] = []
        self.modules: dict[str, Any] = {}
        self.effects: list[Effect] = []
        self.variables: dict[bytes, bytes | None] = {}
        self.lookups: dict[str, list[str] | None] = {}
        self.folders: set[str] = set()
        self.relies_on: set[Node] = set()
        written: set[bytes] = set()
        seen = {root}
        stack = [(root, iter(root.events))]
        while stack:
            event = next(stack[-1][1], None)
            if event is None:
                self._add(stack.pop()[0])
            elif isinstance(event, Effect):
                self.effects.append(event)
                if isinstance(event, VariableWrite):
                    written.add(event.name)
            elif isinstance(event, VariableRead):
                if event.name not in written:
                    self.variables.setdefault(event.name, event.value)
            elif not is_missing(event):
                self.relies_on.add(event)
            elif event not in seen:
                seen.add(event)
                stack.append((event, iter(event.events)))
        self.files = [node.file for node in self.nodes if node.file]
        self.steps = {node.step for node in self.nodes}
        self.from_other_steps = [node for node in self.nodes if node.step is not root.step]
        self.steps_relied_on = {node.step for node in self.relies_on}
        self.modules_relied_on = {name: module for node in self.relies_on for name, module in node.modules.items()}
        self.guarded_effects = [effect for effect in self.effects if type(effect).objection is not Effect.objection]

    def is_current(self) -> bool:
        return all(step.is_revealed for step in self.steps_relied_on) and all(
            map(Node.is_hidden, self.from_other_steps)
        )

    def _add(self, node: Node) -> None:
        self.nodes.append(node)
        self.modules.update(node.modules)
        self.lookups.update(node.lookups)
        if node.uses_folder:
            self.folders.add(node.step.folder)


class Graph:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.nodes: dict[str, Node] = {}
        self.modules: dict[str, Any] = {}
        # Every write to the environment while the template was built, the program's and the modules'.
        self.writes: list[tuple[bytes, bytes | None]] = []
        # Entries of sys.modules that a later import changes.
        self.replaced: set[str] = set()
        self.finders: list[object] = []
        self.lookups: dict[str, list[str] | None] = {}
