"""The preloaded modules: what each one imported, read, ran and did, in order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from glowplug._agent.namesakes import has_only_namesakes
from glowplug._agent.system import namespace_of, package_of, set_variable

if TYPE_CHECKING:
    from glowplug._agent.launch.hints import Outline

CHANGE_FOLDER = ("chdir", "fchdir")
CHANGE_CPU_SET = ("sched_setaffinity", "cpu_affinity")


class Obstacle(Exception):
    """Why a module cannot be preloaded. Without a `module`, it is the one being imported."""

    def __init__(self, why: str, module: str = "") -> None:
        self.why, self.module = why, module


class Effect:
    """Something that an import did to the process."""

    # The names by which a program changes what objection() looks at.
    changed_by: tuple[str, ...] = ()
    # Redoing it rules out starting the run again.
    is_seen_outside = False

    def undo(self) -> None:
        """Called once in the snapshot, latest effect first."""

    def is_named_by(self, node: Node) -> bool:
        """For one that was noticed only when a step was over: whether this module's code points to it."""
        return False

    def objection(self) -> str:
        """Why redoing it now would not give what a real import would."""
        return ""

    def redo(self) -> None:
        raise NotImplementedError


class Check(Effect):
    """Something of the program's that an import only looked at: there is nothing to redo, but it may object."""

    def redo(self) -> None:
        pass


class Call(Effect):
    def __init__(self, function: Callable[..., object], *arguments: object, **options: object) -> None:
        self._function, self._arguments, self._options = function, arguments, options

    def redo(self) -> None:
        self._function(*self._arguments, **self._options)


class VariableRead:
    def __init__(self, name: bytes, value: bytes | None, is_set_by_an_import: bool) -> None:
        self.name, self.value, self.is_set_by_an_import = name, value, is_set_by_an_import


class VariableWrite(Effect):
    def __init__(self, name: bytes, value: bytes | None, variables: dict[bytes, bytes] | None) -> None:
        self.name, self.value, self._variables = name, value, variables

    def redo(self) -> None:
        set_variable(self.name, self.value, self._variables)


class Step:
    """One import that the program asked for, with all that it loaded."""

    def __init__(self, name: str, installed_path: list[str], folder: str, is_asked: bool) -> None:
        """`is_asked` says that the user's own code names it, and not a library's function."""
        self.name, self.installed_path, self.folder, self.is_asked = name, installed_path, folder, is_asked
        self.nodes: list[Node] = []
        # Changes that were noticed only when the whole import was over.
        self.leftovers = Node("", self)
        self.batch: Batch | None = None
        self.is_standard = True
        self.is_of_native_package = False
        # The names by which a program could make its import fail, where it could not be done afresh.
        self.upset_by: frozenset[str] = frozenset()
        # The offered libraries that its own were found not to need.
        self.offers_considered: frozenset[tuple[bytes, int, int]] = frozenset()
        # The standard streams for which its modules hold proxies, which follow the program's.
        self.proxied: list[str] = []
        self.is_touched = False
        self.is_revealed = False

    def is_pending(self) -> bool:
        return not self.is_revealed and not self.is_standard


