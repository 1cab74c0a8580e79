"""Makes a module late if its native code would use a library that the program itself has offered by then."""

from __future__ import annotations

from typing import Callable

from glowplug._agent import native
from glowplug._agent.offers import Offers, identity_of, take_offers
from glowplug._agent.preload.graph import Effect, Graph, Node, Obstacle, Step
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import Event, Note, OfferedLibraries, SoughtLibrary
from glowplug._agent.system import to_bytes


class LateOffers(Tracker):
    def __init__(self, record: Callable[[Effect], None], graph: Graph) -> None:
        super().__init__(record)
        self._graph = graph
        self._offers = Offers()
        self._identities: frozenset[tuple[bytes, int, int]] = frozenset()
        self._checked: set[bytes] = set()

    def replay(self, event: Event) -> None:
        if isinstance(event, OfferedLibraries):
            earlier = frozenset(native.loaded_libraries())
            for path in event.paths:
                self._offers.add(path, earlier)
            self._identities |= set(map(identity_of, event.paths))

    def begin(self, step: Step) -> None:
        if made_here := take_offers():  # a late module may offer the same again
            self._identities |= set(map(identity_of, made_here))
        step.offers_considered = self._identities

    def clashes_with(self, library: bytes) -> bool:
        return bool(self._offers.clash_with(library))

    def _check(self, library: bytes) -> None:
        if library not in self._checked and (clash := self._offers.clash_with(library)):
            raise Obstacle(f"{clash}, which is loaded only when the program runs")
        self._checked.add(library)

    def noted(self, note: Note, node: Node) -> None:
        """It may have failed to load for want of the offer."""
        if isinstance(note, SoughtLibrary) and "/" in note.name:
            self._check(to_bytes(note.name))

    def changes(self, node: Node) -> list[Effect]:
        for library in node.libraries:
            self._check(library)
        return []

    def finish(self) -> None:
        self._offers = Offers()
        self._graph.libraries = frozenset(native.loaded_libraries())
