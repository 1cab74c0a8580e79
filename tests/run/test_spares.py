"""Spares and the good-neighbour rules, against a stand-in driver. test_gpu.py has the real one."""

import os
import subprocess
from pathlib import Path

import pytest

from support.lab import PYTHON, eventually
from support.shared_gpus import A_STRANGER, add_gpus, contexts, set_gpu

PROGRAM = "import os, sys, cuda\ncuda.use_gpu()"


@pytest.fixture
def lab(lab, driver):
    return add_gpus(lab, driver)


def test_a_spare_serves_one_run_and_is_replaced(lab):
    lab.check(PROGRAM, level="context")
    [spare] = lab.wait()["spares"]
    assert spare["gpu_memory_mib"] == 500
    assert 590 <= spare["expires_in_s"] <= 600
    process = Path(f"/proc/{spare['pid']}")
    assert (process / "cmdline").read_bytes().rstrip(b"\0") == b"glowplug: spare"
    assert (os.readlink(process / "cwd"), (process / "oom_score_adj").read_text()) == ("/", "1000\n")
    lab.write("main.py", PROGRAM + "\nprint(os.getpid(), os.open('main.py', 0))")
    assert lab.run(PYTHON, "main.py").stdout.endswith(f"{spare['pid']} 3\n")
    assert lab.wait()["spares"][0]["pid"] != spare["pid"]
    lab.stop()
    assert (contexts(lab), lab.own_processes()) == ([], [])


def test_the_level_is_a_ceiling(lab):
    lab.check(PROGRAM, level="context")
    assert lab.again(level="fork", flags=["--level", "fork"]).reason == "--level is fork"
    assert lab.wait()["spares"] == []
    lab.again(level="plain", flags=["--level", "plain"])


def test_the_callers_choice_of_gpu_is_kept(lab):
    lab.check(PROGRAM, level="context")
    result = lab.again(level="fork", env={"CUDA_VISIBLE_DEVICES": "1"})
    assert "CUDA_VISIBLE_DEVICES" in result.reason
    lab.again(level="context", env={"CUDA_VISIBLE_DEVICES": "1"})
    lab.wait()
    assert contexts(lab) == [1]


def test_a_program_that_chooses_its_gpu_gets_no_spare(lab):
    lab.check(
        "import os, sys, cuda\nif sys.argv[1:]:\n    os.environ['CUDA_VISIBLE_DEVICES'] = sys.argv[1]\ncuda.use_gpu()"
    )
    assert lab.again("1").stdout == "error 0 on GPU 1\n"
    assert lab.wait()["spares"] == []


def test_an_edit_that_chooses_a_gpu_is_seen_before_the_run(lab):
    lab.check(PROGRAM, level="context")
    lab.write(
        "main.py", "import os, sys, cuda\nprint(flush=True)\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'\ncuda.use_gpu()"
    )
    lab.again()


def test_arguments_that_may_name_another_gpu_get_no_context_on_the_old(lab):
    lab.check("import sys, cuda\ncuda.use_gpu(int(sys.argv[2]))", "--gpu", "0", level="context")
    lab.again("--gpu", "1")
    lab.again("--gpu", "1", level="context")
    lab.wait()
    assert contexts(lab) == [1]


@pytest.mark.parametrize("effect", ["", "print('once', flush=True)"])
def test_an_unforeseen_choice_never_ends_on_the_wrong_gpu(lab, effect):
    lab.install("settings.py", "import os\ndef load():\n    os.environ.update(eval(open('settings').read()))")
    lab.write("settings", "{}")
    lab.check(f"import settings, cuda\n{effect}\nsettings.load()\ncuda.use_gpu()", level="context")
    lab.wait()
    lab.write("settings", "{'CUDA_VISIBLE_DEVICES': '1'}")
    result = lab.run(PYTHON, "main.py")
    assert (result.status, result.stdout) == ((125, "once\n") if effect else (0, "error 0 on GPU 1\n"))
    assert "CUDA_VISIBLE_DEVICES" in result.reason
    lab.again()


def test_a_child_that_is_forked_first_can_use_the_gpu(lab):
    source = "import os, cuda\nif os.fork() == 0:\n    cuda.use_gpu()\n    os._exit(0)\nos.wait()\ncuda.use_gpu()"
    assert "child" in lab.check(source).reason


