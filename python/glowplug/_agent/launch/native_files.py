"""The files that an extension module opens as it is loaded, such as onnxruntime's database of telemetry.

They belong to its globals or to its library's static objects, so closing them does not take Python's whole shutdown.
"""

from __future__ import annotations

import sys
from _thread import get_ident
from typing import Any

from glowplug._agent import native
from glowplug._agent.hooks import Hook
from glowplug._agent.system import bootstrap, loaders, namespace_of, open_descriptors, to_bytes


class NativeFiles:
    def __init__(self) -> None:
        # By path: the module that opened it.
        self.openers: dict[str, str] = {}
        # The modules that the main thread is loading, with "" for each that does not count.
        self._loading = [""]
        self._open: set[str] = set()
        self._thread = get_ident()
        Hook(bootstrap, "_load_unlocked", self._before_load, self._after_load)

    def _switch_to(self, loading: list[str]) -> None:
        previous, self._loading = self._loading[-1], loading
        if previous or loading[-1]:
            before, self._open = self._open, set(open_descriptors().values())
            self.openers.update(dict.fromkeys(self._open - before if previous else (), previous))

    def _before_load(self, spec: Any) -> None:
        if get_ident() == self._thread:
            has_exit_handlers = type(spec.loader) is loaders.ExtensionFileLoader and not native.is_quiet(
                to_bytes(spec.loader.path)
            )
            self._switch_to([*self._loading, spec.name if has_exit_handlers else ""])

    def _after_load(self, _arguments: object, _module: object) -> None:
        if get_ident() == self._thread:
            self._switch_to(self._loading[:-1])

    def globals_of_openers(self) -> list[dict[str, Any]]:
        return [namespace_of(sys.modules.get(name)) for name in set(self.openers.values())]
