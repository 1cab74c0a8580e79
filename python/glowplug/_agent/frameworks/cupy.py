"""CuPy: a spare stops at the CUDA context, since CuPy has no record of its calls that could be rehearsed."""

from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.roles import GpuUser


class Cupy(GpuUser):
    def has_used_gpu(self, module: Any) -> bool | None:
        """A spare leaves no context current, and CuPy's first call makes one so, on its own thread."""
        return True if module.cuda.driver.ctxGetCurrent() else None
