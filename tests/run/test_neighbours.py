"""Whether anybody else is on the GPU, when NVML does not simply say so. The driver is a stand-in."""

import os
import subprocess
import time

import pytest

from support.lab import PYTHON, eventually, is_alive
from support.shared_gpus import A_STRANGER, add_gpus, contexts, driver_starts, set_gpu

PROGRAM = "import cuda\ncuda.use_gpu()"
VIEWS = {"host": {}, "foreign pids": {"foreign_pids": 1}, "unlisted": {"unlisted": 1}, "MIG": {"mig": 1}}


@pytest.fixture
def lab(lab, driver):
    return add_gpus(lab, driver)


@pytest.mark.parametrize("view", VIEWS)
def test_an_idle_gpu_keeps_its_spare_until_memory_is_unexplained(lab, view):
    set_gpu(lab, **VIEWS[view])
    lab.write("main.py", PROGRAM)
    lab.run(PYTHON, "main.py")
    lab.wait()
    assert lab.run(PYTHON, "main.py").level == "context"
    [spare] = lab.wait()["spares"]
    assert 500 <= spare["gpu_memory_mib"] <= 510
    time.sleep(1.1)  # two surveys
    assert contexts(lab) == [0]
    set_gpu(lab, used_mib=400)
    eventually(lambda: not contexts(lab))
    assert lab.again().reason_ids == ("gpu_shared",)


def test_a_neighbour_in_another_container_is_known_by_its_memory(lab):
    set_gpu(lab, unlisted=1, stranger=A_STRANGER)
    result = lab.check(PROGRAM)
    assert (result.reason_ids, "509 MiB" in result.reason) == (("gpu_shared",), True)
    lab.wait()
    assert contexts(lab) == []


def test_a_process_that_ends_during_a_survey_is_no_neighbour(lab):
    lab.check(PROGRAM, level="context")
    lab.stop()
    set_gpu(lab, ending_mib=509)
    lab.again()
    lab.again(level="context")
    assert not (lab.gpus / "ending_mib").exists()


@pytest.mark.parametrize(("error", "subject"), [("mode", "compute mode"), ("memory",) * 2, ("processes",) * 2])
def test_what_nvml_will_not_say_leaves_nothing_on_the_gpu_unless_asked_for(lab, error, subject):
    set_gpu(lab, **{f"{error}_error": 3})
    result = lab.check(PROGRAM)
    assert (result.reason_ids, subject in result.reason) == (("gpu_unknown",), True)
    assert lab.wait()["spares"] == []
    eventually(lambda: not any(map(is_alive, driver_starts(lab))))
    lab.env["GLOWPLUG_SPARES"] = "always"
    lab.again()
    lab.again(level="context")


def test_the_users_own_desktop_is_no_neighbour(lab):
    source = "import ctypes; ctypes.CDLL('libcuda.so.1'); print(flush=True); open(0).read()"
    options = lab.options(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen([PYTHON, "-c", source], **options) as display:
        display.stdout.readline()
        set_gpu(lab, display_pid=display.pid, display_mib=900)
        lab.check(PROGRAM, level="context")


def test_no_spare_becomes_a_client_of_mps(lab):
    (lab.work / "mps").mkdir()
    os.mkfifo(lab.work / "mps/control")
    lab.env.update(CUDA_MPS_PIPE_DIRECTORY="mps", GLOWPLUG_SPARES="always")
    assert lab.check(PROGRAM).reason_ids == ("mps",)
    assert lab.wait()["spares"] == []
    assert len(driver_starts(lab)) == 3  # the bare run, the observed one and the prepared one


def test_a_rank_of_srun_gets_no_spare_even_if_asked_for(lab):
    lab.env.update(SLURM_JOB_ID="7", SLURM_STEP_NUM_TASKS="4", GLOWPLUG_SPARES="always")
    assert lab.check(PROGRAM).reason_ids == ("several_ranks",)
    lab.wait()
    assert contexts(lab) == []