def test_a_module_that_starts_the_gpu_is_left_out(lab):
    lab.install("eager.py", "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)")
    lab.check("import eager, cuda\ncuda.use_gpu()", level="context")
    assert "eager: it starts the GPU" in lab.left_out()


def test_a_run_takes_a_spare_that_is_half_ready(lab):
    lab.check(PROGRAM, level="context")
    set_gpu(lab, init_ms=500)
    lab.again(level="context")
    eventually(lambda: [spare for spare in lab.status()["spares"] if spare["state"] == "preparing"])
    result = lab.run(PYTHON, "main.py")
    assert (result.stdout, result.level, result.reason) == (
        "error 0 on GPU 0\n",
        "fork",
        "the spare was still being prepared",
    )


REFUSALS = {
    "SLURM_JOB_ID": ({"SLURM_JOB_ID": "7"}, {}),
    "CI": ({"CI": "true"}, {}),
    "another user": ({}, {"stranger": A_STRANGER}),
    "a tenth": ({}, {"total_mib": 2000}),
}


@pytest.mark.parametrize("why", REFUSALS)
def test_where_others_may_need_the_gpu_only_the_driver_is_started(lab, why):
    variables, settings = REFUSALS[why]
    lab.env.update(variables)
    set_gpu(lab, **settings)
    reason = lab.check(PROGRAM).reason
    assert why in reason
    assert "GLOWPLUG_SPARES=always" in reason
    assert ([spare["gpu_memory_mib"] for spare in lab.wait()["spares"]], contexts(lab)) == ([0], [])
    lab.env["GLOWPLUG_SPARES"] = "always"
    lab.again()
    lab.again(level="context")


@pytest.mark.parametrize(
    ("spares", "settings", "why"), [("never", {}, "never"), ("always", {"exclusive": 1}, "exclusive")]
)
def test_no_spare_at_all(lab, spares, settings, why):
    lab.env["GLOWPLUG_SPARES"] = spares
    set_gpu(lab, **settings)
    assert why in lab.check(PROGRAM).reason
    assert lab.wait()["spares"] == []


@pytest.mark.parametrize(
    ("settings", "why"),
    [({"stranger": A_STRANGER}, "appeared"), ({"used_mib": 35000}, "memory ran short"), ({}, "idle time")],
)
def test_a_spare_leaves(lab, settings, why):
    lab.env["GLOWPLUG_SPARE_IDLE"] = "10m" if settings else "1s"
    lab.write("main.py", PROGRAM)
    lab.run(PYTHON, "main.py")
    assert len(lab.wait()["spares"]) == 1
    set_gpu(lab, **settings)
    eventually(lambda: not contexts(lab))
    assert why in lab.again().reason


def test_one_spare_for_each_gpu_however_many_keepers(lab):
    lab.check(PROGRAM, level="context")
    lab.cold_then_hot(PYTHON, "main.py", level="context", preexec_fn=lambda: os.nice(1))
    status = lab.wait()
    assert (len(status["templates"]), len(status["spares"])) == (2, 1)
    eventually(lambda: contexts(lab) == [0])


def test_no_spare_is_made_while_the_run_lasts(lab):
    lab.check(PROGRAM + "\nsys.stdin.read()", level="context")
    lab.wait()
    client = lab.start(PYTHON, "main.py", stdin=subprocess.PIPE)
    client.stdout.readline()
    assert lab.wait()["spares"] == []
    client.communicate()


def test_a_hung_driver_delays_no_run(lab):
    set_gpu(lab, nvml_hangs=1)
    lab.write("main.py", PROGRAM)
    lab.run(PYTHON, "main.py")
    eventually(lambda: lab.status()["spares"])
    result = lab.run(PYTHON, "main.py")
    assert (result.status, result.level) == (0, "fork")


def test_one_of_several_ranks_gets_no_spare(lab):
    assert "several ranks" in lab.check(PROGRAM, env={"LOCAL_WORLD_SIZE": "2"}).reason
    assert contexts(lab) == []


def test_compile_caches_move_only_from_a_place_that_cannot_keep_them(lab):
    def places(**env):
        return lab.run("sh", "-c", 'echo "$TRITON_CACHE_DIR,$CUPY_CACHE_DIR"', env=env).stdout.strip()

    assert places(HOME=str(lab.folder)) == ","
    assert places(HOME="/dev/null") == f"{lab.home}/cache/triton,{lab.home}/cache/cupy"
    assert places(HOME="/dev/null", TRITON_HOME="/a", CUPY_CACHE_DIR="/b") == ",/b"
