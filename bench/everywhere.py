"""Times the ways in other than `glowplug python`, each beside its bare twin. Run it with the Python that has torch.

bench/run.py has `sweep` and `workers`. Here are launchers, `enable`, pytest's workers, and what they cost a command
that gains nothing, and what a long sweep leaves behind. Bare and prepared runs take turns, and `enable` is used on an
environment that is made here. With a GPU it times the launchers and `enable` alone, with a spare and without.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import statistics
import sys
import sysconfig
import tempfile
from pathlib import Path

from starts.targets import verdict
from starts.timing import WORKLOADS, gpu_name, timed

TESTS = """
import pytest, torch

@pytest.mark.parametrize("size", [2, 4, 8, 16])
def test_gradient(size):
    points = torch.ones(size, requires_grad=True)
    points.square().sum().backward()
    assert points.grad.tolist() == [2] * size
"""
SWEEP = """
import subprocess, sys
if sys.argv[1].isdigit():
    for trial in range(int(sys.argv[1])):
        subprocess.run([sys.executable, __file__, f"--name=trial-{trial}-of-{sys.argv[1]}"], check=True)
else:
    import numpy
"""
COMMANDS_IN_A_RECIPE = 200
MAKE = ("make", "-s")


class Desk:
    def __init__(self, glowplug: str, folder: Path) -> None:
        self.glowplug, self.folder = glowplug, folder
        self.environment = {**os.environ, "GLOWPLUG_HOME": str(folder / "state")}
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self.plain, self.enabled = (str(folder / name / "bin/python") for name in (".venv", "enabled"))
        for name in ".venv", "enabled":
            self.run([sys.executable, "-m", "venv", "--without-pip", name])
            # --system-site-packages would miss torch where this Python is itself in a virtual environment.
            site = next(folder.glob(f"{name}/lib/python*/site-packages"))
            (site / "outer.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
        self.run([glowplug, "enable", "--python", self.enabled])
        shutil.copy(WORKLOADS / "train_step.py", folder)
        (folder / "test_few.py").write_text(TESTS)
        (folder / "sweep.py").write_text(SWEEP)
        idle = f"\t{shutil.which('true')}\n" * COMMANDS_IN_A_RECIPE
        (folder / "Makefile").write_text(f"train:\n\t{self.plain} train_step.py\nidle:\n{idle}")

    def run(self, command: list[str]) -> tuple[float, str]:
        return timed(command, self.environment, self.folder)

    def compare(self, bare: list[str], ours: list[str], runs: int) -> tuple[float, float]:
        """The median seconds of each."""
        self.run(ours)
        seconds = []
        for _ in range(runs):
            self.run([self.glowplug, "status", "--wait"])
            pair = [self.run(ours), self.run(bare)]
            if len({re.sub(r" in [\d.]+s", "", output) for _, output in pair}) > 1:
                raise SystemExit(f"{ours} printed {pair[0][1]!r}, not {pair[1][1]!r}")
            seconds.append([each for each, _ in pair])
        return statistics.median(each[1] for each in seconds), statistics.median(each[0] for each in seconds)

    def show_gain(self, name: str, bare: list[str], target: int, runs: int, ours: list[str] | None = None) -> None:
        before, after = self.compare(bare, ours or [self.glowplug, *bare], runs)
        gain = before / after
        print(f"{name:<14}{1000 * before:8.0f} ms {1000 * after:8.0f} ms {gain:6.1f} times  ", end="")
        print(f"{verdict(gain >= target)} {target}", flush=True)

    def show_cost(self, name: str, bare: list[str], ours: list[str], most_ms: float, commands: int = 1) -> None:
        before, after = self.compare(bare, ours, 10 if commands > 1 else 100)
        extra_ms = 1000 * (after - before) / commands
        print(f"{name}: {extra_ms:+.2f} ms  {verdict(extra_ms <= most_ms)} at most {most_ms} ms", flush=True)

    def state_after_sweep(self, trials: int) -> tuple[int, int]:
        """The count and the bytes of glowplug's files."""
        self.run([self.glowplug, self.plain, "sweep.py", str(trials)])
        self.run([self.glowplug, "status", "--wait"])
        sizes = [path.stat().st_size for path in (self.folder / "state").rglob("*") if path.is_file()]
        return len(sizes), sum(sizes)

    def show_growth(self) -> None:
        self.state_after_sweep(100)  # which leaves a snapshot, for the next to leave its footprint
        before, after = self.state_after_sweep(100), self.state_after_sweep(1000)
        files, size = after[0] - before[0], after[1] - before[1]
        print(f"1,000 more trials: {files:+} files, {size:+} bytes  {verdict(files <= 0 and size < 1000)}", flush=True)


def measure_ways_in(desk: Desk, uv: str | None, runs: int, target: int) -> None:
    desk.show_gain("make", [*MAKE, "train"], target, runs)
    if uv:
        desk.show_gain("uv run", [uv, "run", "--no-project", "--offline", "train_step.py"], target, runs)
    desk.show_gain("enable", [desk.plain, "train_step.py"], target, runs, [desk.enabled, "train_step.py"])


def measure_on_a_gpu(desk: Desk, uv: str | None, runs: int) -> None:
    desk.environment["GLOWPLUG_SPARES"] = "always"
    for level, target in ("rehearsed", 30), ("fork", 5):
        print(f"at level {level}")
        desk.run([desk.glowplug, "stop"])
        desk.environment["GLOWPLUG_LEVEL"] = level
        measure_ways_in(desk, uv, runs, target)


def measure_on_a_cpu(desk: Desk, uv: str | None, runs: int) -> None:
    desk.show_cost("-c pass after enable", [desk.plain, "-c", "pass"], [desk.enabled, "-c", "pass"], 5)
    desk.show_cost("a command under make", [*MAKE, "idle"], [desk.glowplug, *MAKE, "idle"], 1, COMMANDS_IN_A_RECIPE)
    desk.show_gain("no launcher", [desk.plain, "train_step.py"], 50, runs)
    measure_ways_in(desk, uv, runs, 30)
    desk.show_gain("pytest -n 2", [desk.plain, "-m", "pytest", "-q", "-n", "2", "test_few.py"], 8, runs)
    desk.show_growth()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glowplug", default=shutil.which("glowplug") or "build/release/glowplug")
    parser.add_argument("--uv", default=shutil.which("uv"), help="without it, `uv run` is left out")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    measure = measure_on_a_gpu if gpu_name() else measure_on_a_cpu
    with tempfile.TemporaryDirectory() as scratch:
        desk = Desk(str(Path(options.glowplug).resolve()), Path(scratch))
        try:
            measure(desk, options.uv and str(Path(options.uv).resolve()), options.runs)
        finally:
            desk.run([desk.glowplug, "stop"])


if __name__ == "__main__":
    main()
