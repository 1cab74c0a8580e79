"""Measures `glowplug trace`: what it adds, what it leaves unexplained, and how exactly it attributes a stall.

Run it with the Python whose start is to be traced, on an idle machine. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from support.slow_mount import can_mount, slow_mount  # noqa: E402
from support.tracing import build_stand_in, run_trace  # noqa: E402

WORKLOAD_NEEDS = {"first_call": "torch", "train_step": "torch", "classify": "timm", "generate": "transformers"}
STALL_S = 1.0


def verdict(label: str, figure: str, is_met: bool) -> bool:
    print(f"  {label:<14} {figure}{'' if is_met else '   MISSED'}", flush=True)
    return is_met


def wall_time(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def timed_in_turn(commands: list[list[str]], every_s: float | None) -> list[float]:
    """One after the other, or overlapping, with a start every `every_s`."""
    if every_s is None:
        return [wall_time(command) for command in commands]
    with ThreadPoolExecutor(len(commands)) as pool:
        runs = []
        for command in commands:
            runs.append(pool.submit(wall_time, command))
            time.sleep(every_s if len(runs) < len(commands) else 0)
    return [run.result() for run in runs]


def estimate(added: list[float]) -> tuple[float, float, float]:
    """Hodges and Lehmann's centre, which an odd slow run does not move, with Wilcoxon's 95% interval."""
    count = len(added)
    means = sorted((one + other) / 2 for one, other in itertools.combinations_with_replacement(added, 2))
    outside = max(0, int(len(means) / 2 - 1.96 * math.sqrt(count * (count + 1) * (2 * count + 1) / 24)) - 1)
    return statistics.median(means), means[outside], means[-1 - outside]


def overhead(
    glowplug: str, workloads: list[Path], pairs: int, every_s: float | None, earlier: Path | None
) -> list[bool]:
    print(f"Added wall time, report included, over {pairs} pairs, with its 95% interval (target: under 3%)")
    order = [is_traced for pair in range(pairs) for is_traced in ((False, True) if pair % 2 else (True, False))]
    met = []
    for workload in workloads:
        bare = [sys.executable, str(workload)]
        baseline = [str(earlier), "trace", *bare] if earlier else bare
        times = timed_in_turn([[glowplug, "trace", *bare] if is_traced else baseline for is_traced in order], every_s)
        traced, plain = ([each for each, kind in zip(times, order) if kind == wanted] for wanted in (True, False))
        added, low, high = estimate([one / other - 1 for one, other in zip(traced, plain)])
        figure = f"{added:+.1%} ({low:+.1%} to {high:+.1%}) of {statistics.median(plain):.2f} s"
        met.append(
            verdict(workload.stem, figure + ("; more pairs are needed" if low < 0.03 <= high else ""), added < 0.03)
        )
        for label, series in (("earlier" if earlier else "bare", plain), ("traced", traced)):
            print(f"    {label:<12}", *(f"{seconds:.2f}" for seconds in series))
    return met


def unexplained(glowplug: str, workloads: list[Path], folder: Path) -> list[bool]:
    print("Booked to the program, its own real work included (target: under 5%)")
    met = []
    for workload in workloads:
        report = run_trace(glowplug, folder, [sys.executable, workload], os.environ)
        share = report.seconds("program") / report.wall_s
        figure = f"{share:.1%} of {report.wall_s:.2f} s on {report.done.stdout.split()[0]}"
        met.append(verdict(workload.stem, figure, share < 0.05))
    return met


def plant_stalls(folder: Path) -> dict[str, tuple[str, dict[str, str]]]:
    """For each kind of phase, a program and the variables that make it stall there."""
    gpu = f"import ctypes; k = ctypes.CDLL('{build_stand_in(folder)}'); k.start(); k.launch(1); k.multiply()"
    seconds = "float(os.environ.get('{}', 0))"
    work = f"import os, time\nend = time.time() + {seconds}\nwhile time.time() < end: pass"
    (folder / "sitecustomize.py").write_text(work.format("SITE_S"))
    (folder / "slow_module.py").write_text(work.format("STALL_S"))
    (folder / "nvcc").write_text('#!/bin/sh\nsleep "${STALL_S:-0}"')
    (folder / "nvcc").chmod(0o755)
    finaliser = (
        "import os, time\nclass C:\n def __del__(_, f=time.sleep, s=float(os.getenv('STALL_S', 0))): f(s)\nc = C()"
    )
    plans = {
        "interpreter": ("pass", "SITE_S"),
        "import": ("import slow_module", "STALL_S"),
        "library": (gpu, "STAND_IN_LIBRARY_S"),
        "driver-init": (gpu, "STAND_IN_INIT_S"),
        "context": (gpu, "STAND_IN_CONTEXT_S"),
        "kernel-load": (gpu, "STAND_IN_LOAD_S"),
        "ptx-jit": (gpu, "STAND_IN_JIT_S"),
        "library-setup": (gpu, "STAND_IN_BLAS_S"),
        "gpu-wait": (gpu, "STAND_IN_SYNC_S"),
        "compiler": ("import subprocess; subprocess.run('./nvcc')", "STALL_S"),
        "wait": (f"import os, time; time.sleep({seconds.format('STALL_S')})", "STALL_S"),
        "program": (work.format("STALL_S"), "STALL_S"),
        "exit": (finaliser, "STALL_S"),
    }
    return {kind: (program, {variable: str(STALL_S)}) for kind, (program, variable) in plans.items()}


def attribution(glowplug: str, folder: Path) -> list[bool]:
    print("A planted stall, as the growth of its phase (target: within 10%)")
    base = {**os.environ, "PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1", "LD_LIBRARY_PATH": ""}
    base.pop("CUDA_CACHE_PATH", None)

    def judge(label: str, found: float, planted: float) -> bool:
        return verdict(
            label, f"{found:.3f} s of {planted:.3f} s ({found / planted - 1:+.1%})", abs(found / planted - 1) < 0.1
        )

    def traced(program: str, variables: dict[str, str]):  # type: ignore[no-untyped-def]
        return run_trace(glowplug, folder, [sys.executable, "-c", program], {**base, **variables})

    met = []
    for kind, (program, variables) in plant_stalls(folder).items():
        met.append(judge(kind, traced(program, variables).seconds(kind) - traced(program, {}).seconds(kind), STALL_S))

    # Compiling cannot be told how long to take, so the program times the whole import, which runs nothing.
    (folder / "large.py").write_text("if 0:\n" + "".join(f" def f{n}(x): return [x + {n}, x]\n" for n in range(40000)))
    report = traced("import time; t = time.perf_counter(); import large; print(time.perf_counter() - t)", {})
    met.append(judge("bytecode", report.seconds("bytecode", "large"), float(report.done.stdout)))

    if not can_mount():
        print("  disk           not measured: needs FUSE")
        return met
    (folder / "far").mkdir()
    for number in range(20):
        (folder / f"far/m{number}.py").write_text("")
    program = "; ".join(f"import m{number}" for number in range(20))
    for delay_ms in (2, 10):
        with slow_mount(folder / "far", folder / "mount", delay_ms) as mount:
            report = traced(program, {"PYTHONPATH": str(mount.path)})
        # The mount adds some time of its own, so the truth is what the run lost against a local one.
        local = traced(program, {"PYTHONPATH": str(folder / "far")})
        met.append(judge(f"disk, {delay_ms} ms", report.seconds("disk"), report.wall_s - local.wall_s))
    return met


def main() -> int:
    parts = ["unexplained", "overhead", "attribution"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glowplug", default=REPOSITORY / "build/release/glowplug", type=Path)
    parser.add_argument("--against", type=Path, help="an earlier glowplug, whose trace replaces the bare run")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--workloads", nargs="+", choices=list(WORKLOAD_NEEDS), default=list(WORKLOAD_NEEDS))
    parser.add_argument("--pairs", type=int, default=20, help="of a bare and a traced run; at least 6")
    parser.add_argument(
        "--every",
        type=float,
        metavar="SECONDS",
        help="overlap those runs, on a machine with cores to spare. Starts must be further apart than the time that "
        "one needs for the driver and its context, or they queue there",
    )
    options = parser.parse_args()
    glowplug = str(options.glowplug.resolve())
    workloads = []
    for name in options.workloads:
        if importlib.util.find_spec(WORKLOAD_NEEDS[name]):
            workloads.append(REPOSITORY / f"bench/workloads/{name}.py")
        else:
            print(f"{name} is not measured: needs {WORKLOAD_NEEDS[name]}")
    met = []
    with tempfile.TemporaryDirectory() as scratch:
        if "unexplained" in options.parts:
            met += unexplained(glowplug, workloads, Path(scratch))
        if "overhead" in options.parts:
            met += overhead(glowplug, workloads, max(options.pairs, 6), options.every, options.against)
        if "attribution" in options.parts:
            met += attribution(glowplug, Path(scratch))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
