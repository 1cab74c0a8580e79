"""Finds which globals of which modules have been rebound since the last look."""

from __future__ import annotations

import sys
from typing import Any, Callable, Iterator

from glowplug._agent import native
from glowplug._agent.system import namespace_of

FUNCTION = type(lambda: None)
WARNING_NAMES = frozenset({"warnings", "_deprecated", "AttributeError", "__name__"})


def compare_copies(namespace: dict[str, Any], seen: Any) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    now = dict(namespace)
    return now, seen, now


class Namespaces:
    def __init__(self, compare: Callable[[dict[str, Any], Any], tuple[Any, dict[str, Any], dict[str, Any]]]) -> None:
        """`compare` takes the globals and what it kept of them, at first b"". It gives what to keep, before and now."""
        self._compare = compare
        self._seen: dict[int, Any] = {}

    def watch(self, name: str, module: object) -> None:
        namespace = namespace_of(module)
        if namespace and id(namespace) not in self._seen and name not in ("__main__", "__mp_main__"):
            self._seen[id(namespace)] = self._compare(namespace, b"")[0]
            native.watch_module(module)

    def watch_all(self, modules: dict[str, Any]) -> None:
        for name, module in list(modules.items()):
            self.watch(name, module)

    def changes(self) -> Iterator[tuple[dict[str, Any], dict[str, Any], dict[str, Any]]]:
        """For each module that has been written to: its globals, and what `compare` says of before and now."""
        for namespace in native.take_written_globals():
            if id(namespace) in self._seen:
                self._seen[id(namespace)], before, now = self._compare(namespace, self._seen[id(namespace)])
                yield namespace, before, now


def opcode_of(source: str, other: str) -> int:
    """The one by which two snippets differ, which spares importing `opcode`."""
    one, two = (compile(text, "", "exec").co_code[::2] for text in (source, other))
    return min(set(one) - set(two))


STORE_GLOBAL = opcode_of("global x; x = 0", "x = 0")


def assigns_global(code: Any, name: str) -> bool:
    if name not in code.co_names:
        return False
    instruction = bytes([STORE_GLOBAL, code.co_names.index(name) & 0xFF])
    return instruction in {code.co_code[at : at + 2] for at in range(0, len(code.co_code), 2)}


def own_writers(namespace: dict[str, Any], name: str) -> list[Any]:
    """The code of the module's functions and methods that assign to this global."""
    values = list(namespace.values())
    for kind in [value for value in values if isinstance(type(value), type) and issubclass(type(value), type)]:
        if vars(kind).get("__module__") == namespace.get("__name__"):
            values += vars(kind).values()
    functions = []
    for value in values:
        is_wrapper = type(value) in (staticmethod, classmethod)
        functions.append(value.__func__ if is_wrapper else value)
        if type(value) is FUNCTION or type(value).__name__ == "_lru_cache_wrapper":
            functions.append(vars(value).get("__wrapped__"))
    codes = [each.__code__ for each in functions if type(each) is FUNCTION and each.__globals__ is namespace]
    return [code for code in codes if assigns_global(code, name)]


def is_setter(code: Any, namespace: dict[str, Any]) -> bool:
    """A public function that is told what to set, or that does nothing else. Any other fills a cache."""
    is_public = not code.co_name.startswith("_") and code.co_name in namespace
    return is_public and (code.co_argcount + code.co_kwonlyargcount > 0 or len(code.co_names) == 1)


def modules_held_by(module: object) -> list[str]:
    """The names of those that are among its globals, or whose functions or classes are."""
    names: dict[str, None] = {}
    for value in list(namespace_of(module).values()):
        if type(value) is FUNCTION:
            name = value.__globals__.get("__name__")
        elif issubclass(type(value), type):
            name = vars(value).get("__module__")
            home = namespace_of(sys.modules.get(name)) if type(name) is str else {}
            name = name if home.get(value.__name__) is value else None
        else:
            name = namespace_of(value).get("__name__")
        if type(name) is str:
            names[name] = None
    return list(names)


def is_submodule(namespace: dict[str, Any], name: str) -> bool:
    return sys.modules.get(f"{namespace.get('__name__')}.{name}", sys) is namespace.get(name)


def is_lazy(namespace: dict[str, Any]) -> bool:
    """Such a module adds to its globals as they are asked for."""
    code = getattr(namespace.get("__getattr__"), "__code__", None)
    # From 3.15, many standard modules have one only to warn of `__version__`.
    only_warns = code is not None and "_deprecated" in code.co_names and WARNING_NAMES.issuperset(code.co_names)
    has_getter = "__getattr__" in namespace and not only_warns
    return has_getter or type(sys.modules.get(namespace.get("__name__", ""))) is not type(sys)
