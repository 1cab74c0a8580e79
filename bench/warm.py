"""Measures `glowplug warm`, read-ahead and glowplug.start(), each beside the same work without them.

Usage: python bench/warm.py PART [--glowplug PATH]. `even`, `npp`, `extension` and `start` need a GPU; `disk` and `hot`
need FUSE.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from support.machine import environment  # noqa: E402
from support.old_gpu_code import cache_entries, old_extension, old_npp  # noqa: E402
from support.ptx import write_images  # noqa: E402
from support.slow_mount import slow_mount  # noqa: E402

CORES = len(os.sched_getaffinity(0))
FIRST_TRANSFER = """
import time
{before}
import torch
{after}
data = torch.ones(8)
began = time.perf_counter()
data.to("cuda")
print((time.perf_counter() - began) * 1000)
"""


def timed(*command: object, **variables: object) -> tuple[float, str]:
    env = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    began = time.perf_counter()
    output = subprocess.run(list(map(str, command)), env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - began, output


def machine(folder: Path) -> dict[str, Path]:
    return {"GLOWPLUG_HOME": folder / "state", "CUDA_CACHE_PATH": folder / "jit"}


def warm(glowplug: str, folder: Path, *arguments: object) -> tuple[float, dict[str, float]]:
    seconds, output = timed(glowplug, "warm", "--json", *arguments, **machine(folder))
    return seconds, json.loads(output)["ptx"]


def print_limit(seconds: float, result: dict[str, float]) -> None:
    limit = max(result["longest_image_s"], result["all_images_s"] / CORES)
    print(f"warm {seconds:.2f} s in {result['processes']} processes on {CORES} cores: {result}")
    print(f"limit {limit:.2f} s: {seconds / limit - 1:.0%} over it (target: 20%)", flush=True)


def even(glowplug: str, scratch: Path) -> None:
    size, sample, seconds_a_core = {"kernels": 40, "steps": 100}, 3, 6
    serial = warm(glowplug, scratch / "serial", "--jobs=1", write_images(scratch / "few", sample, **size))[1]
    one = (serial["all_images_s"] - serial["longest_image_s"]) / (sample - 1)  # the first also loads the compiler
    count = CORES * max(2, round(seconds_a_core / one))
    print(f"{count} even images, {one:.3f} s each alone", flush=True)
    seconds, result = warm(glowplug, scratch / "parallel", write_images(scratch / "all", count, **size))
    print(f"{one * count / seconds:.1f} times as fast as one by one (target: 10 on 16 cores)")
    print_limit(seconds, result)


def first_calls(glowplug: str, scratch: Path, library: object, command: list[str]) -> None:
    print_limit(*warm(glowplug, scratch / "warm", library))
    for copy in range(2):
        cache = shutil.copytree(scratch / "warm/jit", scratch / f"copy{copy}")
        before = cache_entries(cache)
        first, again = (float(timed(*command, CUDA_CACHE_PATH=cache)[1].split()[1]) for _ in range(2))
        compiled = len(cache_entries(cache).items() - before.items())
        print(f"first call {first:.4f} s, repeated {again:.4f} s (target: within 20%); {compiled} compiled", flush=True)


def first_start(glowplug: str, scratch: Path, _library: object, command: list[str]) -> None:
    seconds = timed(glowplug, "run", "--level=plain", *command, **machine(scratch / "run"))[0]
    print(f"first start under run {seconds:.2f} s, {len(cache_entries(scratch / 'run/jit'))} compiled", flush=True)


def bare_start(_glowplug: str, scratch: Path, _library: object, command: list[str]) -> None:
    seconds = timed(*command, **machine(scratch / "bare"))[0]
    print(f"first start, bare {seconds:.2f} s, {len(cache_entries(scratch / 'bare/jit'))} compiled", flush=True)


def npp(glowplug: str, scratch: Path) -> None:
    subject = old_npp(Path(os.environ.get("CUDA_10_2_LIBRARIES") or environment("cuda10.2") / "lib"))
    for step in (first_calls, first_start, bare_start):
        step(glowplug, scratch, *subject)


def extension(glowplug: str, scratch: Path) -> None:
    subject = old_extension(scratch, CORES)
    for step in (first_calls, first_start, bare_start):
        step(glowplug, scratch, *subject)


def start(_glowplug: str, _scratch: Path) -> None:
    begin = "import glowplug; gpu = glowplug.start()"
    ways = {"bare": ("", ""), "before import": (begin, "gpu.wait()"), "after import": ("", begin + "; gpu.wait()")}
    for loading in ("LAZY", "EAGER"):
        for name, (before, after) in ways.items():
            code = FIRST_TRANSFER.format(before=before, after=after)
            output = timed(sys.executable, "-c", code, PYTHONPATH=REPOSITORY / "python", CUDA_MODULE_LOADING=loading)[1]
            print(f"{loading:5} {name:13} first .to('cuda') {float(output):8.2f} ms")


def settled(glowplug: str, command: list[object], home: Path) -> float:
    seconds = timed(*command, GLOWPLUG_HOME=home)[0]
    timed(glowplug, "status", "--wait", GLOWPLUG_HOME=home)
    return seconds


def disk(glowplug: str, scratch: Path) -> None:
    mountpoint, home = scratch / "mount", scratch / "state"
    program = [mountpoint / Path(sys.executable).relative_to(sys.prefix), "-c", "import torch"]
    plain = [glowplug, "run", "--level", "plain", *program]

    def cold(name: str, command: list[object], delay_ms: float = 2, at_once: int = 64) -> tuple[float, int]:
        with slow_mount(sys.prefix, mountpoint, delay_ms, cache_s=600, at_once=at_once) as mount:
            seconds = settled(glowplug, command, home)
            print(f"{name:26} {seconds:6.2f} s {mount.requests:6} requests {mount.bytes_read >> 20:5} MiB", flush=True)
            timed(glowplug, "stop", GLOWPLUG_HOME=home)
            return seconds, mount.bytes_read

    cold("learning, no delay", plain, delay_ms=0)
    rounds = [
        (cold("bare", program), cold("plain", plain), cold("plain, 10 served at once", plain, at_once=10))
        for _ in range(3)
    ]
    gain, gain_at_10 = (statistics.median(each[0][0] / each[way][0] for each in rounds) for way in (1, 2))
    print(f"{gain:.1f} times as fast as bare (target: 5); {gain_at_10:.1f} times with 10 served at once")
    print(f"{max(ours[1] / bare[1] for bare, ours, _ in rounds):.2f} times the bytes (target: 1.3)")


def hot(glowplug: str, scratch: Path) -> None:
    with slow_mount(sys.prefix, scratch / "mount", 2, cache_s=600) as mount:
        pythons = [sys.executable, mount.path / Path(sys.executable).relative_to(sys.prefix)]
        commands: list[list[object]] = [[glowplug, "run", python, "-c", "import torch"] for python in pythons]
        rounds = [[settled(glowplug, command, scratch / "state") for command in commands] for _ in range(11)][2:]
        timed(glowplug, "stop", GLOWPLUG_HOME=scratch / "state")
    local, remote = (statistics.median(column) * 1000 for column in zip(*rounds))
    print(f"from a snapshot: {local:.0f} ms on a local disk, {remote:.0f} ms on the mount (target: 100 ms more)")


def cached(glowplug: str, scratch: Path) -> None:
    """On a warm disk all the cost comes first: loading the profile and sampling its files.

    That is lost in the noise of a whole import, so it is timed on a run that has the profile and skips the import.
    """
    home, profiles = scratch / "state", scratch / "state/cache/profiles"
    program = [sys.executable, "-c", "import sys; sys.argv[1:] or __import__('torch')"]
    plain: list[object] = [glowplug, "run", "--level", "plain", *program]
    settled(glowplug, plain, home)
    shutil.copytree(profiles, scratch / "profiles")

    def skipping(has_profile: bool) -> float:
        timed(glowplug, "stop", GLOWPLUG_HOME=home)
        shutil.rmtree(profiles)
        if has_profile:
            shutil.copytree(scratch / "profiles", profiles)
        began = time.perf_counter()
        settled(glowplug, [*plain, "skip"], home)
        return time.perf_counter() - began

    cost = statistics.median(skipping(True) - skipping(False) for _ in range(101))
    whole = min(timed(*program)[0] for _ in range(5))
    print(f"read-ahead adds {cost * 1000:.1f} ms to {whole:.2f} s: {cost / whole:.1%} (target: 2%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (even, npp, extension, start, disk, hot, cached)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--glowplug", default=str(REPOSITORY / "build/release/glowplug"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](arguments.glowplug, Path(scratch).resolve())


if __name__ == "__main__":
    main()
