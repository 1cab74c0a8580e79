"""Executes a program inside this process, which no way of starting it can beat.

live.py list MODULES SCRIPT...         runs it, and lists in the file MODULES what it imported
live.py time MODULES RUNS SCRIPT...    imports those, makes a context, says "ready" and waits for a line; then prints
                                       the seconds of its first execution and of RUNS more
"""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import runpy
import sys
import time


def execute(script: str, *arguments: str) -> float:
    sys.argv, sys.path[0] = [script, *arguments], os.path.dirname(script)
    start = time.perf_counter()
    runpy.run_path(script, run_name="__main__")
    return time.perf_counter() - start


def list_modules(modules: str, *command: str) -> None:
    execute(*command)
    with open(modules, "w") as file:
        file.write("\n".join(name for name in list(sys.modules) if not name.startswith("__")))


def time_executions(modules: str, runs: str, *command: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), open(modules) as file:
        for name in file.read().split():
            with contextlib.suppress(Exception):  # a generated module, or an alias
                importlib.import_module(name)
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available():
        torch.cuda.synchronize()
    print("ready", flush=True)
    input()
    with contextlib.redirect_stdout(io.StringIO()):
        seconds = [execute(*command) for _ in range(1 + int(runs))]
    print("seconds:", *seconds, flush=True)
    os._exit(0)


if __name__ == "__main__":
    {"list": list_modules, "time": time_executions}[sys.argv[1]](*sys.argv[2:])
