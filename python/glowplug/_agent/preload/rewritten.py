"""Installed modules whose code an import hook of the program's changes, as pytest does to its plug-ins' packages."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent import frameworks
from glowplug._agent.frameworks.roles import ImportHook
from glowplug._agent.preload.graph import Effect, Node, Obstacle, Step
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import Event, Import


class GiveToHook(Effect):
    """The hook's own object did not exist in the snapshot."""

    def __init__(self, adapter: ImportHook, rewriter: Any, spec: Any) -> None:
        self._adapter, self._rewriter, self._spec = adapter, rewriter, spec
        self.module: Any = None

    def objection(self) -> str:
        is_claimed = self._adapter.would_rewrite(self._rewriter, self._spec)
        return "" if is_claimed else "the program's import hook no longer loads it"

    def redo(self) -> None:
        self._spec.loader = self._adapter.adopt(self._rewriter, self._spec)
        vars(self.module)["__loader__"] = self._spec.loader


class Rewritten(Tracker):
    def __init__(self, record: Callable[[Effect], None], events: list[Event]) -> None:
        super().__init__(record)
        self._rewriters = {each.name: each.rewriter for each in events if isinstance(each, Import) and each.rewriter}

    def loading(self, spec: Any, node: Node) -> None:
        if spec.name not in self._rewriters:
            return
        name = self._rewriters[spec.name]
        if name not in sys.modules:
            raise Obstacle("an import hook of the program's loads it")
        adapter, rewriter = frameworks.about(name, ImportHook)[0], sys.modules[name]
        effect = GiveToHook(adapter, rewriter, spec)

        def get_code(_name: str) -> object:
            del spec.loader.get_code
            effect.module = sys.modules[spec.name]
            return adapter.rewritten_code(rewriter, spec)

        spec.loader.get_code, node.is_rewritten = get_code, True
        self.record(effect)

    def leftovers(self, step: Step) -> list[Effect]:
        for _, adapter, module in frameworks.present(ImportHook):
            for node in step.nodes:
                if adapter.is_instructed_by(module, node.ran):
                    raise Obstacle("it instructs an import hook that only the running program has", node.name)
        return []
