"""Packages such as transformers import a module only when one of its names is asked for."""

from __future__ import annotations

import sys

from glowplug._agent.hooks import Hook
from glowplug._agent.system import bootstrap, namespace_of


class Abandoned(BaseException):
    pass


def module_behind(name: str, member: str) -> str:
    """The one that `from name import member` would import, which is found without importing it."""
    module = sys.modules.get(name)
    if module is None or member == "*" or member in namespace_of(module):
        return ""
    asked: list[str] = []

    def note(wanted: str, _import: object, **_options: object) -> None:
        if wanted not in sys.modules:
            asked.append(wanted)
            raise Abandoned

    hook, before = Hook(bootstrap, "_find_and_load", note), set(namespace_of(module))
    try:
        bootstrap._handle_fromlist(module, [member], bootstrap._gcd_import)
    except (Abandoned, Exception):
        asked.append("")
    hook.remove()
    for cached in namespace_of(module).keys() - before:  # the run must make it ask again
        del namespace_of(module)[cached]
    return asked[0] if asked else ""
