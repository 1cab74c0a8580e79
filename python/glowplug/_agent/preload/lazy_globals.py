"""Tells the globals that a lazy module adds to itself, as they are asked for, from those that an import gives it."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.hooks import Hook
from glowplug._agent.namespaces import FUNCTION, is_lazy
from glowplug._agent.system import namespace_of


def is_from_another_module(value: Any, namespace: dict[str, Any]) -> bool:
    """Then the getter would give that very object again."""
    if type(value) is not FUNCTION and not issubclass(type(value), type):
        return False
    home = namespace_of(sys.modules.get(str(getattr(value, "__module__", ""))))
    return home is not namespace and home.get(value.__name__) is value


class LazyGlobals:
    def __init__(self, on_import: Callable[[dict[str, Any], str], None]) -> None:
        """`on_import` hears of each global that stands for an import. Whoever finds it there makes no import."""
        self._on_import = on_import
        self._seen: set[int] = set()
        # By the identity of the module or class that has the `__getattr__`.
        self.hooks: dict[int, Hook] = {}
        # By the identity of each watched module's globals.
        self._own_names: dict[int, set[str]] = {}
        self._sizes: list[int] = []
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
            self._hook(owner, namespace_of if owner is kind else lambda _name: namespace)
        if id(owner) in self.hooks:
            self._own_names[id(namespace)] = set()

    def _hook(self, owner: Any, globals_of: Callable[[Any], dict[str, Any]]) -> None:
        """`globals_of` is given the getter's first argument."""

        def before(first: object, *_arguments: object) -> None:
            self._sizes.append(len(globals_of(first)))

        def after(arguments: tuple[Any, ...], _value: object) -> None:
            namespace, size = globals_of(arguments[0]), self._sizes.pop()
            if len(namespace) > size and id(namespace) in self._own_names:
                added = list(namespace)[size:]
                fresh = [name for name in added if name not in self._own_names[id(namespace)]]  # not an inner call's
                self._own_names[id(namespace)].update(added)
                for name in fresh:
                    if is_from_another_module(namespace[name], namespace):
                        self._on_import(namespace, name)

        hook = self.hooks[id(owner)] = Hook(owner, "__getattr__", before, after)
        self._originals[id(vars(owner)["__getattr__"])] = hook.original

    def unhooked(self, value: object) -> object:
        return self._originals.get(id(value), value)

    def may_have_added(self, namespace: dict[str, Any], name: str) -> bool:
        own = self._own_names.get(id(namespace))
        return is_lazy(namespace) if own is None else name in own
