"""Times a first start on a machine that has never run the program, beside the bare one.

Run it as root with the Python that has torch. Each start has a new host name and an empty /var/tmp, and nothing of
glowplug's is running. `mount` and `volume` need FUSE, `slurm` needs Slurm, and `hidden_driver` a GPU.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable, Iterator

from starts.timing import WORKLOADS, Failure, timed

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from support.cold_volume import cold_disk, make_disk  # noqa: E402
from support.nodes import after, bind, container, node, without_driver  # noqa: E402
from support.slow_mount import slow_mount  # noqa: E402

DELAY_MS = 2
IN_PREFIX = Path(sys.executable).relative_to(sys.prefix)
# The seconds, the output, and the requests and bytes that a server was asked for.
Start = tuple[float, str, int, int]


class Site:
    """`files` has the install, the home and the program. Machines see them at `shared`."""

    def __init__(self, glowplug: str, scratch: Path, rounds: int) -> None:
        self.scratch, self.rounds = scratch, rounds
        self.files, self.shared = scratch / "files", scratch / "shared"
        for folder in self.files / "home", self.shared:
            folder.mkdir(parents=True)
        self.glowplug = shutil.copy(glowplug, scratch)
        shutil.copy(WORKLOADS / "train_step.py", self.files)
        self.program = [str(self.shared / "env" / IN_PREFIX), str(self.shared / "train_step.py")]
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.shared / "home"), "LANG": "C.UTF-8"}
        # conda's OpenSSL would look in the install's first place.
        self.environment.update(XDG_RUNTIME_DIR=str(scratch), OPENSSL_CONF=str(self.shared / "env/ssl/openssl.cnf"))
        self._nodes = itertools.count()

    def add_install(self) -> None:
        """One copy serves all parts."""
        copy = self.scratch.parent / "env"
        if not copy.exists():
            subprocess.run(["cp", "-a", sys.prefix, copy], check=True)
        copy.rename(self.files / "env")

    def give_back_install(self) -> None:
        if (self.files / "env").exists():
            shutil.rmtree(self.files / "env/share/glowplug", ignore_errors=True)
            (self.files / "env").rename(self.scratch.parent / "env")

    def new_node(self) -> list[str]:
        return node(self.scratch / f"node{next(self._nodes)}")

    def run(self, *command: str) -> tuple[float, str]:
        result = timed(list(command), self.environment, self.scratch)
        timed([self.glowplug, "status", "--wait"], self.environment)
        return result

    def compare(self, name: str, start: Callable[[list[str]], Start], target: float) -> None:
        pairs = [(start([]), start([self.glowplug])) for _ in range(self.rounds)]
        if len({output for pair in pairs for _, output, *_ in pair}) > 1:
            raise Failure(f"{name}: the outputs differ: {pairs}")
        for label, starts in zip(("bare", "glowplug"), zip(*pairs)):
            seconds, requests, size = (statistics.median(each[column] for each in starts) for column in (0, 2, 3))
            load = f"{requests:7.0f} requests {size / 2**20:5.0f} MiB" if requests else ""
            print(f"{name:44} {label:9} {seconds:7.3f} s {load}")
        gain = statistics.median(bare[0] / ours[0] for bare, ours in pairs)
        print(f"{name:44} {gain:.1f} times as fast (target: {target})", flush=True)


def mount(site: Site) -> None:
    def start(words: list[str], delay_ms: float = DELAY_MS, command: list[str] = site.program) -> Start:
        with slow_mount(site.files, site.shared, delay_ms, cache_s=600) as server:
            return (*site.run(*site.new_node(), *words, *command), server.requests, server.bytes_read)

    def first_job(words: list[str]) -> Start:
        for footprint in site.files.glob("home/.cache/glowplug/snapshots/*.footprint"):
            footprint.unlink()
        return start(words)

    site.add_install()
    start([site.glowplug, "warm", "--"], delay_ms=0)
    site.compare("cold mount, the first job after warm", first_job, 15)
    site.compare("cold mount, any later job", start, 15)


def volume(site: Site) -> None:
    def start(words: list[str]) -> Start:
        with cold_disk(disk, site.shared, DELAY_MS, is_parallel=True) as server:
            return (*site.run(*site.new_node(), *words, *site.program), server.requests, server.bytes_read)

    site.add_install()
    disk = make_disk(site.files, site.scratch / "disk", "8G")
    builder = [
        *after(f"mount -o loop {disk} {site.shared}"),
        "sh",
        "-ec",
        '"$0" warm -- "$@"; "$0" "$@"; "$0" status --wait',
    ]
    site.run(*builder, site.glowplug, *site.program)
    site.compare("cold block device", start, 8)


def slurm(site: Site) -> None:
    def start(words: list[str]) -> Start:
        launch = " ".join(["srun", *words, *site.program])
        job = f"bash -c 'TIMEFORMAT=%R; time {launch} | sort'; {site.glowplug} status --wait > /dev/null"
        cluster = [
            "unshare",
            "--net",
            str(REPOSITORY / "tests/warm/one_node_slurm.sh"),
            tempfile.mkdtemp(dir=site.scratch),
        ]
        site.run(*site.new_node(), *cluster, "sbatch", "--wait", "--ntasks=4", "--output=out", "--wrap", job)
        *lines, seconds = (site.scratch / "out").read_text().splitlines()
        return float(seconds), "\n".join(lines), 0, 0

    site.add_install()
    with shared_home(site):
        site.run(*site.new_node(), site.glowplug, "warm", "--", *site.program)
        site.compare("a Slurm job's four ranks, after warm", start, 20)


@contextlib.contextmanager
def shared_home(site: Site) -> Iterator[None]:
    """Only the home is on a file server, which adds no delay."""
    site.shared.rmdir()
    site.shared.symlink_to(site.files)
    (site.scratch / "server").mkdir()
    with slow_mount(site.scratch / "server", site.files / "home", 0, cache_s=600):
        yield


def first_container(site: Site) -> None:
    site.add_install()
    site.run(*after(bind(site.files, site.shared)), site.glowplug, "warm", "--", *site.program)
    subprocess.run(["chmod", "-R", "u+r", site.files], check=True)  # new times of change, as unpacking a layer gives
    site.environment = {**site.environment, "HOME": "/", "XDG_RUNTIME_DIR": ""}

    def start(words: list[str]) -> Start:
        # Without the time that making the namespaces takes.
        clock = ["bash", "-c", 'TIMEFORMAT=%R; time "$@"', "bash"]
        *lines, seconds = site.run(*container((site.files, site.shared)), *clock, *words, *site.program)[1].splitlines()
        return float(seconds), "\n".join(lines), 0, 0

    start([])
    site.compare("a container's first start", start, 20)


def hidden_driver(site: Site) -> None:
    site.environment = {**os.environ, "GLOWPLUG_HOME": str(site.scratch / "state"), "GLOWPLUG_LEVEL": "fork"}
    site.program = [sys.executable, str(site.files / "train_step.py")]
    site.run(*without_driver(), site.glowplug, "warm", "--", *site.program)
    shutil.copytree(site.scratch / "state", site.scratch / "as built")

    def start(words: list[str]) -> Start:
        shutil.rmtree(site.scratch / "state")
        shutil.copytree(site.scratch / "as built", site.scratch / "state")
        return (*site.run(*words, *site.program), 0, 0)

    site.compare("from a snapshot built with no driver", start, 4.5)


def bundle(site: Site) -> None:
    site.environment["GLOWPLUG_HOME"] = str(site.scratch / "state")
    file = site.scratch / "bundle"
    # By a run, since `warm` would add the bytecode of every package.
    site.run(site.glowplug, sys.executable, str(site.files / "train_step.py"))
    size = sum(path.stat().st_size for path in site.scratch.glob("state/cache/snapshots/*.snapshot"))
    for step in ["export", "--snapshots"], ["import"]:
        child = subprocess.Popen([site.glowplug, "cache", *step, file], env=site.environment, stdout=subprocess.DEVNULL)
        usage: resource.struct_rusage = os.wait4(child.pid, 0)[2]
        print(f"{step[0]}: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, in {usage.ru_maxrss >> 10} MiB")
        shutil.rmtree(site.scratch / "state")
    print(f"a snapshot of {size >> 20} MiB is {file.stat().st_size / 1e6:.0f} MB in a bundle (target: 120 with CUDA)")


def main() -> None:
    parts = {part.__name__: part for part in (mount, volume, slurm, first_container, hidden_driver, bundle)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--glowplug", default=str(REPOSITORY / "build/release/glowplug"))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/opt") as scratch:  # nodes and containers hide /tmp and /var/tmp
        os.chmod(scratch, 0o755)
        for name in arguments.parts:
            site = Site(arguments.glowplug, Path(scratch, name), arguments.rounds)
            parts[name](site)
            site.give_back_install()


if __name__ == "__main__":
    main()
