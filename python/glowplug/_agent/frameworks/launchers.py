"""torchrun and `accelerate launch`: the Python workers that they start go through glowplug too."""

from __future__ import annotations

import sys
from posix import access
from typing import Any

from glowplug._agent.frameworks.adapter import Adapter
from glowplug._agent.hooks import Hook
from glowplug._agent.messages import Message
from glowplug._agent.system import calling_frame

X_OK = 1
# glowplug's argv[0] for a command that is known to be Python; then come the level, the report file and its path.
UNWRAPPED_TITLE = "glowplug: unwrapped"


class Launcher(Adapter):
    def __init__(self, folder: str) -> None:
        """Only processes that code in this package folder starts are taken; others may rely on their child's id."""
        self._folder = folder

    def observe(self, module: Any, settings: Message) -> None:
        self._glowplug, self._level = settings.text("glowplug"), settings.text("worker_level")
        self._hook = Hook(sys.modules["subprocess"].Popen, "_execute_child", self._start_through_glowplug)

    def _is_launchers_call(self) -> bool:
        frame = calling_frame()
        while frame and frame.f_globals.get("__name__") in ("subprocess", "psutil"):
            frame = frame.f_back
        return frame is not None and self._folder in frame.f_code.co_filename

    def _start_through_glowplug(self, process: Any, command: Any, executable: Any, *more: Any) -> tuple[None] | None:
        is_python = type(command) in (list, tuple) and executable is None and list(command[:1]) == [sys.executable]
        if not is_python or not self._is_launchers_call() or not access(self._glowplug, X_OK):
            return None
        wrapped = [UNWRAPPED_TITLE, self._level, "", sys.executable, *command]
        self._hook.original(process, wrapped, self._glowplug, *more)
        return (None,)
