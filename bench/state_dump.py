"""Usage: state_dump.py MODULE FILE. Imports the module, and writes the plain values that modules and classes keep."""

from __future__ import annotations

import sys
import time

began = time.thread_time()  # which goes on through an exec, and so has glowplug's own work
__import__(sys.argv[1])
ended = time.thread_time()
modules = dict(sys.modules)

PLAIN = (int, float, str, bytes, bool, type(None))
VALUE_LIKE = ("datetime", "UUID", "PosixPath", "struct_time")


def described(value: object, depth: int = 0) -> str | None:
    """A generator is described by its next draw, which also differs if its state does."""
    kind = type(value)
    if kind in PLAIN or kind.__name__ in VALUE_LIKE:
        return repr(value)[-300:]
    if kind.__name__ in ("Random", "RandomState", "Generator") and kind.__module__.startswith(("random", "numpy")):
        return repr(kind.random(value))  # type: ignore[attr-defined]
    if kind in (tuple, list) and isinstance(value, (tuple, list)) and depth < 2 and len(value) < 20:
        parts = [described(item, depth + 1) for item in value]
        return None if None in parts else ", ".join(map(str, parts))
    return None


state = {}
for name, module in modules.items():
    for key, value in (
        list(object.__getattribute__(module, "__dict__").items()) if isinstance(module, type(sys)) else ()
    ):
        is_own_class = issubclass(type(value), type) and vars(value).get("__module__") == name
        members = (
            [(f"{key}.{member}", each) for member, each in vars(value).items()] if is_own_class else [(key, value)]
        )
        for place, member in members if name != "__main__" else ():
            if (text := described(member)) is not None:
                state[f"{name}:{place}"] = text
with open(sys.argv[2], "w") as file:
    file.write(repr({"import_s": ended - began, "start_s": ended, "modules": sorted(modules), "state": state}))
