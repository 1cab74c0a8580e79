"""Settings that a library keeps in native code: those that the program makes before an import, and an import's own."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent import frameworks
from glowplug._agent.frameworks.roles import Configurable
from glowplug._agent.preload.graph import Check, Effect, Node, Obstacle, Step
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import Event, SetSetting
from glowplug._agent.system import package_of


class SettingsRead(Check):
    def __init__(self, library: str, adapter: Configurable, module: Any, seen: dict[str, str]) -> None:
        self._library, self._adapter, self._module, self._seen = library, adapter, module, seen
        self.changed_by = tuple(setter for name in seen for setter in adapter.setters(name))

    def objection(self) -> str:
        now = self._adapter.settings(self._module) if self._library in sys.modules else self._seen
        changed = [name for name, value in self._seen.items() if now.get(name) != value]
        return f"the program has changed the setting '{changed[0]}' of {self._library}" if changed else ""


class ChangeSetting(Effect):
    def __init__(self, adapter: Configurable, module: Any, name: str, value: str) -> None:
        self._adapter, self._module, self._name, self._value = adapter, module, name, value

    def redo(self) -> None:
        self._adapter.apply(self._module, self._name, self._value)


class Settings(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        self._initial: dict[str, dict[str, str]] = {}
        self._before: dict[str, dict[str, str]] = {}
        self._wanted: dict[tuple[str, str], str] = {}
        self._marks: dict[str, object] = {}

    def replay(self, event: Event) -> None:
        if isinstance(event, SetSetting):
            self._wanted[event.module, event.name] = event.value

    def begin(self, step: Step) -> None:
        for library, adapter, module in frameworks.present(Configurable):
            for name, value in adapter.settings(module).items():
                if self._wanted.get((library, name), value) != value:
                    adapter.apply(module, name, self._wanted[library, name])
            self._before[library], self._marks[library] = adapter.settings(module), adapter.mark(module)

    def loaded(self, name: str, module: Any) -> None:
        for adapter in frameworks.about(name, Configurable):
            self._initial[name] = self._before[name] = adapter.settings(module)
            self._marks[name] = adapter.mark(module)

    def leftovers(self, step: Step) -> list[Effect]:
        effects: list[Effect] = []
        for library, adapter, module in frameworks.present(Configurable):
            before = self._before.get(library, {})
            # A library's own parts are written to suit any of its settings.
            others = [node for node in step.nodes if not node.is_standard and package_of(node.name) != library]
            users = [node for node in others if node.uses_package(library)]
            unused = adapter.unused_since(module, self._marks.get(library), set().union(*map(Node.names, users)))
            check = SettingsRead(
                library, adapter, module, {name: before[name] for name in before if name not in unused}
            )
            unmet = [name for name, value in before.items() if self._wanted.get((library, name), value) != value]
            for node in users:
                if unmet:
                    raise Obstacle(f"the program changes the setting '{unmet[0]}' of {library} first", node.name)
                node.events.append(check)
            for name, value in adapter.settings(module).items():
                if before.get(name, value) != value:
                    effects.append(ChangeSetting(adapter, module, name, value))
                    self._wanted[library, name] = value
        return effects

    def finish(self) -> None:
        for library, adapter, module in frameworks.present(Configurable):
            for name, value in adapter.settings(module).items():
                if self._initial.get(library, {}).get(name, value) != value:
                    adapter.apply(module, name, self._initial[library][name])
