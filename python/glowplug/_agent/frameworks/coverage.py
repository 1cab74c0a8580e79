"""coverage.py must see a module that it measures being imported, line by line."""

from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.roles import ImportWatcher


class Coverage(ImportWatcher):
    def first_watched(self, module: Any, files: list[str]) -> str:
        running = getattr(vars(module).get("Coverage"), "_instances", ())  # it may be half imported
        rules = [each._inorout for each in running if getattr(each, "_inorout", None)]
        return next((file for each in rules for file in files if each.should_trace(file, None).trace), "")
