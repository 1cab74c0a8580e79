"""What an import does to the methods of another package's classes.

Other attributes, and a package's changes to its own classes, are mostly caches that go with state elsewhere. They stay.
"""

from __future__ import annotations

import gc
import sys
from typing import Any, Callable

from glowplug._agent import native
from glowplug._agent.hooks import wrappers
from glowplug._agent.namespaces import FUNCTION
from glowplug._agent.preload.graph import Effect, Node, Step
from glowplug._agent.preload.patches import ABSENT
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.system import namespace_of, package_of

IS_IMMUTABLE, IS_ON_HEAP = 1 << 8, 1 << 9
FLAGS_OF = vars(type)["__flags__"].__get__
ATTRIBUTES_OF = vars(type)["__dict__"].__get__


def author_of(method: Any) -> str:
    """The package whose code it is. Empty for what is no method."""
    if type(method) in (classmethod, staticmethod):
        return author_of(method.__func__)
    if type(method) is property:
        return author_of(method.fget)
    return package_of(str(method.__globals__.get("__name__"))) if type(method) is FUNCTION else ""


class MethodPatch(Effect):
    def __init__(self, kind: type, name: str, before: object, after: object) -> None:
        self._kind, self._name, self._before, self._after = kind, name, before, after

    def _current(self) -> object:
        return ATTRIBUTES_OF(self._kind).get(self._name, ABSENT)

    def _set(self, value: object) -> None:
        if value is self._current():
            return
        try:
            if value is ABSENT:
                type.__delattr__(self._kind, self._name)
            else:
                type.__setattr__(self._kind, self._name, value)
        except TypeError:  # a native metaclass must be asked itself
            delattr(self._kind, self._name) if value is ABSENT else setattr(self._kind, self._name, value)

    def is_named_by(self, node: Node) -> bool:
        return node.has_named(self._name)

    def objection(self) -> str:
        current = self._current()
        if current is self._before or current is self._after or id(current) in wrappers or id(self._before) in wrappers:
            return ""
        return f"the program has changed {self._kind.__name__}.{self._name}, which it changes too"

    def undo(self) -> None:
        self._set(self._before)

    def redo(self) -> None:
        self._set(self._after)


class Methods(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        self._modules_seen = {"__main__", "__mp_main__"}
        self._known: set[int] = set()
        # Side by side: each class, its dictionary, and a copy of that.
        self._kinds: list[type] = []
        self._attributes: list[dict[str, Any]] = []
        self._copies: list[dict[str, Any]] = []

    def begin(self, step: Step) -> None:
        for name in sys.modules.keys() - self._modules_seen:
            self._modules_seen.add(name)
            for value in list(namespace_of(sys.modules[name]).values()):
                if issubclass(type(value), type) and id(value) not in self._known:
                    self._watch(value)

    def _watch(self, kind: type) -> None:
        self._known.add(id(kind))
        if FLAGS_OF(kind) & (IS_IMMUTABLE | IS_ON_HEAP) == IS_ON_HEAP:
            self._kinds.append(kind)
            self._attributes += gc.get_referents(ATTRIBUTES_OF(kind))
            self._copies.append(self._attributes[-1].copy())

    def leftovers(self, step: Step) -> list[Effect]:
        effects: list[Effect] = []
        importing = {package_of(node.name) for node in step.nodes if not node.is_standard}
        for place in native.places_that_differ(self._attributes, self._copies) if importing else ():
            old, new = self._copies[place], self._attributes[place].copy()
            self._copies[place] = new
            owner = package_of(str(new.get("__module__")))
            for name in {**old, **new}:
                before, after = old.get(name, ABSENT), new.get(name, ABSENT)
                is_removed = after is ABSENT and author_of(before) and owner not in importing
                if before is not after and (is_removed or author_of(after) in importing - {owner}):
                    effects.append(MethodPatch(self._kinds[place], name, before, after))
        return effects

    def finish(self) -> None:
        self._known, self._kinds, self._attributes, self._copies = set(), [], [], []
