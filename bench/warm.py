"""Measures `glowplug warm`, read-ahead and glowplug.start(), each beside the same work without them.

Usage: python bench/warm.py ptx|start|disk [--glowplug PATH]. `ptx` and `start` need a GPU; `disk` needs FUSE.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from support.ptx import write_images  # noqa: E402
from support.slow_mount import slow_mount  # noqa: E402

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


def ptx(glowplug: str, scratch: Path) -> None:
    cores = len(os.sched_getaffinity(0))
    count, sample = 4 * cores, 1
    images = write_images(scratch / "all", count, kernels=10, steps=100)

    def warm(name: str, *arguments: object) -> tuple[float, dict[str, float]]:
        places = {"GLOWPLUG_HOME": scratch / name, "CUDA_CACHE_PATH": scratch / f"{name}-jit"}
        seconds, output = timed(glowplug, "warm", "--json", *arguments, **places)
        return seconds, json.loads(output)["ptx"]

    one = warm("serial", "--jobs=1", *sorted(images.iterdir())[:sample])[1]["all_images_s"] / sample
    seconds, result = warm("parallel", images)
    limit = max(result["longest_image_s"], result["all_images_s"] / cores)
    print(f"{count} even images, {one:.2f} s each when alone, in {result['processes']} processes on {cores} cores")
    print(f"warm {seconds:.2f} s: {one * count / seconds:.1f} times as fast as one by one")
    print(f"limit {limit:.2f} s: {seconds / limit - 1:.0%} over it")


def start(_glowplug: str, _scratch: Path) -> None:
    begin = "import glowplug; gpu = glowplug.start()"
    ways = {"bare": ("", ""), "before import": (begin, "gpu.wait()"), "after import": ("", begin + "; gpu.wait()")}
    for loading in ("LAZY", "EAGER"):
        for name, (before, after) in ways.items():
            code = FIRST_TRANSFER.format(before=before, after=after)
            output = timed(sys.executable, "-c", code, PYTHONPATH=REPOSITORY / "python", CUDA_MODULE_LOADING=loading)[1]
            print(f"{loading:5} {name:13} first .to('cuda') {float(output):8.2f} ms")


def disk(glowplug: str, scratch: Path) -> None:
    mountpoint = scratch / "mount"
    program = [mountpoint / Path(sys.executable).relative_to(sys.prefix), "-c", "import torch"]
    home = {"GLOWPLUG_HOME": scratch / "state"}
    plain = [glowplug, "run", "--level", "plain"]

    def cold(name: str, *command: object, delay_ms: float = 2) -> None:
        with slow_mount(sys.prefix, mountpoint, delay_ms, cache_s=600) as mount:
            seconds = timed(*command, **home)[0]
            timed(glowplug, "status", "--wait", **home)
            print(f"{name:22} {seconds:6.2f} s {mount.requests:6} requests {mount.bytes_read >> 20:5} MiB", flush=True)
            timed(glowplug, "stop", **home)

    def hot(name: str, *command: object) -> None:
        for _ in range(2):
            timed(*command, **home)
            timed(glowplug, "status", "--wait", **home)
        print(f"{name:22} {statistics.median(timed(*command, **home)[0] for _ in range(5)):6.3f} s", flush=True)
        timed(glowplug, "stop", **home)

    cold("learning, no delay", *plain, *program, delay_ms=0)
    cold("bare, cold", *program)
    cold("plain, cold", *plain, *program)
    hot("fork, local", glowplug, "run", sys.executable, *program[1:])
    with slow_mount(sys.prefix, mountpoint, 2, cache_s=600) as mount:
        for name in ("bare, cold", "bare, cached"):
            before = mount.requests
            seconds = timed(*program)[0]
            print(f"{name:22} {seconds:6.2f} s {mount.requests - before:6} requests", flush=True)
        hot("fork, on the mount", glowplug, "run", *program)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {"ptx": ptx, "start": start, "disk": disk}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--glowplug", default=str(REPOSITORY / "build/release/glowplug"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](arguments.glowplug, Path(scratch).resolve())


if __name__ == "__main__":
    main()
