"""Warnings given during an import are held back, and given again under the filters that the program has then."""

from __future__ import annotations

import sys
from _warnings import warn_explicit
from types import FrameType
from typing import Any

from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Effect
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.system import calling_frame


class Warn(Effect):
    def __init__(self, warning: Any) -> None:
        self._warning = warning
        frame: FrameType | None = sys._getframe(2)
        while frame and frame.f_code.co_filename != warning.filename:
            frame = frame.f_back
        self._globals = frame.f_globals if frame else {"__name__": warning.filename}

    def redo(self) -> None:
        warning, namespace = self._warning, self._globals
        filename, line = warning.filename, warning.lineno
        importer = calling_frame()
        if filename.startswith("<glowplug") and importer:  # it blames whoever imports it
            filename, line, namespace = importer.f_code.co_filename, importer.f_lineno, importer.f_globals
        registry = namespace.setdefault("__warningregistry__", {})
        warn_explicit(warning.message, warning.category, filename, line, namespace.get("__name__", ""), registry)


class ImportWarnings(Tracker):
    def loaded(self, name: str, module: Any) -> None:
        if name == "warnings":
            self._warnings = module
            self.hooks.append(Hook(module, "_showwarnmsg_impl", self._hold_back))

    def _hold_back(self, warning: object) -> tuple[None] | None:
        # Where warnings know of contexts, catch_warnings() records from inside the function that we stand before.
        if getattr(self._warnings, "_use_context", False) and self._warnings._get_context().log is not None:
            return None
        self.record(Warn(warning))
        return (None,)
