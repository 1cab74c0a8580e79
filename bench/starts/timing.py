"""Times one whole process."""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

WORKLOADS = Path(__file__).resolve().parents[1] / "workloads"


class Failure(Exception):
    """A command failed or took too long."""


@contextmanager
def killed_after(seconds: float, process: subprocess.Popen[str]) -> Iterator[None]:
    """subprocess's own timeout waits by polling, which would add milliseconds to each figure."""
    timer = threading.Timer(seconds, process.kill)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def timed(
    command: list[str], environment: dict[str, str], folder: Path | None = None, limit: float = 600
) -> tuple[float, str]:
    """The seconds from start to exit, and both outputs."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment, cwd=folder, text=True, **pipes) as process:  # noqa: SIM117
        with killed_after(limit, process):
            output, errors = process.communicate()
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        raise Failure(f"{' '.join(command)} exited with {process.returncode} after {seconds:.1f} s: {errors[-1500:]}")
    return seconds, output + errors


def gpu_name() -> str:
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return ""
    return subprocess.getoutput("nvidia-smi --query-gpu=name,driver_version --format=csv,noheader").splitlines()[0]
