"""What imports ask about the program itself: its arguments, and the globals of `__main__`."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent import native
from glowplug._agent.preload.graph import Check, Effect
from glowplug._agent.preload.guards import Guards
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import Build, Event, Question, SetArguments
from glowplug._agent.system import calling_frame, namespace_of, read_file, to_text

ABSENT = "no such global"
# These look at every module in turn, for one of their own.
SEARCHERS = ("inspect", "importlib", "pickle", "warnings", "typing", "dataclasses", "enum")
ALWAYS_THE_SAME = ("__name__", "__class__", "__dict__", "__path__", "__builtins__")


def source_line(frame: Any) -> str:
    lines = read_file(frame.f_code.co_filename).decode("latin-1").splitlines()
    return lines[frame.f_lineno - 1] if frame.f_lineno <= len(lines) else ""


class ArgumentsRead(Check):
    """The program may change sys.argv before the import."""

    changed_by = ("argv",)

    def __init__(self, argv: list[str], count: int | None) -> None:
        self._seen, self._count = argv[:count], count

    def objection(self) -> str:
        return "" if sys.argv[: self._count] == self._seen else "sys.argv is not what it found"


class GlobalRead(Check):
    def __init__(self, name: str) -> None:
        self._name, self._seen = name, self._value(name)

    @staticmethod
    def _value(name: str) -> object:
        return namespace_of(sys.modules.get("__main__")).get(name, ABSENT)

    def objection(self) -> str:
        value = self._value(self._name)
        is_same = value is self._seen or (type(value) is str and value == self._seen)
        return "" if is_same else f"it reads {self._name} of the program's main module"


class MainModule(Tracker):
    def __init__(self, record: Callable[[Effect], None], guards: Guards, order: Build) -> None:
        super().__init__(record)
        self._guards = guards
        self._argv = sys.argv
        self.replay(order.arguments)
        self._has_changed_arguments = False
        del sys.argv
        vars(sys)["__getattr__"] = self._missing_from_sys
        self._main = sys.modules["__main__"]
        if order.script:
            self._main.__file__ = order.script

        def look_up(module: Any, name: str) -> Any:
            self._on_global(name)
            return type(sys).__getattribute__(module, name)

        self._main.__class__ = type("module", (type(sys),), {"__getattribute__": look_up, "__slots__": ()})

    def replay(self, event: Event) -> None:
        if isinstance(event, SetArguments):
            self._argv[:], self._withheld = event.argv, event.withheld_at or []
            self._has_changed_arguments = True

    def _on_global(self, name: str) -> None:
        frame: Any = calling_frame()
        asker = str(frame.f_globals.get("__name__")) if frame else "importlib"
        is_searching = asker.startswith(SEARCHERS) or not {"items", "values"}.isdisjoint(frame.f_code.co_names)
        # Python itself reads this one for `import __main__`.
        is_searching = is_searching or (
            name == "__spec__" and name not in (*frame.f_code.co_names, *frame.f_code.co_consts)
        )
        if name not in ALWAYS_THE_SAME and not is_searching:
            self.record(GlobalRead(name))

    def _missing_from_sys(self, name: str) -> list[str]:
        if name != "argv":
            raise AttributeError(f"module 'sys' has no attribute '{name}'")
        frame: Any = calling_frame()
        line, module = (source_line(frame), frame.f_globals.get("__name__", "")) if frame else ("", "")
        if 'hasattr(sys, "argv")' in line.replace("'", '"') and line.count("argv") == 1:
            return self._argv
        is_script_only = line.count("argv") == line.count("argv[0]") > 0
        if not is_script_only and self._withheld:
            self._guards.note_secret(Question.arguments, "", module)
            self._argv += [to_text(native.read_secret(at)) for at in self._withheld]
            self._withheld = []
        if not self._has_changed_arguments:
            self._guards.add(Question.script if is_script_only else Question.arguments, "", module)
        self.record(ArgumentsRead(self._argv, 1 if is_script_only else None))
        return self._argv

    def finish(self) -> None:
        del vars(sys)["__getattr__"]
        sys.argv = self._argv
        self._main.__class__ = type(sys)
        vars(self._main).pop("__file__", None)
