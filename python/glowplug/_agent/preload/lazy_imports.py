"""Python 3.15 keeps a list of the submodules that `lazy import` has promised, and loads each when it is asked for."""

from __future__ import annotations

import builtins
import sys
from typing import Any, Callable

from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Call, Effect
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.system import namespace_of, package_of


def callers_instruction(*_arguments: object) -> int:
    frame = sys._getframe(1)
    return frame.f_code.co_code[frame.f_lasti]


def import_instruction() -> int:
    scope: dict[str, Any] = {"__builtins__": {"__import__": callers_instruction}}
    exec("import instruction", scope)
    return int(scope["instruction"])


class LazyImports(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        self.before_import = None
        if hasattr(builtins, "__lazy_import__"):
            self.before_import = self._take_only_the_package
            self._import_instruction = import_instruction()
            self.hooks.append(Hook(builtins, "__lazy_import__", after=self._after_promise))

    def _after_promise(self, arguments: tuple[Any, ...], result: object) -> None:
        """A promise is struck off once the submodule has loaded, but a run may still have that hidden."""
        if type(result).__name__ != "lazy_import" or len(arguments) < 5:
            return
        name, namespace, _, members, level = arguments[:5]
        if "." in name or members:
            source = f"lazy from {'.' * level}{name} import {', '.join(members)}" if members else f"lazy import {name}"
            scope = {"__name__": namespace.get("__name__"), "__package__": namespace.get("__package__")}
            self.record(Call(exec, compile(source, "<glowplug>", "exec", dont_inherit=True), scope))

    def _take_only_the_package(self, *arguments: Any, **_options: object) -> tuple[None, tuple[Any, ...]] | None:
        """At the first use of `lazy import a.b` Python imports only `a`, but not once `__import__` is hooked."""
        if len(arguments) < 5:
            return None
        name, namespace, scope, members, level = arguments[:5]
        frame = sys._getframe(1)
        is_a_statement = frame.f_code.co_code[frame.f_lasti] == self._import_instruction
        if is_a_statement or members is not None or level or scope is not namespace or "." not in name:
            return None
        package = package_of(name)
        may_be_a_package = package not in sys.modules or "__path__" in namespace_of(sys.modules[package])
        return (None, (package, *arguments[1:])) if may_be_a_package and name not in sys.modules else None
