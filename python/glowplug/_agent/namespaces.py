"""Finds which globals of which modules have been rebound since the last look."""

from __future__ import annotations

import sys
from typing import Any, Callable, Iterator

from glowplug._agent import native
from glowplug._agent.system import namespace_of, read_file


class Namespaces:
    def __init__(self, copy: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        self._copy = copy
        self._seen: dict[int, tuple[int, dict[str, Any]]] = {}

    def changes(self) -> Iterator[tuple[dict[str, Any], dict[str, Any], dict[str, Any]]]:
        """For each module that has changed: its globals, and copies of them from before and from now."""
        for name, module in list(sys.modules.items()):
            namespace = namespace_of(module)
            if not namespace or name in ("__main__", "__mp_main__"):
                continue
            digest = native.identity_digest(namespace)
            before = self._seen.get(id(namespace))
            if before is None or before[0] != digest:
                copy = self._copy(namespace)
                self._seen[id(namespace)] = digest, copy
                if before is not None:
                    yield namespace, before[1], copy


def own_globals(namespace: dict[str, Any]) -> set[str]:
    """The names that a module's own functions assign to. It holds "*" if they may assign to any."""
    file = namespace.get("__file__")
    source = read_file(file).decode("latin-1") if isinstance(file, str) and file.endswith(".py") else ""
    names = {"*"} if "globals()" in source else set()
    for line in source.splitlines():
        if line.lstrip().startswith("global "):
            names.update(line.replace(",", " ").split()[1:])
    return names
