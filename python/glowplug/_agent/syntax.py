"""Source text as CPython's own parser sees it. The `ast` module is not built in, so nodes are known by name."""

from __future__ import annotations

import sys
from _warnings import filters
from typing import Any, Iterator

from glowplug._agent.system import namespace_of

ONLY_AST = 0x400


def compile_quietly(source: Any, file: str, flags: int = 0) -> Any:
    """None if it does not compile. It gives no warning, since the program's own compilation will."""
    in_force = namespace_of(sys.modules.get("warnings")).get("filters", filters)
    in_force.insert(0, ("ignore", None, Warning, None, 0))
    try:
        return compile(source, file, "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return None
    finally:
        del in_force[0]


def parse(source: bytes) -> Any:
    return compile_quietly(source, "<glowplug hint>", ONLY_AST)


def kind_of(node: object) -> str:
    return type(node).__name__


def walk(tree: Any) -> Iterator[Any]:
    unvisited = [tree]
    while unvisited:
        node = unvisited.pop()
        if type(node) is list:
            unvisited += reversed(node)
        elif hasattr(node, "_fields"):
            yield node
            unvisited += [getattr(node, field, None) for field in reversed(node._fields) if field != "ctx"]


def names_in(tree: Any, context: str) -> set[str]:
    """`context` is "Load" or "Store"."""
    return {node.id for node in walk(tree) if kind_of(node) == "Name" and kind_of(node.ctx) == context}


def last_name(node: Any) -> str:
    """ "environ" of `os.environ` and of `environ`."""
    return str(node.attr if kind_of(node) == "Attribute" else node.id if kind_of(node) == "Name" else "")


def text_of(node: Any) -> str | None:
    """The value of a string literal."""
    node = node.value if kind_of(node) == "Index" else node  # as in Python 3.8
    return node.value if kind_of(node) == "Constant" and type(node.value) is str else None
