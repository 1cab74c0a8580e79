"""Times whole processes, start to exit: bare Python beside `glowplug python`. Run it with the Python that has torch.

Each program is first run to warm its caches; then bare, observed and prepared, --jobs programs at a time. The chosen
columns follow, and each of their timed runs has the machine to itself:

    bare      the baseline; without it, the bare run that was paired with the observed one serves
    snapshot  with nothing of glowplug's running, and no spare
    spare     after `glowplug status --wait`
    live      inside one process that has its imports and a context: "imported" at first, and then "repeat"
    memory    of eight train_step processes together
    reruns    train_step after an edit and back to back, and `glowplug run true`

It exits with 1 if a program fails, or prints other digits than those on which its bare runs agree.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable

from starts.program import Program, script_of
from starts.public import PUBLIC
from starts.targets import ON_A_GPU, describe, medians_of, verdict
from starts.timing import Failure, gpu_name, timed

# The slowest first, so that those that run side by side end together.
PROGRAMS = ("compile_step", "sweep", "workers", "generate", "fine_tune", "research", "molecules", "classify")
PROGRAMS += ("train_step", "camera", "recurrent", "own_kernel", "first_call", "import_torch")
COLUMNS = ("bare", "snapshot", "spare", "live", "memory", "reruns")
NEED_A_GPU = ("own_kernel", "spare")


class Benchmark:
    def __init__(self, options: argparse.Namespace, gpu: str, scratch: Path) -> None:
        self.options, self.gpu = options, gpu
        self.programs = [
            Program(name, options.glowplug, scratch, options.limit, options.checkouts) for name in options.programs
        ]
        self.cores = len(os.sched_getaffinity(0))
        self._began, self._saving = time.monotonic(), threading.Lock()

    def results(self) -> dict[str, Any]:
        workloads = {program.name: program.results() for program in self.programs}
        return {"gpu": self.gpu, "cores": self.cores, "jobs": self.options.jobs, "workloads": workloads}

    def attempt(self, step: Callable[[Program], None], program: Program) -> None:
        """A failure costs only that step, unless the program cannot run at all."""
        if program.failures and "paired bare" not in program.seconds:
            return
        try:
            step(program)
        except Failure as failure:
            program.failures.append(str(failure))
            program.stop()
        if self.options.json:
            with self._saving:
                self.options.json.write_text(json.dumps(self.results(), indent=1))

    def for_each(self, title: str, at_once: int, step: Callable[[Program], None]) -> None:
        print(f"[{time.monotonic() - self._began:4.0f} s] {title}, {at_once} at a time", flush=True)
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(lambda program: self.attempt(step, program), self.programs))

    def steps_alone(self, name: str) -> list[Callable[[Program], None]]:
        options = self.options
        steps: dict[str, Callable[[Program], None]] = {
            "bare": lambda program: program.measure_bare(options.slow_runs),
            "snapshot": lambda program: program.measure_snapshot(options.runs),
            "spare": lambda program: program.measure_spare(options.runs),
        }
        if name == "train_step":
            steps.update(memory=Program.measure_eight_processes, reruns=lambda each: each.measure_reruns(options.runs))
        return [step for column, step in steps.items() if column in options.columns]

    def measure(self) -> None:
        options = self.options
        self.for_each("warming caches", self.cores, Program.warm_caches)
        self.for_each(
            "bare, observed and prepared", options.jobs, lambda each: each.measure_first_run(options.slow_runs)
        )
        if "live" in options.columns:
            self.for_each("importing", self.cores, lambda each: each.start_live(options.runs))
            self.for_each("executing live", 1, Program.measure_live)
        for program in self.programs:
            for step in self.steps_alone(program.name):
                self.attempt(step, program)
            text = describe(program.name, program.results(), bool(self.gpu))
            print(f"\n[{time.monotonic() - self._began:4.0f} s] {text}", flush=True)

    def stop(self) -> None:
        for program in self.programs:
            with contextlib.suppress(Failure):
                program.stop()


def print_cost_of_true(glowplug: str) -> None:
    true = shutil.which("true") or "true"
    pairs = [(timed([true], {})[0], timed([glowplug, "run", true], {})[0]) for _ in range(200)]
    extra = statistics.median(ours for _, ours in pairs) - statistics.median(bare for bare, _ in pairs)
    print(f"`glowplug run true` takes {extra * 1000:.2f} ms over `true`: {verdict(extra <= 0.003)} at most 3 ms")


def print_median_gains(workloads: dict[str, Any]) -> None:
    medians = [medians_of(workloads[name]) for name in ON_A_GPU["spare"] if name in workloads]
    for column in ("snapshot", "spare"):
        if gains := [each["bare"] / each[column] for each in medians if column in each and "bare" in each]:
            print(f"{column}: a median of {statistics.median(gains):.1f} times faster, over {len(gains)} programs")


def read_options(has_gpu: bool) -> argparse.Namespace:
    def default(names: tuple[str, ...]) -> list[str]:
        return [name for name in names if has_gpu or name not in NEED_A_GPU]

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=", ".join((*PROGRAMS, *PUBLIC)))
    parser.add_argument("--checkouts", type=Path, help="the folder with clones of nanoGPT and of PyTorch's examples")
    parser.add_argument("--glowplug", default=shutil.which("glowplug") or "build/release/glowplug")
    parser.add_argument("--columns", type=lambda text: text.split(","), default=default(COLUMNS), help="with commas")
    parser.add_argument("--runs", type=int, default=5, help="of each prepared or live kind")
    parser.add_argument("--slow-runs", type=int, default=1, help="of each bare or observed kind")
    parser.add_argument("--jobs", type=int, default=1, help="programs that are observed and prepared side by side")
    parser.add_argument("--limit", type=float, default=300, help="seconds after which any one command is killed")
    parser.add_argument("--json", type=Path, help="write every measurement here as it is made")
    options = parser.parse_args()
    options.programs = options.programs or [*(PUBLIC if options.checkouts and has_gpu else ()), *default(PROGRAMS)]
    if not options.checkouts and PUBLIC.keys() & options.programs:
        parser.error("other people's programs need --checkouts")
    unknown = [name for name in options.programs if name not in (*PROGRAMS, *PUBLIC) and not script_of(name)]
    if unknown := unknown + [column for column in options.columns if column not in COLUMNS]:
        parser.error(f"no such program or column: {', '.join(unknown)}")
    if min(options.runs, options.slow_runs, options.jobs) < 1:
        parser.error("--runs, --slow-runs and --jobs are at least 1")
    options.glowplug = str(Path(options.glowplug).resolve())
    return options


def main() -> int:
    gpu = gpu_name()
    options = read_options(bool(gpu))
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, gpu, Path(scratch))
        print(f"{gpu or 'no GPU'}; {benchmark.cores} cores; Python {sys.version.split()[0]}")
        try:
            benchmark.measure()
        finally:
            benchmark.stop()
    workloads = benchmark.results()["workloads"]
    print()
    print_median_gains(workloads)
    if options.jobs > 1 and "bare" not in options.columns:
        print(f"The baseline ran {options.jobs} programs at a time, which flatters the gains.")
    if "reruns" in options.columns:
        print_cost_of_true(options.glowplug)
    troubled = [name for name, results in workloads.items() if results["problems"]]
    print(f"Problems with: {', '.join(troubled)}" if troubled else "Every output agreed with bare Python's.")
    return 1 if troubled else 0


if __name__ == "__main__":
    sys.exit(main())
