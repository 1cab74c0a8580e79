"""Runs `glowplug trace`, and builds the stand-in driver in tests/trace/stand_in."""

import json
import subprocess
from pathlib import Path

STAND_IN = Path(__file__).resolve().parents[1] / "trace/stand_in"

# True findings wherever many programs start at once, as these tests do.
OF_A_BUSY_MACHINE = {"slow-driver", "slow-filesystem", "no-bytecode"}

CUDNN_SEARCH = """import torch
torch.backends.cudnn.benchmark = {}
layer = torch.nn.Conv2d(64, 64, 3).cuda()
for size in range(200, 220):
    layer(torch.ones(32, 64, size, size, device="cuda")).sum().item()"""


def build_stand_in(folder):
    """Returns libkernels.so. Only RUNPATHs lead from it to the rest."""
    (folder / "driver").mkdir(parents=True)
    for source, library, *flags in [
        ("ptx_compiler.c", "driver/libnvidia-ptxjitcompiler.so.1"),
        ("driver.c", "driver/libcuda.so.1", "-Wl,-Bsymbolic,-z,relro,-rpath,$ORIGIN"),
        ("blas.c", "driver/libcublas.so.13", "-Wl,-soname,libcublas.so.13,-z,noseparate-code"),
        ("kernels.c", "libkernels.so", "driver/libcublas.so.13", "-Wl,-rpath,$ORIGIN/driver"),
    ]:
        command = ["gcc", "-std=gnu11", "-shared", "-fPIC", STAND_IN / source, "-o", library, *flags, "-ldl"]
        subprocess.run(command, cwd=folder, check=True)
    return folder / "libkernels.so"


def build_extension(output, fatbin):
    """A library whose launch() loads this fat binary."""
    command = ["gcc", "-std=gnu11", "-shared", "-fPIC", f'-DFATBIN="{fatbin}"', STAND_IN / "extension.c", "-ldl"]
    subprocess.run([*command, "-o", output], check=True)
    return output


class Trace:
    """A report, checked for what must hold of every one."""

    def __init__(self, path, done=None):
        self.done = done
        self.document = json.loads(Path(path).read_text())
        self.phases, self.findings, self.wall_s = (self.document[key] for key in ("phases", "findings", "wall_s"))
        assert self.document["schema"] == 1
        assert all(phase["seconds"] >= 0 for phase in self.phases)
        assert abs(sum(phase["seconds"] for phase in self.phases) - self.wall_s) < 1e-5

    def matching(self, kind, name=None):
        return [phase for phase in self.phases if phase["kind"] == kind and name in (None, phase["name"])]

    def seconds(self, kind, name=None):
        return sum(phase["seconds"] for phase in self.matching(kind, name))

    def largest(self, kind, name=None):
        return max(self.matching(kind, name), key=lambda phase: phase["seconds"])

    def finding(self, name):
        assert name in self.ids, self.findings
        return self.findings[self.ids.index(name)]

    @property
    def ids(self):
        return [finding["id"] for finding in self.findings]

    @property
    def warnings(self):
        return [finding["id"] for finding in self.findings if finding["severity"] != "note"]


def run_trace(glowplug, folder, command, environment, options=()):
    report = Path(folder, "trace.json")
    report.unlink(missing_ok=True)
    whole = [glowplug, "trace", "--json", report, *options, "--", *command]
    done = subprocess.run(whole, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
    assert report.exists(), done.stderr
    return Trace(report, done)
