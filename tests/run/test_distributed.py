"""torchrun and `accelerate launch`, whose workers start from snapshots too."""

import os
import signal
from pathlib import Path

import pytest

from support.lab import PYTHON, eventually, is_alive

WORKER = """
import gc, os, sys, time
import torch
import torch.distributed as dist
device = sys.argv[1]
rank = int(os.environ.get("RANK", 0))
open(f"prepared-{rank}", "w").write(str(gc.get_freeze_count() > 1000))
torch.manual_seed(rank)
model = torch.nn.Linear(4, 2).to(device)
if "RANK" in os.environ:
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
model(torch.randn(3, 4, device=device)).square().sum().backward()
open(f"out/{rank}", "w").write(str([each.grad.tolist() for each in model.parameters()]))
if os.path.exists("fail") and rank == 1:
    sys.exit(3)
if os.path.exists("fail") or os.path.exists("hang"):
    open(f"pid-{rank}", "w").write(str(os.getpid()))
    time.sleep(100)
if "RANK" in os.environ:
    dist.barrier(device_ids=[0] if device == "cuda" else None)
    dist.destroy_process_group()
"""
TORCHRUN = [PYTHON, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
ACCELERATE = [str(Path(PYTHON).parent / "accelerate"), "launch"]


@pytest.fixture
def lab(lab):
    lab.env.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo", HF_HOME=str(lab.folder), GLOWPLUG_SPARES="always")
    lab.write("worker.py", WORKER)
    return lab


def check(lab, command, ranks):
    """The first run, which is observed and so an ordinary one, is the reference."""
    results = []
    for is_prepared in (False, True):
        results.append(lab.run(*command))
        assert results[-1].status == 0, results[-1].stderr
        lab.wait()
        assert (lab.why()["level"] != "plain") == is_prepared, lab.why()
        assert [(lab.work / f"prepared-{rank}").read_text() for rank in range(ranks)] == [str(is_prepared)] * ranks
    assert len(results[0].files) == ranks
    assert results[1].files == results[0].files
    return results[1]


@pytest.mark.slow
def test_two_ranks_over_gloo(lab):
    command = [*TORCHRUN, "--nproc-per-node=2", "worker.py", "cpu"]
    result = check(lab, command, ranks=2)
    assert result.files["0"] == result.files["1"]

    (lab.work / "fail").touch()
    failed = lab.run(*command)
    assert failed.status == 1
    assert "exitcode  : 3" in failed.stderr

    (lab.work / "fail").rename(lab.work / "hang")
    (lab.work / "pid-0").unlink(missing_ok=True)
    with lab.start(*command, stderr=-3) as launcher:
        workers = [int(eventually(lambda f=lab.work / f"pid-{rank}": f.exists() and f.read_text())) for rank in (0, 1)]
        os.kill(launcher.pid, signal.SIGTERM)
    assert not any(map(is_alive, workers))


@pytest.mark.slow
def test_accelerate(lab):
    command = [*ACCELERATE, "--cpu", "worker.py", "cpu"]
    assert check(lab, command, ranks=1) == lab.bare(*command)


@pytest.mark.gpu
@pytest.mark.parametrize("launcher", [[*TORCHRUN, "--nproc-per-node=1"], ACCELERATE], ids=["torchrun", "accelerate"])
def test_one_rank_on_the_gpu(lab, launcher):
    check(lab, [*launcher, "worker.py", "cuda"], ranks=1)
