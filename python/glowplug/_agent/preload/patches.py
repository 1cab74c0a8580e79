"""What an import does to the globals of modules that were there before it, and takes of the program's changes."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.namespaces import Namespaces, compare_copies, is_setter, own_writers
from glowplug._agent.preload.graph import Effect, Node, Obstacle, Step
from glowplug._agent.preload.lazy_globals import LazyGlobals
from glowplug._agent.preload.streams import FollowStream, StreamProxy, stream_name
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.preload.traps import Trap
from glowplug._agent.protocol import Event, Patched
from glowplug._agent.system import namespace_of

ABSENT = object()
SETTINGS = (str, bytes, int, float, type(None))
UNREPEATABLE_IN_SYS = ("stdin", "stdout", "stderr", "path", "meta_path", "path_hooks", "modules", "argv")


class Patch(Effect):
    def __init__(self, namespace: dict[str, Any], name: str, before: object, after: object) -> None:
        self._namespace, self._name, self._before, self._after = namespace, name, before, after

    def _set(self, value: object) -> None:
        if value is ABSENT:
            self._namespace.pop(self._name, None)
        else:
            self._namespace[self._name] = value

    def undo(self) -> None:
        self._set(self._before)

    def redo(self) -> None:
        self._set(self._after)


class Replacement(Patch):
    """The new value often wraps the old one, so it is right only over that same old one."""

    def is_named_by(self, node: Node) -> bool:
        return node.has_named(self._name)

    def objection(self) -> str:
        current = self._namespace.get(self._name, ABSENT)
        if current is self._before or current is self._after or (type(current) is str and current == self._after):
            return ""
        return f"the program has changed {self._namespace.get('__name__')}.{self._name}, which it changes too"


def value_in(namespace: dict[str, Any], name: str) -> object:
    value = namespace.get(name, ABSENT)
    if namespace.get("__name__") == "sys" and type(value) is StreamProxy:
        return value._glowplug_target
    return ABSENT if type(value) is Trap else value


def is_modules_own_business(namespace: dict[str, Any], name: str, after: object) -> bool:
    """A module's private state is often paired with native state, which cannot be undone; so it stays as it is."""
    if name == "__warningregistry__":
        return True
    writers = own_writers(namespace, name)
    is_setting = not name.startswith("_") and type(after) in SETTINGS
    return bool(writers) and not is_setting and not any(is_setter(code, namespace) for code in writers)


class Patches(Tracker):
    def __init__(self, record: Callable[[Effect], None], current: Callable[[], Node]) -> None:
        super().__init__(record)
        self._namespaces = Namespaces(compare_copies)
        self._by_program: set[str] = set()  # or by a late module
        self._lazy = LazyGlobals(record, current)

    def replay(self, event: Event) -> None:
        if isinstance(event, Patched):
            self._by_program = self._by_program.union(event.names).difference(event.restored)

    def begin(self, step: Step) -> None:
        self._lazy.watch_all()
        self._namespaces.watch_all(sys.modules)
        list(self._namespaces.changes())

    def _refuse_users_of_patches(self, step: Step) -> None:
        for module, name in sorted(each.rsplit(" ", 1) for each in self._by_program):
            identity = id(namespace_of(sys.modules.get(module)).get(name, ABSENT))
            for node in step.nodes:
                if node.uses(module, name, identity):
                    raise Obstacle(f"it uses `{name}` of {module}, which is replaced beforehand", node.name)

    def leftovers(self, step: Step) -> list[Effect]:
        self._refuse_users_of_patches(step)
        self._lazy.close(step)
        effects: list[Effect] = []
        children = {node.name for node in step.nodes}
        for namespace, old, new in self._namespaces.changes():
            for name in {**old, **new}:
                before, after = value_in(old, name), value_in(new, name)
                if before is after or not isinstance(name, str):
                    continue
                is_new_value = before is ABSENT and not issubclass(type(after), type(sys))
                if is_new_value and self._lazy.may_have_added(namespace, name):
                    continue
                if is_modules_own_business(namespace, name, after):
                    continue
                child = f"{namespace.get('__name__')}.{name}"
                if child in children and sys.modules.get(child) is after:
                    continue  # booked to the child as it was loaded
                if namespace is vars(sys) and name in UNREPEATABLE_IN_SYS:
                    raise Obstacle(f"it replaces sys.{name}")
                kind = Patch if before is ABSENT else Replacement
                effects.append(kind(namespace, name, self._lazy.unhooked(before), after))
        for node in step.nodes:
            namespace = namespace_of(node.modules.get(node.name))
            node.events += [
                FollowStream(namespace, key, stream_name(value))
                for key, value in namespace.items()
                if stream_name(value)
            ]
        return effects

    def finish(self) -> None:
        self.hooks += self._lazy.hooks.values()
        super().finish()
