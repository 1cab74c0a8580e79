"""Libraries such as tqdm ask at import whether they are in a notebook."""

from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.roles import Shell


class IPython(Shell):
    def live_objects(self, module: Any, builtin: str) -> list[tuple[object, str]]:
        return [(module.InteractiveShell, "initialized")] if builtin == "__IPYTHON__" else []