class Node:
    """One module's import."""

    def __init__(self, name: str, step: Step) -> None:
        self.name, self.step = name, step
        self.file = ""
        self.importer = ""
        self.is_standard = True
        # Its own entry in sys.modules, and any others that it made.
        self.modules: dict[str, Any] = {}
        self.events: list[Node | Effect | VariableRead] = []
        # Each top-level name that it looked for, and where that was found.
        self.lookups: dict[str, list[str] | None] = {}
        # For each function or body that ran: the names in its code, and its globals.
        self.ran: list[tuple[tuple[str, ...], dict[str, Any]]] = []
        self.uses_folder = False
        self.prints = False
        self.is_rewritten = False
        self.libraries: tuple[bytes, ...] = ()
        self.is_of_native_package = False
        self.is_revealed = False

    def is_hidden(self) -> bool:
        return not (self.is_revealed or self.step.is_revealed)

    def cannot_be_repeated(self) -> bool:
        """A native library is loaded once, and keeps what its package's modules have registered with it."""
        return self.is_of_native_package

    def uses(self, module: str, name: str, identity: int | None) -> bool:
        """Whether it may have read this global of another module, whose value then had this identity."""
        own = namespace_of(self.modules.get(self.name))
        if module == "builtins":
            is_named = any(name in names for names, namespace in self.ran if namespace is own)
            return is_named and (
                any(id(value) == identity for value in own.values()) or (name == "print" and self.prints)
            )
        if module == self.name:
            return False
        spellings = {module, module.rpartition(".")[2]}
        for names, namespace in self.ran:
            if name not in names:
                continue
            if namespace.get("__name__") == module:
                return True
            names_module = not spellings.isdisjoint(names) or any(
                namespace_of(namespace.get(each)).get("__name__") == module for each in names
            )
            if names_module and not has_only_namesakes(namespace, module, name):
                return True
        return name in own and id(own[name]) == identity and not spellings.isdisjoint(self.names())  # by `import *`

    def reads(self, variable: bytes) -> bool:
        return any(isinstance(event, VariableRead) and event.name == variable for event in self.events)

    def has_named(self, name: str) -> bool:
        return any(name in names for names, _ in self.ran)

    def names(self) -> set[str]:
        return set().union(*(names for names, _ in self.ran))

    def uses_package(self, package: str) -> bool:
        return any(
            package in names or package_of(str(namespace.get("__name__"))) == package for names, namespace in self.ran
        )


class Copy:
    """The file that is loaded under a library's name."""

    def __init__(self, path: bytes) -> None:
        self.path = path
        # The modules that would each load this file by themselves; and the others, with the file that each would take.
        self.bringers: list[Node] = []
        self.borrowers: dict[Node, bytes] = {}


class Batch:
    """All that importing a module brings in, given what is there already."""

    def __init__(self, root: Node, is_missing: Callable[[Node], bool]) -> None:
        self.nodes: list[Node] = []
        self.modules: dict[str, Any] = {}
        self.effects: list[Effect] = []
        self.checks: dict[Effect, Node] = {}
        # The first read of each variable, and who made it.
        self.variables: dict[bytes, tuple[VariableRead, Node]] = {}
        self.lookups: dict[str, list[str] | None] = {}
        self.folder_users: list[Node] = []
        self.relies_on: set[Node] = set()
        self._names: set[str] | None = None
        written: set[bytes] = set()
        seen = {root}
        stack = [(root, iter(root.events))]
        while stack:
            event = next(stack[-1][1], None)
            if event is None:
                self._add(stack.pop()[0])
            elif isinstance(event, Effect):
                if not isinstance(event, Check):
                    self.effects.append(event)
                if type(event).objection is not Effect.objection:
                    self.checks.setdefault(event, stack[-1][0])
                if isinstance(event, VariableWrite):
                    written.add(event.name)
            elif isinstance(event, VariableRead):
                if event.name not in written:
                    self.variables.setdefault(event.name, (event, stack[-1][0]))
            elif not is_missing(event):
                self.relies_on.add(event)
            elif event is event.step.leftovers and any(outer.events[-1:] == [event] for outer, _ in stack[:-1]):
                continue  # they come last, with the outermost module that brings them
            elif event not in seen:
                seen.add(event)
                stack.append((event, iter(event.events)))
        self.files = [node.file for node in self.nodes if node.file]
        self.is_seen_outside = any(effect.is_seen_outside for effect in self.effects)
        self.steps = {node.step for node in self.nodes}
        self.from_other_steps = [node for node in self.nodes if node.step is not root.step]
        self.steps_relied_on = {node.step for node in self.relies_on}
        self.modules_relied_on = {name: module for node in self.relies_on for name, module in node.modules.items()}

    def is_current(self) -> bool:
        return all(step.is_revealed for step in self.steps_relied_on) and all(
            map(Node.is_hidden, self.from_other_steps)
        )

    def names(self) -> set[str]:
        """No global of another name can have been read."""
        if self._names is None:
            own = (namespace_of(node.modules.get(node.name)) for node in self.nodes)
            self._names = set().union(*map(Node.names, self.nodes), *own)
        return self._names

    def first_user(self, module: str, name: str, identity: int | None) -> Node | None:
        nodes = self.nodes if name in self.names() else []
        return next((node for node in nodes if node.uses(module, name, identity)), None)

    def _add(self, node: Node) -> None:
        self.nodes.append(node)
        self.modules.update(node.modules)
        self.lookups.update(node.lookups)
        if node.uses_folder:
            self.folder_users.append(node)


