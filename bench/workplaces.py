"""Times a Jupyter restart, one pytest test and the launchers' first step: bare beside glowplug.

    python bench/workplaces.py [--glowplug PATH] [--runs N] [CASE...]

Run it with the Python that has torch, ipykernel, pytest-cov and accelerate.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Iterator

from starts.timing import WORKLOADS, gpu_name, timed

TEST = """
import torch
from model import make

def test_a_step():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = make().to(device)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    model(torch.ones(2, 4, device=device)).sum().backward()
    optimiser.step()
    assert model.weight.grad.sum().item() == 16
"""
WORKER = """
import os, time
import torch
import torch.distributed as dist
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
model = torch.nn.Linear(4, 2).to(device)
if "RANK" in os.environ:
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
optimiser = torch.optim.Adam(model.parameters())
model(torch.ones(3, 4, device=device)).square().sum().backward()
optimiser.step()
if os.environ.get("RANK", "0") == "0":
    print("first step:", time.monotonic(), next(model.parameters()).sum().item())
if "RANK" in os.environ:
    dist.destroy_process_group()
"""
TARGETS = {"jupyter": 5, "pytest": 10, "pytest-cov": 10, "torchrun": 4, "accelerate": 4}
Sample = Iterator[tuple[float, str]]  # seconds, and the result that both ways must agree on


def await_kernel(client: Any) -> None:
    """Until its output channel works, as a Jupyter server waits. wait_for_ready() would then idle for 0.2 s more."""
    deadline = time.monotonic() + 120
    while not client.iopub_channel.socket.poll(0):
        if time.monotonic() > deadline:
            sys.exit("the kernel did not start")
        client.kernel_info()
        client.get_shell_msg(timeout=120)
        client.iopub_channel.socket.poll(10)


class Place:
    def __init__(self, glowplug: str, folder: Path) -> None:
        self.glowplug, self.folder = glowplug, folder
        self.environment = {**os.environ, "GLOWPLUG_HOME": f"{folder}/state", "GLOWPLUG_SPARES": "always"}
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        (folder / "test_model.py").write_text(TEST)
        (folder / "model.py").write_text("import torch\ndef make():\n    return torch.nn.Linear(4, 2)\n")
        (folder / "worker.py").write_text(WORKER)
        os.chdir(folder)

    def control(self, *arguments: str) -> None:
        timed([self.glowplug, *arguments], self.environment)

    def samples(self, case: str, is_bare: bool) -> Sample:
        prefix = [] if is_bare else [self.glowplug]
        tool = str(Path(sys.executable).parent / case.partition("-")[0])
        if case == "jupyter":
            return self._restarts(is_bare)
        if case.startswith("pytest"):
            return self._tests([*prefix, tool, "-q", *(["--cov=model"] if case == "pytest-cov" else [])])
        ranks = f"--nproc-per-node={1 if gpu_name() else 2}"
        options = ["--standalone", "--local-addr=127.0.0.1", ranks] if case == "torchrun" else ["launch"]
        return self._first_steps([*prefix, tool, *options, "worker.py"])

    def _tests(self, command: list[str]) -> Sample:
        while True:
            seconds, output = timed(command, self.environment)
            yield seconds, output.rpartition(" in ")[0]

    def _first_steps(self, command: list[str]) -> Sample:
        while True:
            start = time.monotonic()
            moment, result = timed(command, self.environment)[1].partition("first step:")[2].split()[:2]
            yield float(moment) - start, result

    def _restarts(self, is_bare: bool) -> Sample:
        """From asking for the restart to the output of a cell that holds all of train_step."""
        from jupyter_client import KernelManager, kernelspec

        self.control("kernel", "install", "--python", sys.executable, "--prefix", str(self.folder))
        specs = kernelspec.KernelSpecManager(kernel_dirs=[f"{self.folder}/share/jupyter/kernels"])
        manager = KernelManager(kernel_name="python3" if is_bare else "glowplug", kernel_spec_manager=specs)
        manager.start_kernel(env=self.environment, stderr=subprocess.DEVNULL)
        try:
            start = time.perf_counter()
            while True:
                shown: list[str] = []
                client = manager.client()
                client.start_channels()
                await_kernel(client)
                client.execute_interactive(
                    (WORKLOADS / "train_step.py").read_text(),
                    output_hook=lambda message, shown=shown: shown.append(message["content"].get("text", "")),
                )
                yield time.perf_counter() - start, "".join(shown)
                client.stop_channels()
                start = time.perf_counter()
                manager.restart_kernel()
        finally:
            manager.shutdown_kernel(now=True)


def measure(place: Place, case: str, runs: int) -> bool:
    """Bare and prepared runs alternate. The first of each writes bytecode or is observed, and does not count."""
    ways = place.samples(case, is_bare=True), place.samples(case, is_bare=False)
    rounds = []
    for _ in range(runs + 1):
        rounds.append([next(way) for way in ways])
        place.control("status", "--wait")
    bare, ours = ([seconds for seconds, _ in column] for column in zip(*rounds[1:]))
    ratio = statistics.median(bare) / statistics.median(ours)
    spreads = [f"{statistics.median(each):.3f} s ({min(each):.3f} to {max(each):.3f})" for each in (bare, ours)]
    verdict = "met" if ratio >= TARGETS[case] else "MISSED"
    print(f"{case}: bare {spreads[0]}, glowplug {spreads[1]}: {ratio:.1f} times; {verdict} {TARGETS[case]}", flush=True)
    results = {result for each in rounds for _, result in each}
    if len(results) != 1 or "" in results:
        print(f"{case} gave different results: {results}")
    return len(results) == 1 and "" not in results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(TARGETS), metavar="CASE", help=", ".join(TARGETS))
    parser.add_argument("--glowplug", default=shutil.which("glowplug") or "build/release/glowplug")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    glowplug = str(Path(options.glowplug).resolve())
    print(f"{gpu_name() or 'no GPU'}; {len(os.sched_getaffinity(0))} cores; Python {sys.version.split()[0]}")
    agreements = []
    for case in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            place = Place(glowplug, Path(folder))
            try:
                agreements.append(measure(place, case, options.runs))
            finally:
                place.control("stop")
                os.chdir("/")
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
