"""Finds a preloaded module whose native code should use a library that its snapshot did not foresee."""

from __future__ import annotations

from typing import Iterable

from glowplug._agent.observe.observer import Observer
from glowplug._agent.offers import Offers, identity_of
from glowplug._agent.preload.graph import Graph, Node
from glowplug._agent.protocol import Reason, ReasonId


class NewOffers:
    def __init__(self, graph: Graph, observer: Observer) -> None:
        self._graph, self._observer = graph, observer
        self._offers = Offers()
        self._identities: dict[bytes, tuple[bytes, int, int]] = {}

    def first_clash(self, nodes: Iterable[Node]) -> Reason | None:
        offered = self._observer.note_offers()
        for node in nodes if offered else ():
            if not node.libraries or not node.is_hidden():
                continue
            self._identities.update((path, identity_of(path)) for path in offered if path not in self._identities)
            unforeseen = [path for path in offered if self._identities[path] not in node.step.offers_considered]
            for path in unforeseen:
                self._offers.add(path, self._graph.libraries)
            if unforeseen and (clash := next(filter(None, map(self._offers.clash_with, node.libraries)), "")):
                return Reason(ReasonId.state_changed, module=node.name, detail=clash)
        return None

    def first_clash_ahead(self) -> Reason | None:
        return self.first_clash(node for step in self._graph.steps if not step.is_revealed for node in step.nodes)
