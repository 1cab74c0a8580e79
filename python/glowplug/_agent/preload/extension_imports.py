"""Hears of the imports that an extension makes as it loads, and that sys.modules answers.

They pass every hook. But the interpreter asks each module that it finds there whether it is still being loaded.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.system import bootstrap

QUESTION = "_initializing"
CALLS_EXTENSIONS = bootstrap._call_with_frames_removed.__code__


class ExtensionImports:
    def __init__(self, on_import: Callable[[str], None]) -> None:
        self._on_import = on_import
        setattr(bootstrap.ModuleSpec, QUESTION, self)

    def __get__(self, spec: Any, _kind: type | None = None) -> object:
        attributes = vars(spec) if spec is not None else {}
        if attributes and sys._getframe(1).f_code is CALLS_EXTENSIONS:
            self._on_import(spec.name)
        if QUESTION not in attributes:
            raise AttributeError(QUESTION)
        return attributes[QUESTION]

    def __set__(self, spec: Any, value: object) -> None:
        vars(spec)[QUESTION] = value

    def remove(self) -> None:
        delattr(bootstrap.ModuleSpec, QUESTION)
