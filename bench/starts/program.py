"""One program, with a folder and a glowplug state of its own, and each way to measure it."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from starts.outputs import agrees
from starts.public import PUBLIC, TIMES
from starts.timing import WORKLOADS, Failure, killed_after, timed

LIVE = str(Path(__file__).with_name("live.py"))
# It outlasts a benchmark, so that only the first on a machine compiles.
BYTECODE = WORKLOADS.parents[1] / "build/bench-bytecode"
# Their time goes on other processes, or on nothing but the import.
NOT_LIVE = ("import_torch", "sweep", "workers")
STAY = "\nimport os, sys\nprint('pid', os.getpid(), flush=True)\nsys.stdin.read()\n"


def script_of(name: str) -> Path | None:
    return next(WORKLOADS.rglob(f"{name}.py"), None)


def line_from(process: subprocess.Popen[str], word: str, limit: float) -> list[str]:
    """The other words of the next line that starts with `word`."""
    assert process.stdout
    skipped = ""
    with killed_after(limit, process):
        for line in process.stdout:
            if line.split()[:1] == [word]:
                return line.split()[1:]
            skipped += line
    raise Failure(f"{process.args!r} ended early: {skipped[-1500:]}")


def proportional_mib(pid: str) -> float:
    lines = Path(f"/proc/{pid}/smaps").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


class Program:
    def __init__(self, name: str, glowplug: str, scratch: Path, limit: float, checkouts: Path) -> None:
        self.name, self.glowplug, self.limit = name, glowplug, limit
        self.folder, self.state = scratch / name, scratch / f"{name}.state"
        self.folder.mkdir()
        self.script, self.modules = self.folder / f"{name}.py", scratch / f"{name}.modules"
        self.command = [sys.executable, "-c", "import torch"]
        if public := PUBLIC.get(name):
            self.script = public.copy(checkouts, self.folder)
            self.command[1:] = [str(self.script), *public.arguments.split()]
        elif source := script_of(name):
            self.command[1:] = [shutil.copyfile(source, str(self.script))]
        self.environment = {**os.environ, "GLOWPLUG_HOME": str(self.state), "GLOWPLUG_SPARES": "always"}
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        if not os.access(sysconfig.get_path("purelib"), os.W_OK):  # the baseline must have bytecode
            self.environment["PYTHONPYCACHEPREFIX"] = str(BYTECODE)
        self.seconds: dict[str, list[float]] = {}
        self.mib: dict[str, float] = {}
        self.why: dict[str, Any] = {}
        self.failures: list[str] = []
        self._bare_outputs: list[str] = []
        self._outputs: list[tuple[str, str]] = []
        self._live: subprocess.Popen[str] | None = None

    def results(self) -> dict[str, Any]:
        different = [
            f"{column} printed {output!r}, not {self._bare_outputs[-1]!r}"
            for column, output in dict.fromkeys(list(self._outputs))
            if not agrees(output, self._bare_outputs)
        ]
        # Copies, since another thread may be measuring.
        figures = {"seconds": dict(self.seconds), "mib": dict(self.mib), "why": dict(self.why)}
        return {**figures, "problems": self.failures + different}

    def _run(self, command: list[str], level: str = "rehearsed") -> tuple[float, str]:
        seconds, output = timed(command, {**self.environment, "GLOWPLUG_LEVEL": level}, self.folder, self.limit)
        return seconds, TIMES.sub(r"\1", output) if self.name in PUBLIC else output

    def _start(self, command: list[str]) -> subprocess.Popen[str]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        environment = {**self.environment, "GLOWPLUG_LEVEL": "fork"}
        return subprocess.Popen(command, env=environment, cwd=self.folder, text=True, **pipes)

    def _note(self, column: str, seconds: float) -> None:
        self.seconds.setdefault(column, []).append(seconds)

    def _bare(self) -> float:
        seconds, output = self._run(self.command)
        self._bare_outputs.append(output)
        return seconds

    def _through(self, column: str, level: str = "rehearsed") -> float:
        seconds, output = self._run([self.glowplug, *self.command], level)
        self._outputs.append((column, output))
        return seconds

    def _wait(self) -> tuple[float, Any]:
        seconds, output = self._run([self.glowplug, "status", "--wait", "--json"])
        return seconds, json.loads(output)

    def _ask_why(self, column: str, level: str) -> None:
        try:
            self.why[column] = json.loads(self._run([self.glowplug, "why", "--json", "--", *self.command], level)[1])
        except (Failure, ValueError) as failure:
            self.why[column] = {"error": str(failure).strip().splitlines()[-1]}

    def stop(self) -> None:
        if self._live:
            self._live.kill()
            self._live.wait()
        self._run([self.glowplug, "stop"])

    def warm_caches(self) -> None:
        """Bytecode, the disk and the compilers' caches. Its output is the first bare one."""
        listing = [sys.executable, LIVE, "list", str(self.modules), *self.command[1:]]
        self._bare_outputs.append(self._run(self.command if self.name in NOT_LIVE else listing)[1])

    def measure_bare(self, runs: int) -> None:
        for _ in range(runs):
            self._note("bare", self._bare())

    def measure_first_run(self, runs: int) -> None:
        """Bare and observed runs alternate, so that drift and a crowd affect both alike."""
        for _ in range(runs):
            shutil.rmtree(self.state, ignore_errors=True)
            self._note("paired bare", self._bare())
            self._note("observed", self._through("observed"))
            seconds, status = self._wait()
            self._note("preparation", seconds)
            self.mib["snapshots"] = sum(each["size_mib"] for each in status.get("snapshots", ()))
            self.stop()

    def measure_snapshot(self, runs: int) -> None:
        for _ in range(runs):
            self._note("snapshot", self._through("snapshot", "fork"))
            self._wait()
            self.stop()
        self._ask_why("snapshot", "fork")

    def measure_spare(self, runs: int) -> None:
        self._through("the run before a spare")
        for _ in range(runs):
            self.mib["spare on the GPU"] = sum(each["gpu_memory_mib"] for each in self._wait()[1]["spares"])
            self._note("spare", self._through("spare"))
        self._ask_why("spare", "rehearsed")
        self.stop()

    def start_live(self, runs: int) -> None:
        if self.name not in NOT_LIVE:
            self._live = self._start([sys.executable, LIVE, "time", str(self.modules), str(runs), *self.command[1:]])
            line_from(self._live, "ready", self.limit)

    def measure_live(self) -> None:
        if self._live:
            print(file=self._live.stdin, flush=True)
            first, *later = map(float, line_from(self._live, "seconds:", self.limit))
            self.seconds.update(imported=[first], repeat=later)
            self._live.wait()

    def measure_eight_processes(self) -> None:
        """Their share of main memory together, as they wait at the program's end."""
        staying = self.folder / "staying.py"
        staying.write_text(self.script.read_text() + STAY)
        command = [sys.executable, str(staying)]
        self._run([self.glowplug, *command], "fork")
        self._wait()
        self.stop()
        for name, prefix in (("eight bare", []), ("eight resumed", [self.glowplug])):
            with ExitStack() as stack:
                processes = [stack.enter_context(self._start([*prefix, *command])) for _ in range(8)]
                pids = [line_from(process, "pid", self.limit)[0] for process in processes]
                self.mib[name] = sum(map(proportional_mib, pids))
        self.stop()

    def measure_reruns(self, runs: int) -> None:
        """With no pause; and after edits, each to a batch size that no earlier run had."""
        self._through("the run before the reruns")
        self._wait()
        self._note("back to back", statistics.mean(self._through("back to back") for _ in range(20)))
        original = self.script.read_text()
        for size in range(9, 9 + runs):
            self._wait()
            self.script.write_text(original.replace("(8,", f"({size},"))
            seconds, output = self._run([self.glowplug, *self.command])
            self._note("after an edit", seconds)
        if output != self._run(self.command)[1] or output in self._bare_outputs:
            self.failures.append(f"printed {output!r} after an edit")
        self.script.write_text(original)
        self.stop()
