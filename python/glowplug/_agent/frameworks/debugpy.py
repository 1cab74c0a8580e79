"""debugpy wraps the calls that start a program, to follow a Python child. Any other child starts as it always does."""

from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.roles import Patcher

# subprocess calls these, and no module keeps a copy.
STARTERS = {("subprocess", "_fork_exec"), ("_posixsubprocess", "fork_exec"), ("os", "posix_spawn")}


class Debugpy(Patcher):
    def is_harmless(self, module: Any, key: tuple[str, str], value: object) -> bool:
        return key in STARTERS and getattr(value, "__globals__", None) is vars(module)
