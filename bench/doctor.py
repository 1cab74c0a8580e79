"""Time `glowplug doctor` against PyTorch's collect_env, and cuInit with and without `glowplug hold`.

Usage: python bench/doctor.py [--glowplug PATH] [--python EXE] [--runs N] [DOCTOR'S OPTIONS...]
Exits with 1 if doctor takes a second, or is not five times faster.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CUINIT = """
import ctypes, time
driver = ctypes.CDLL("libcuda.so.1")
began = time.perf_counter()
assert driver.cuInit(0) == 0
print(time.perf_counter() - began)
"""


def seconds(command: list[str], worst_status: int) -> float:
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if not 0 <= done.returncode <= worst_status:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - began


def summary(times: list[float]) -> str:
    return f"{statistics.median(times):.3f} s (from {min(times):.3f} to {max(times):.3f})"


def compare_with_collect_env(doctor: list[str], python: str, runs: int) -> bool:
    collect_env = [python, "-m", "torch.utils.collect_env"]
    # The two take turns. The first round fills the page cache, and is not counted.
    rounds = [(seconds(doctor, 1), seconds(collect_env, 0)) for _ in range(runs + 1)][1:]
    ours, theirs = (list(column) for column in zip(*rounds))
    ratio = statistics.median(theirs) / statistics.median(ours)
    print(f"doctor        {summary(ours)}\ncollect_env   {summary(theirs)}\nratio         {ratio:.1f}")
    return statistics.median(ours) < 1 and ratio >= 5


def measure_hold(glowplug: str, python: str, runs: int) -> None:
    def cuinit() -> float:
        return float(subprocess.run([python, "-Sc", CUINIT], capture_output=True, check=True).stdout)

    bare, held = [], []
    with tempfile.TemporaryDirectory() as home:
        options = {"env": {**os.environ, "GLOWPLUG_HOME": home}, "capture_output": True}
        for _ in range(runs):
            if subprocess.run([glowplug, "hold", "--for", "10m"], **options).returncode != 0:
                print("hold          not measured: the driver does not start")
                return
            held.append(cuinit())
            subprocess.run([glowplug, "hold", "--release"], **options)
            time.sleep(0.5)  # for the driver to close
            bare.append(cuinit())
    modes = subprocess.getoutput("nvidia-smi --query-gpu=name,persistence_mode --format=csv,noheader")
    print(f"cuInit        {summary(bare)}\ncuInit, held  {summary(held)}\npersistence   {modes}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--glowplug", default=str(Path(__file__).parents[1] / "build/release/glowplug"))
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has torch")
    parser.add_argument("--runs", type=int, default=5)
    given, rest = parser.parse_known_args()
    doctor = [given.glowplug, "doctor", "--python", given.python, *rest]
    has_met_targets = compare_with_collect_env(doctor, given.python, given.runs)
    measure_hold(given.glowplug, given.python, given.runs)
    return 0 if has_met_targets else 1


if __name__ == "__main__":
    sys.exit(main())