class Graph:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.nodes: dict[str, Node] = {}
        self.modules: dict[str, Any] = {}
        # Variables that the observed program set more than once, so that one wrong value need not be its last.
        self.restless_variables: set[bytes] = set()
        # Entries of sys.modules that a later import changes.
        self.replaced: set[str] = set()
        # For the modules that Python's start imports, as through a .pth file.
        self.start_up_effects: list[Effect] = []
        # For every process that resumes the snapshot, before it may start a GPU.
        self.arrival_effects: list[Effect] = []
        self.finders: list[object] = []
        self.libraries: frozenset[bytes] = frozenset()
        self.library_path = b""
        # By name. Each is taken out once the program would have it too.
        self.copies: dict[bytes, Copy] = {}
        self.borrowed_names: list[bytes] = []
        self.lookups: dict[str, list[str] | None] = {}
        # Packages whose import may have left its mark on another, or in native code.
        self.entangled: set[str] = set()
        # Modules that have something to do as Python shuts down.
        self.finalised: set[str] = set()
        self.leak_reporters: list[bytes] = []
        # The observed program's own files, and how they used the names that could upset a step.
        self.sources: list[str] = []
        self.mentions: list[str] = []
        self.outlines: dict[int, Outline] = {}  # by the hash of a file's text
        self.passed_by: set[int] = set()  # the hashes of the files that they import only in a branch not taken
        self.imports: dict[str, set[str]] = {}  # by path
        # Those of them that a statement imports, and the packages that their statements lead to.
        self.imported_sources: set[str] = set()
        self.named_packages: set[str] = set()

    def sum_up(self) -> None:
        """Works out, once all is imported, what a run must be quick to know."""
        nodes = [node for step in self.steps for node in step.nodes if not node.is_standard]
        native_packages = {package_of(node.name) for node in nodes if node.libraries}
        for node in nodes:
            node.is_of_native_package = package_of(node.name) in native_packages
        for step in self.steps:
            own = [node for node in step.nodes if not node.is_standard]
            relied_on = [node for node in step.batch.relies_on if not node.is_standard] if step.batch else []
            packages = {package_of(node.name) for node in own}
            step.is_standard = not own
            step.is_of_native_package = not native_packages.isdisjoint(packages)
            if own and len(packages.union(package_of(node.name) for node in relied_on)) > 1:
                self.entangled.add(package_of(step.name))
            if step.batch:
                step.batch.names()
            if step.batch and step.is_of_native_package:
                names = [name for check in step.batch.checks for name in check.changed_by]
                step.upset_by = frozenset(
                    [*names, *CHANGE_CPU_SET, *(CHANGE_FOLDER if step.batch.folder_users else ())]
                )

    def with_importers(self, *nodes: Node) -> set[Node]:
        """The nodes, and each hidden one that has anything from them."""
        importers: dict[Node, list[Node]] = {}
        for each in {each for step in self.steps for each in step.nodes if each.is_hidden()}:
            for event in each.events:
                if isinstance(event, Node):
                    importers.setdefault(event, []).append(each)
        found, unvisited = set(nodes), list(nodes)
        while unvisited:
            new = set(importers.get(unvisited.pop(), ())) - found
            found |= new
            unvisited += new
        return found

    def let_go(self) -> None:
        """Of all that the program has imported, so that Python can take it apart."""
        for step in self.steps:
            step.batch = None
            for node in (*step.nodes, step.leftovers):
                node.ran = []
                if not node.is_hidden():
                    for name in node.modules:
                        self.modules.pop(name, None)
                    node.modules, node.events = {}, []
