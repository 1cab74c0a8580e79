"""The interpreter's lists that imports add to: warning filters, finders, sys.path and logging's handlers."""

from __future__ import annotations

import gc
import sys
from _warnings import filters, warn_explicit
from typing import Any, Callable

from glowplug._agent.preload.graph import Effect, Node, Step
from glowplug._agent.preload.tracker import Tracker


class Unheard(Warning):
    pass


NEVER_MATCHED = ("ignore", None, Unheard, None, 0)


class ListEdit(Effect):
    def __init__(self, watched: WatchedList, before: list[Any], after: list[Any]) -> None:
        self._watched = watched
        kept = set(map(id, before)) & set(map(id, after))
        self._removed = [item for item in before if id(item) not in kept]
        self._in_front: list[Any] = []
        # Each other new item, with the old one that it was put in front of.
        self._behind: list[tuple[Any, Any]] = []
        for index, item in enumerate(after):
            if id(item) in kept:
                continue
            if index == len(self._in_front) and kept:
                self._in_front.append(item)
            else:
                self._behind.append((item, next((later for later in after[index:] if id(later) in kept), None)))

    def redo(self) -> None:
        items = self._watched.current()
        # warnings never keeps two equal filters.
        for item in self._removed + (self._in_front if self._watched.grows_in_front else []):
            if item in items:
                items.remove(item)
        items[:0] = self._in_front
        for item, successor in self._behind:
            if not (self._watched.grows_in_front and item in items):
                items.insert(items.index(successor) if successor in items else len(items), item)
        self._watched.on_change()


class WatchedList:
    def __init__(self, current: Callable[[], list[Any]], on_change: Callable[[], None] = lambda: None) -> None:
        self.current, self.on_change = current, on_change
        # catch_warnings() works on a copy, whose changes do not last; so it is this very list that is watched.
        self.items = current()
        self.grows_in_front = self.items is filters
        self.initial = list(self.items)
        self.seen = list(self.items)


class Lists(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        getters: list[Callable[[], Any]] = [
            lambda: sys.meta_path,
            lambda: sys.path_hooks,
            lambda: sys.path,
            lambda: gc.callbacks,
        ]
        self._lists = [WatchedList(getter) for getter in getters]

    def begin(self, step: Step) -> None:
        for watched in self._lists:
            watched.seen = list(watched.items)

    def loaded(self, name: str, module: Any) -> None:
        if name == "logging":
            self._lists.append(WatchedList(lambda: module._handlerList))
        if name == "warnings":
            watched = WatchedList(lambda: module.filters, module._filters_mutated)
            self._lists.append(watched)
            # With no filters every warning reaches us, to be judged later by the filters of the run.
            # One that matches nothing stays, to tell a filter that is put first from one that is put last.
            watched.items[:] = watched.seen = [NEVER_MATCHED]
            watched.on_change()

    def changes(self, node: Node) -> list[Effect]:
        edits: list[Effect] = []
        for watched in self._lists:
            if list(map(id, watched.items)) != list(map(id, watched.seen)):
                edits.append(ListEdit(watched, watched.seen, watched.items))
                watched.seen = list(watched.items)
        return edits

    def leftovers(self, step: Step) -> list[Effect]:
        """OpenCV ends by putting a copy in sys.path's place."""
        path = self._lists[2].items
        if sys.path is not path and type(sys.path) is list:
            path[:], sys.path = sys.path, path
        return self.changes(step.leftovers)

    def finish(self) -> None:
        for watched in self._lists:
            if watched.grows_in_front:
                # C remembers the last list that it used, for when `warnings` is not there; that must not be a copy.
                watched.items[:] = [NEVER_MATCHED]
                warn_explicit("", Unheard, "", 0)
            watched.items[:] = watched.initial
            watched.on_change()
