"""Modules that teach a standard function about their own kinds of object. For all others it does as it did."""

from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.roles import Patcher

TAUGHT = {
    *(("typing", name) for name in ("_check_generic", "_collect_parameters", "_collect_type_vars")),
    ("inspect", "getfile"),
}


class Shim(Patcher):
    """Whoever has such an object has imported the shim first, and so cannot be preloaded without it."""

    def is_harmless(self, module: Any, key: tuple[str, str], value: object) -> bool:
        return key in TAUGHT and getattr(value, "__globals__", None) is vars(module)
