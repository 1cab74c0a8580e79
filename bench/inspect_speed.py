"""Time `glowplug inspect` beside the tools that it is measured against, in one run, from a warm disk.

Usage: python bench/inspect_speed.py [--environment FOLDER] [--wheel FILE...] [--glowplug EXE] [--cuobjdump EXE]

FOLDER is a Python environment with a CUDA build of torch; FILE is a large wheel, such as `pip download --no-deps torch`
gives. Each time is the median of the rounds, which take turns.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

CORES = len(os.sched_getaffinity(0))


def run(*command: str | Path) -> None:
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def medians(rounds: int, *contenders: Callable[[], None]) -> list[float]:
    """The first round warms the disk and is not counted."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds + 1):
        for own, contender in zip(times, contenders):
            start = time.perf_counter()
            contender()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]


def decompress(wheels: list[Path]) -> None:
    """Every member to nowhere, largest first, on all cores. zlib releases the GIL."""
    archives = [zipfile.ZipFile(wheel) for wheel in wheels]
    members = [(archive, member) for archive in archives for member in archive.infolist()]

    def drain(index: int) -> None:
        archive, member = members[index]
        with archive.open(member) as content:
            while content.read(1 << 20):
                pass

    members.sort(key=lambda pair: -pair[1].compress_size)
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(drain, range(len(members))))


def peak_mib_and_blocks_written(*command: str | Path) -> tuple[float, int]:
    """Polls the process's own high-water mark: the one that wait4 gives includes this interpreter, which forked it."""
    with tempfile.TemporaryDirectory() as empty:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, "TMPDIR": empty})
        peak = 0
        while True:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak = int(line.split()[1])
            pid, _, usage = os.wait4(process.pid, os.WNOHANG)
            if pid != 0:
                return peak / 1024, usage.ru_oublock
            time.sleep(0.002)


def measure_environment(inspect: list[str], folder: Path, cuobjdump: str, rounds: int) -> None:
    library = next(folder.rglob("libtorch_cuda.so"))
    ours, theirs = medians(rounds, lambda: run(*inspect, library), lambda: run(cuobjdump, "-lelf", "-lptx", library))
    print(f"libtorch_cuda.so: {ours * 1000:.1f} ms; cuobjdump {theirs:.2f} s; {theirs / ours:.0f} times faster")
    ours, listing = medians(3 * rounds, lambda: run(*inspect, folder), lambda: run("du", "-s", folder))
    files = sum(len(names) for _, _, names in os.walk(folder))
    print(f"environment of {files} files: {ours:.3f} s; `du -s` {listing:.3f} s; ratio {ours / listing:.2f}")


def measure_wheels(inspect: list[str], wheels: list[Path], rounds: int) -> None:
    ours, theirs = medians(rounds, lambda: run(*inspect, *wheels), lambda: decompress(wheels))
    size = sum(wheel.stat().st_size for wheel in wheels) >> 20
    print(f"{size} MiB of wheel: {ours:.2f} s; decompression alone {theirs:.2f} s; ratio {ours / theirs:.2f}")
    for options in ([], ["--self-contained"]):
        peak, blocks = peak_mib_and_blocks_written(*inspect, *options, *wheels)
        print(f"  {' '.join(['inspect', *options])}: at most {peak:.0f} MiB of memory, {blocks} blocks written")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--environment", type=Path)
    parser.add_argument("--wheel", type=Path, nargs="+")
    parser.add_argument("--glowplug", default=str(Path(__file__).parents[1] / "build/release/glowplug"))
    parser.add_argument("--cuobjdump", default="cuobjdump")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not options.environment and not options.wheel:
        parser.error("give --environment, --wheel or both")
    inspect = [options.glowplug, "inspect", "--json", "--gpu", "sm_90"]
    print(f"{CORES} cores")
    if options.environment:
        measure_environment(inspect, options.environment, options.cuobjdump, options.rounds)
    if options.wheel:
        measure_wheels(inspect, options.wheel, options.rounds)


if __name__ == "__main__":
    main()
