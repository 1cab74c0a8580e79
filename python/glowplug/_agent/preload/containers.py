"""What an import adds to the public lists and dictionaries of modules that were there before it, such as registries."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.preload.graph import Effect, Step
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.system import namespace_of, package_of

# Other trackers follow the first few, and the rest are caches.
NOT_WATCHED = ("sys", "posix", "os", "builtins", "warnings", "_warnings", "_py_warnings", "logging", "gc", "linecache")


class Addition(Effect):
    def __init__(self, container: Any, size_before: int) -> None:
        self._container = container
        self._added = list(container.items() if type(container) is dict else container)[size_before:]

    def undo(self) -> None:
        if type(self._container) is dict:
            for key, _ in self._added:
                self._container.pop(key, None)
        else:
            added = set(map(id, self._added))
            tail = self._container[-len(self._added) :]
            self._container[-len(self._added) :] = [item for item in tail if id(item) not in added]

    def redo(self) -> None:
        (self._container.update if type(self._container) is dict else self._container.extend)(self._added)


class Containers(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        # Each one, its package, its size, and the last item of a list.
        self._watched: dict[int, tuple[Any, str, int, Any]] = {}
        self._modules_seen: set[str] = {"__main__", "__mp_main__"}

    def _watch(self, container: Any, package: str) -> None:
        self._watched[id(container)] = container, package, len(container), type(container) is list and container[-1:]

    def begin(self, step: Step) -> None:
        for name in sys.modules.keys() - self._modules_seen:
            self._modules_seen.add(name)
            is_watched = package_of(name) not in NOT_WATCHED
            for key, value in list(namespace_of(sys.modules[name]).items()) if is_watched else ():
                is_container = type(value) in (dict, list) and not str(key).startswith("_")
                if (
                    is_container
                    and value is not sys.modules
                    and value is not sys.path
                    and "__name__" not in dict_keys(value)
                ):
                    self._watch(value, package_of(name))

    def leftovers(self, step: Step) -> list[Effect]:
        effects: list[Effect] = []
        own_packages = {package_of(node.name) for node in step.nodes if not node.is_standard}
        for container, package, size, last in list(self._watched.values()):
            if len(container) == size:
                continue
            is_appended = type(container) is dict or list(map(id, container[max(size - 1, 0) : size])) == list(
                map(id, last)
            )
            # A package's own registries may be paired with its native state.
            if len(container) > size and is_appended and package not in own_packages:
                effects.append(Addition(container, size))
            self._watch(container, package)
        return effects

    def finish(self) -> None:
        self._watched.clear()


def dict_keys(container: Any) -> Any:
    return container if type(container) is dict else ()
