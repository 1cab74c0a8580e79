"""Lays side by side the objects that every run touches.

In a resumed process, to count a reference to an object is to copy its page. A run counts one to each module and its
name, and to each variable that they read, and imports leave these scattered over a thousand pages.
"""

from __future__ import annotations

import sys
from typing import Any

from glowplug._agent import native
from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Graph, VariableRead
from glowplug._agent.system import bootstrap

MODULE: Any = type(sys)
MODULES_IN_A_ROW = 1024


class Compaction:
    def __init__(self) -> None:
        self._blanks: list[Any] = []
        self._hook = Hook(bootstrap, "_new_module", self._new_module)

    def _new_module(self, name: str) -> tuple[object]:
        if not self._blanks:
            self._blanks = [MODULE.__new__(MODULE) for _ in range(MODULES_IN_A_ROW)]
        module = self._blanks.pop()
        module.__init__(name)
        return (module,)

    def end_imports(self) -> None:
        self._hook.remove()

    def finish(self, graph: Graph) -> None:
        """Comes last, since what is freed later leaves holes again."""
        native.fill_holes()
        names = {name: f"{name} "[:-1] for name in graph.modules}
        for batch in filter(None, (step.batch for step in graph.steps)):
            for modules in (batch.modules, batch.modules_relied_on):
                renamed = {names.get(name, name): module for name, module in modules.items()}
                modules.clear()
                modules.update(renamed)
            batch.variables = {
                (name + b" ")[:-1]: (VariableRead(name, read.value, read.is_set_by_an_import), reader)
                for name, (read, reader) in batch.variables.items()
            }
