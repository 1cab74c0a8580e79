"""The Slurm recipe, against a real Slurm. Needs root and Debian's slurmctld, slurmd, slurm-client and iproute2."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support.lab import eventually
from support.machine import REPOSITORY
from support.ptx import write_images


def processes_of(program):
    found = []
    for link in Path("/proc").glob("[0-9]*/exe"):
        try:
            found += [link] if os.readlink(link).startswith(str(program)) else []
        except OSError:
            continue
    return found


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("slurmctld") or os.geteuid() != 0, reason="needs Slurm and root")
def test_ranks_start_warm_and_nothing_outlives_the_job(make_node, glowplug, tmp_path):
    node = make_node()
    write_images(tmp_path / "images", 2)
    (node.folder / "train.py").write_text(f"""
import ctypes, json, os, sys
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0), cuda.cuCtxSetCurrent(handle)
error = cuda.cuModuleLoadData(ctypes.byref(handle), open("{tmp_path}/images/k0.ptx", "rb").read())
print("rank", os.environ.get("SLURM_PROCID"), error, ".snapshot" in open("/proc/self/maps").read())
sys.exit(3)""")
    command = [sys.executable, "train.py"]
    node.run(glowplug, "run", "--level=fork", *command)
    for step in (["status", "--wait"], ["stop"], ["cache", "export", "--snapshots", "bundle"]):
        assert node.run(glowplug, *step).returncode == 0
    assert len(node.logged("compiled")) == 1

    scratch = tmp_path / "scratch"
    scratch.mkdir()
    slurm = ["unshare", "--net", Path(__file__).with_name("one_node_slurm.sh"), tmp_path / "slurm"]
    job = ["sbatch", "--wait", "--ntasks=4", "--output=out", REPOSITORY / "examples/slurm/job.sh", "bundle", *command]
    done = node.run(*slurm, *job, NODE_SCRATCH=str(scratch), PATH=f"{Path(glowplug).parent}:{os.environ['PATH']}")
    assert done.returncode == 3, done.stderr
    output = (node.folder / "out").read_text()
    assert sorted(line for line in output.splitlines() if line.startswith("rank")) == [
        f"rank {n} 0 True" for n in range(4)
    ]
    assert "has not run under glowplug" not in output
    assert len(node.logged("compiled")) == 1
    assert list(scratch.iterdir()) == []
    eventually(lambda: not processes_of(scratch), seconds=2)
