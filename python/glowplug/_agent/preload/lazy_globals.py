"""Tells the globals that a lazy module adds to itself, as they are asked for, from those that an import gives it."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.hooks import Hook
from glowplug._agent.namespaces import FUNCTION, is_lazy
from glowplug._agent.preload.forks import answer_of_a_fork
from glowplug._agent.preload.graph import Effect, Node, Step
from glowplug._agent.system import namespace_of


class CachedImport(Effect):
    """A global that a getter has kept of what it imported. Whoever found it there would make no import."""

    def __init__(self, module: Any, name: str, imports: list[Node], finished_before: int) -> None:
        """`finished_before` counts the modules of its step that were complete by then."""
        self.name, self.imports, self.finished_before = name, imports, finished_before
        self._module, self._namespace = module, namespace_of(module)
        self._value = self._namespace[name]
        self.can_be_hidden = False

    def comes_again(self) -> bool:
        """Some getters work only once, or make a new object each time. This is for a fork to find out."""
        try:
            return self._namespace.pop(self.name) is self._value is getattr(self._module, self.name)
        except Exception:
            return False

    def is_used_by(self, node: Node) -> bool:
        return node.uses(str(self._namespace.get("__name__")), self.name, id(self._value))

    def undo(self) -> None:
        if self.can_be_hidden:
            self._namespace.pop(self.name, None)

    def redo(self) -> None:
        if self.can_be_hidden:
            self._namespace.setdefault(self.name, self._value)


class LazyGlobals:
    def __init__(self, record: Callable[[Effect], None], current: Callable[[], Node]) -> None:
        self._record, self._current = record, current
        self._cached: dict[str, list[CachedImport]] = {}
        self._untried: list[CachedImport] = []
        self._seen: set[int] = set()
        # By the identity of the module or class that has the `__getattr__`.
        self.hooks: dict[int, Hook] = {}
        # By the identity of each watched module's globals.
        self._own_names: dict[int, set[str]] = {}
        # For each call in progress: how many globals, and how many events of the current module, there were before it.
        self._sizes: list[tuple[int, int]] = []
        self._originals: dict[int, object] = {}

    def watch_all(self) -> None:
        for module in list(sys.modules.values()):
            if id(module) not in self._seen:
                self._seen.add(id(module))
                self._watch(module)

    def _watch(self, module: Any) -> None:
        namespace, kind = namespace_of(module), type(module)
        owner = module if kind is type(sys) else kind
        sees_every_lookup = any("__getattribute__" in vars(base) for base in kind.__mro__[:-2])
        if not namespace or not is_lazy(namespace) or sees_every_lookup:
            return
        if id(owner) not in self.hooks and type(vars(owner).get("__getattr__")) is FUNCTION:
            self._hook(owner, lambda first: first if owner is kind else module)
        if id(owner) in self.hooks:
            self._own_names[id(namespace)] = set()

    def _hook(self, owner: Any, module_of: Callable[[Any], Any]) -> None:
        """`module_of` is given the getter's first argument."""

        def before(first: object, *_arguments: object) -> None:
            self._sizes.append((len(namespace_of(module_of(first))), len(self._current().events)))

        def after(arguments: tuple[Any, ...], _value: object) -> None:
            module, (size, events), node = module_of(arguments[0]), self._sizes.pop(), self._current()
            namespace = namespace_of(module)
            if len(namespace) > size and id(namespace) in self._own_names:
                added = list(namespace)[size:]
                fresh = [name for name in added if name not in self._own_names[id(namespace)]]  # not an inner call's
                self._own_names[id(namespace)].update(added)
                imports = [event for event in node.events[events:] if isinstance(event, Node)]
                for name in fresh if imports else ():
                    if not issubclass(type(namespace[name]), type(sys)):
                        self._untried.append(CachedImport(module, name, imports, len(node.step.nodes)))
                        self._record(self._untried[-1])

        hook = self.hooks[id(owner)] = Hook(owner, "__getattr__", before, after)
        self._originals[id(vars(owner)["__getattr__"])] = hook.original

    def close(self, step: Step) -> None:
        """A module that has found a global cached relies on the imports behind it, as if it had made them."""
        new, self._untried = self._untried, []
        answers = answer_of_a_fork(lambda: [each.comes_again() for each in new], list) if new else []
        for cached, comes_again in zip(new, answers):
            cached.can_be_hidden = comes_again
        for cached in new:
            self._cached.setdefault(cached.name, []).append(cached)
        for position, node in enumerate(step.nodes if self._cached else ()):
            for name in sorted(node.names().intersection(self._cached)):
                for cached in self._cached[name]:
                    if position >= cached.finished_before and cached.is_used_by(node):
                        node.events += [each for each in cached.imports if each is not node]
        for cached in new:
            cached.finished_before = 0

    def unhooked(self, value: object) -> object:
        return self._originals.get(id(value), value)

    def may_have_added(self, namespace: dict[str, Any], name: str) -> bool:
        own = self._own_names.get(id(namespace))
        return is_lazy(namespace) if own is None else name in own
