"""Starts the GPU while a program does other things. The `glowplug` command needs nothing from this package.

import glowplug
gpu = glowplug.start()
...
gpu.wait()
"""

from __future__ import annotations

# Importing this package must cost next to nothing, and `typing` alone takes several milliseconds.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from glowplug.startup import Startup

__all__ = ["StartError", "cmake_prefix", "start"]


class StartError(RuntimeError):
    """The GPU could not be started as asked. `code` is the driver's error number, if the driver gave one."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


def start(device: object = 0, rehearse: Callable[[], object] | None = None) -> Startup:
    """Starts `device` (0, "cuda:1" or a torch.device) on another thread, and returns at once.

    Once the program has imported torch, that thread also starts torch's CUDA runtime and then calls `rehearse`.
    """
    from glowplug.startup import Startup

    return Startup(device, rehearse)


def cmake_prefix() -> str:
    """The folder for CMAKE_PREFIX_PATH, under which lie include/glowplug.h and its CMake package."""
    return __path__[0]
