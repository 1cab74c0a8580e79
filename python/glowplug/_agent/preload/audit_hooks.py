"""An audit hook can never be removed, so one that an import adds waits for the program to make that import."""

from __future__ import annotations

import sys
from typing import Any

from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Call
from glowplug._agent.preload.tracker import Tracker


class AuditHooks(Tracker):
    def loaded(self, name: str, module: Any) -> None:
        if name == "sys":
            self.hooks.append(Hook(sys, "addaudithook", self._hold_back))

    def _hold_back(self, hook: object) -> tuple[None]:
        self.record(Call(self.hooks[0].original, hook))
        return (None,)
