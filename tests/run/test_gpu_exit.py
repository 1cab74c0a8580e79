"""Who closes the GPU after a run from a snapshot. The driver is a stand-in, and so is its device in /dev."""

import subprocess

import pytest

from support.lab import PYTHON
from support.native import compile_library
from support.nodes import after, needs_namespaces
from support.shared_gpus import add_gpus, set_gpu

pytestmark = needs_namespaces

# It runs after Python's shutdown, and gives the preparer time to take the descriptor.
LAST_WORD = r"""
#include <stdlib.h>
static void count() { system("sleep 0.2; ls -l /proc/[0-9]*/fd 2>/dev/null | grep -c " DEVICE); }
__attribute__((constructor)) static void start() { atexit(count); }
"""


def holders(device):
    return subprocess.getoutput(f"ls -l /proc/[0-9]*/fd 2>/dev/null | grep -c {device}")


@pytest.mark.parametrize(
    ("gpu", "variables", "is_handed_over"),
    [
        ({}, {}, True),
        ({"exclusive": 1}, {}, False),
        ({"used_mib": 4000}, {}, False),
        ({}, {"GLOWPLUG_SPARES": "never"}, False),
        ({}, {"CI": "true"}, False),
    ],
    ids=["as a rule", "exclusive mode", "much memory", "no spares", "a job"],
)
def test_the_preparer_closes_the_gpu_where_nothing_waits_for_it(lab, driver, gpu, variables, is_handed_over):
    add_gpus(lab, driver)
    set_gpu(lab, **gpu)
    lab.env.update(variables, GLOWPLUG_LEVEL="fork", GLOWPLUG_SNAPSHOTS="always")
    device, new = f"/dev/nvidia-{abs(hash(lab.folder))}", lab.folder / "dev"
    new.mkdir()
    steps = [
        f"mount -t tmpfs -o mode=755 none {new}",
        f"cp -a /dev/null /dev/urandom {new}",
        f"mount --move {new} /dev",
    ]
    prefix = after(*steps, f"touch {device}", namespaces=("--mount",))
    library = compile_library(lab.work / "liblast.so", LAST_WORD, f'-DDEVICE="{device}"')
    lab.write("main.py", f"import ctypes, cuda, os\ncuda.start()\nos.open({device!r}, 0)\nctypes.CDLL({library!r})")
    assert lab.run(PYTHON, "main.py", prefix=prefix).stdout == "1\n"
    lab.wait()
    # A preparer that is slow to answer is passed over.
    runs = [lab.run(PYTHON, "main.py", prefix=prefix) for _ in range(3)]
    assert {(run.level, run.status) for run in runs} == {("fork", 0)}
    assert any(run.stdout == "2\n" for run in runs) == is_handed_over
    lab.wait()
    assert holders(device) == "0"
