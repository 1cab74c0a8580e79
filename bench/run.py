"""Times whole processes, start to exit: bare Python beside each level of `glowplug run`.

    python bench/run.py [--glowplug PATH] [--runs N] [--together] [--json FILE] [WORKLOAD...]

Run it with the Python that has torch. It exits with 1 if an output differs from bare Python's, or if a run did not
reach the level that it was meant to measure.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Iterator

WORKLOADS = Path(__file__).resolve().parent / "workloads"
# The targets on a GPU, in times faster than bare.
SPEED_UP_TARGETS = {"first_call": 100, "train_step": 100, "generate": 75, "classify": 20, "jax_step": 5, "cupy_heat": 5}
MAIN_WORKLOADS = ("first_call", "train_step", "generate", "classify")
NOT_REHEARSED = ("jax_step", "cupy_heat")
# A workload whose bare and observed runs take less than this gets more pairs of them.
SECONDS_FOR_A_PAIR = 18
# The program, executed again and again inside one process. Nothing can start it faster than that.
LIMIT = """
import contextlib, io, json, runpy, sys, time
seconds = []
for _ in range(6):
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(sys.argv[1], run_name="__main__")
    seconds.append(time.perf_counter() - start)
print("seconds:", json.dumps(seconds[1:]))
"""


def timed(command: list[str], environment: dict[str, str]) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return seconds, done.stdout + done.stderr


class Workload:
    """One program, with a glowplug state of its own."""

    def __init__(self, name: str, glowplug: str, scratch: Path, has_gpu: bool) -> None:
        self.name, self.glowplug, self.has_gpu = name, glowplug, has_gpu
        self.levels = ["fork", "context", "rehearsed"][: 1 if not has_gpu else 2 if name in NOT_REHEARSED else 3]
        self.script = Path(shutil.copy(WORKLOADS / f"{name}.py", scratch))
        self.command = [sys.executable, str(self.script)]
        self.report = scratch / f"{name}.json"
        self.environment = {**os.environ, "GLOWPLUG_HOME": str(scratch / name), "GLOWPLUG_SPARES": "always"}
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        if not os.access(sysconfig.get_path("purelib"), os.W_OK):  # the baseline must have bytecode
            self.environment["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
        self.expected = ""
        self.seconds: dict[str, list[float]] = {}
        self.cost: dict[str, Any] = {}
        self.problems: list[str] = []

    def bare(self) -> float:
        seconds, self.expected = timed(self.command, self.environment)
        return seconds

    def control(self, *arguments: str) -> str:
        return timed([self.glowplug, *arguments], self.environment)[1]

    def wait(self) -> Any:
        return json.loads(self.control("status", "--wait", "--json"))

    def through(self, *options: str, level: str | None = None) -> float:
        command = [self.glowplug, "run", "--report", str(self.report), *options, *self.command]
        seconds, output = timed(command, self.environment)
        report = json.loads(self.report.read_text())
        if output != self.expected:
            self.problems.append(f"{self.name} at {report['level']} printed {output!r}, not {self.expected!r}")
        if level and report["level"] != level:
            self.problems.append(f"{self.name} ran at {report['level']}, not {level}: {report['reason']}")
        return seconds

    def measure_first_run(self) -> None:
        """Bare and observed runs alternate, so that drift affects both alike."""
        self.control("stop")
        shutil.rmtree(self.environment["GLOWPLUG_HOME"], ignore_errors=True)
        self.seconds.setdefault("bare", []).append(self.bare())
        self.seconds.setdefault("observed", []).append(self.through(level="plain"))

    def measure_level(self, level: str, runs: int) -> None:
        for _ in range(runs):
            status = self.wait()
            self.seconds.setdefault(level, []).append(self.through("--level", level, level=level))
        self.cost[level] = {kind: status[kind][0] for kind in ("templates", "spares") if status[kind]}

    def measure_edits(self, runs: int) -> None:
        """Each run has a batch size that no earlier one had. Its output is checked afterwards, for the last."""
        original = self.script.read_text()
        for size in range(9, 9 + runs):
            self.wait()
            self.script.write_text(original.replace("(8,", f"({size},"))
            seconds, output = timed([self.glowplug, *self.command], self.environment)
            self.seconds.setdefault("after an edit", []).append(seconds)
        if output != timed(self.command, self.environment)[1] or output == self.expected:
            self.problems.append(f"{self.name} printed {output!r} after an edit")
        self.script.write_text(original)
        self.through()

    def measure_back_to_back(self) -> None:
        self.wait()
        self.seconds["twenty back to back"] = [statistics.mean(self.through() for _ in range(20))]


def measure_true(glowplug: str) -> tuple[float, float]:
    true = shutil.which("true") or "true"
    pairs = [(timed([true], {})[0], timed([glowplug, "run", true], {})[0]) for _ in range(200)]
    return statistics.median(bare for bare, _ in pairs), statistics.median(ours for _, ours in pairs)


def gpu_name() -> str:
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return ""
    return subprocess.getoutput("nvidia-smi --query-gpu=name,driver_version --format=csv,noheader").splitlines()[0]


def targets_of(workload: Workload) -> list[tuple[str, str, bool]]:
    median = {key: statistics.median(values) for key, values in workload.seconds.items()}
    slowdown = median["observed"] / median["bare"] - 1
    targets = [("observed first run at most 10% slower", f"{slowdown:+.1%}", slowdown <= 0.1)]
    wanted = {workload.levels[-1]: SPEED_UP_TARGETS.get(workload.name), "after an edit": 15, "twenty back to back": 5}
    if not workload.has_gpu:
        wanted = {"fork": 20} if workload.name == "train_step" else {}
    for key, times in wanted.items():
        if times and key in median:
            ratio = median["bare"] / median[key]
            targets.append((f"{key} {times} times faster", f"{ratio:.1f} times", ratio >= times))
    if workload.has_gpu and workload.name in MAIN_WORKLOADS:
        allowed = 0.030 + 1.2 * median["limit"]
        name = f"within 30 ms plus 20% of the limit ({allowed * 1000:.0f} ms)"
        targets.append((name, f"{median['rehearsed'] * 1000:.0f} ms", median["rehearsed"] <= allowed))
    return sorted(targets)


def print_results(workload: Workload) -> None:
    bare = statistics.median(workload.seconds["bare"])
    print(f"\n{workload.name}: median (least to most) in ms, runs, and times faster than bare")
    for key, values in workload.seconds.items():
        median, least, most = (1000 * pick(values) for pick in (statistics.median, min, max))
        print(f"  {key:<20}{median:9.1f} ({least:.1f} to {most:.1f})  n={len(values)}  {1000 * bare / median:.1f}")
    for kind, held in workload.cost[workload.levels[-1]].items():
        print(
            f"  {kind[:-1]}: {held['cpu_s']:.1f} s of CPU, {held['memory_mib']} MiB, GPU {held['gpu_memory_mib']} MiB"
        )
    for name, measured, is_met in targets_of(workload):
        print(f"  {'met   ' if is_met else 'MISSED'} {name}: {measured}", flush=True)


def measure_unprepared(workload: Workload, runs: int) -> None:
    limit = timed([sys.executable, "-c", LIMIT, str(workload.script)], workload.environment)[1]
    workload.seconds["limit"] = json.loads(limit.partition("seconds: ")[2].splitlines()[0])
    start = time.perf_counter()
    while len(workload.seconds.get("bare", ())) < runs or time.perf_counter() - start < runs * SECONDS_FOR_A_PAIR:
        workload.measure_first_run()
    workload.wait()


def measure_prepared(workload: Workload, options: argparse.Namespace) -> None:
    workload.measure_level(workload.levels[-1], options.runs)
    if workload.name == "train_step" and workload.has_gpu:
        workload.measure_edits(options.slow_runs)
        workload.measure_back_to_back()
    for level in workload.levels[-2::-1]:
        workload.through("--level", level)  # what is prepared next follows this run's ceiling
        workload.measure_level(level, options.slow_runs)
    workload.control("stop")


def measure(workloads: list[Workload], options: argparse.Namespace) -> Iterator[Workload]:
    """Yields each workload when it is done. The limit's run comes first, to write the bytecode and warm the disk."""
    try:
        with ThreadPoolExecutor(len(workloads) if options.together else 1) as pool:
            list(pool.map(lambda workload: measure_unprepared(workload, options.slow_runs), workloads))
        for workload in workloads:
            measure_prepared(workload, options)
            yield workload
    finally:
        for workload in workloads:
            workload.control("stop")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=MAIN_WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--glowplug", default=shutil.which("glowplug") or "build/release/glowplug")
    parser.add_argument("--runs", type=int, default=9, help="of the highest level")
    parser.add_argument("--slow-runs", type=int, default=3, help="of everything else")
    parser.add_argument("--together", action="store_true", help="make the workloads' unprepared runs at the same time")
    parser.add_argument("--json", type=Path, help="also write every measurement here")
    options = parser.parse_args()
    glowplug, gpu = str(Path(options.glowplug).resolve()), gpu_name()
    print(f"{gpu or 'no GPU'}; {len(os.sched_getaffinity(0))} cores; Python {sys.version.split()[0]}")

    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        workloads = [Workload(name, glowplug, Path(scratch), bool(gpu)) for name in options.workloads]
        for workload in measure(workloads, options):
            print_results(workload)
            results[workload.name] = {"seconds": workload.seconds, "cost": workload.cost}
            if options.json:
                options.json.write_text(json.dumps({"gpu": gpu, "workloads": results}, indent=1))
    bare, ours = measure_true(glowplug)
    verdict = "met" if ours - bare <= 0.003 else "MISSED"
    print(f"\n{verdict}: `glowplug run true` at most 3 ms over `true`: {(ours - bare) * 1000:.2f} ms")
    problems = [problem for workload in workloads for problem in workload.problems]
    print("\n".join(problems) or "Every output was identical to bare Python's.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
