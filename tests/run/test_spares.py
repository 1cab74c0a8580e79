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
    assert lab.again(level="fork", flags=["--level", "fork"]).reason_ids == ("setting",)
    assert lab.wait()["spares"] == []
    lab.again(level="plain", flags=["--level", "plain"])


def test_the_callers_choice_of_gpu_is_kept(lab):
    lab.check(PROGRAM, level="context")
    result = lab.again(level="fork", env={"CUDA_VISIBLE_DEVICES": "1"})
    assert (result.reason_ids, "CUDA_VISIBLE_DEVICES" in result.reason) == (("gpu_setting",), True)
    lab.again(level="context", env={"CUDA_VISIBLE_DEVICES": "1"})
    lab.wait()
    assert contexts(lab) == [1]


@pytest.mark.parametrize("choice", ["'1'", "sys.argv[1]"], ids=["constant", "flag"])
def test_a_program_that_picks_its_gpu_still_gets_a_spare(lab, choice):
    source = f"import os, sys\nos.environ['CUDA_VISIBLE_DEVICES'] = {choice}\nimport cuda\ncuda.use_gpu()"
    assert lab.check(source, "1", level="context").stdout == "error 0 on GPU 1\n"
    lab.again("1", level="context")
    lab.wait()
    assert contexts(lab) == [1]


def test_the_spare_follows_a_flag_to_another_gpu(lab):
    source = "import os, sys, cuda\nif sys.argv[1:]: os.environ['CUDA_VISIBLE_DEVICES'] = sys.argv[1]\ncuda.use_gpu()"
    lab.check(source, level="context")
    for arguments, gpu in [(["1"], 1), (["0"], 0), (["1"], 1), ([], 0)]:
        result = lab.again(*arguments)
        assert (result.stdout, result.reason_ids) == (f"error 0 on GPU {gpu}\n", ("chooses_gpu",))
        lab.again(*arguments, level="context")


def test_a_program_that_picks_its_gpu_after_an_effect_starts_it_itself(lab):
    source = "import os, cuda\nopen('out/log', 'w')\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'\ncuda.use_gpu()"
    assert lab.check(source).reason_ids == ("chooses_gpu",)
    assert (lab.wait()["spares"], contexts(lab)) == ([], [])


def test_the_spare_loads_lazily_where_a_library_asks_for_it_as_it_starts_the_gpu(lab):
    library = """
        import ctypes, os, cuda
        def loading_mode():
            os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")
            cuda.start()
            ctypes.CDLL("libcuda.so.1").cuModuleGetLoadingMode(ctypes.byref(mode := ctypes.c_int()))
            return ["EAGER", "LAZY"][mode.value - 1]
    """
    lab.install("lazy.py", library)
    source = "import lazy\nopen('out/log', 'w')\nprint(lazy.loading_mode())"
    assert lab.check(source, level="context").stdout == "LAZY\n"
    lab.again(level="context")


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


@pytest.mark.parametrize("effect", ["", "print('once', file=open('out/log', 'a'), flush=True)"])
def test_an_unforeseen_choice_never_ends_on_the_wrong_gpu(lab, effect):
    lab.install("settings.py", "import os\ndef load():\n    os.environ.update(eval(open('settings').read()))")
    lab.write("settings", "{}")
    lab.check(f"import settings, cuda\n{effect}\nsettings.load()\ncuda.use_gpu()", level="context")
    lab.wait()
    lab.write("settings", "{'CUDA_VISIBLE_DEVICES': '1'}")
    result = lab.run(PYTHON, "main.py")
    assert (result.status, result.stdout) == (0, "error 0 on GPU 1\n")
    assert [content for content, _ in result.files.values()] == [b"once\n"] * bool(effect)
    assert "chooses_gpu" in result.reason_ids
    lab.again(level="fork" if effect else "context")


def test_a_choice_that_nothing_hints_at_stops_the_program_once(lab):
    lab.install(
        "settings.py", "import os\ndef load():\n    os.environ.update(eval(bytes.fromhex(os.environ['HIDDEN'])))"
    )
    lab.env["HIDDEN"] = b"{}".hex()
    lab.check("import settings, cuda\nopen('out/log', 'w')\nsettings.load()\ncuda.use_gpu()", level="context")
    lab.wait()
    lab.env["HIDDEN"] = b"{'CUDA_VISIBLE_DEVICES': '1'}".hex()
    result = lab.run(PYTHON, "main.py")
    assert (result.status, result.stdout, "chooses_gpu" in result.reason_ids) == (125, "", True)
    assert lab.again().stdout == "error 0 on GPU 1\n"


def test_a_child_that_is_forked_first_can_use_the_gpu(lab):
    source = "import os, cuda\nif os.fork() == 0:\n    cuda.use_gpu()\n    os._exit(0)\nos.wait()\ncuda.use_gpu()"
    assert lab.check(source).reason_ids == ("child_uses_gpu",)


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
    assert (result.stdout, result.level, result.reason_ids) == ("error 0 on GPU 0\n", "fork", ("spare_not_ready",))


@pytest.mark.parametrize(
    ("variables", "settings", "why"),
    [
        ({"SLURM_JOB_ID": "7"}, {}, "batch_job"),
        ({"CI": "true"}, {}, "batch_job"),
        ({}, {"stranger": A_STRANGER}, "gpu_shared"),
        ({}, {"total_mib": 2000}, "gpu_small"),
    ],
)
def test_where_others_may_need_the_gpu_a_spare_must_be_asked_for(lab, variables, settings, why):
    lab.env.update(variables)
    set_gpu(lab, **settings)
    assert lab.check(PROGRAM).reason_ids == (why,)
    assert "GLOWPLUG_SPARES=always" in lab.why()["reasons"][0]["fix"]
    assert (lab.wait()["spares"], contexts(lab)) == ([], [])
    eventually(lambda: not lab.own_processes())
    lab.env["GLOWPLUG_SPARES"] = "always"
    lab.again()
    lab.again(level="context")


@pytest.mark.parametrize(
    ("spares", "settings", "why"), [("never", {}, "spares_off"), ("always", {"exclusive": 1}, "gpu_exclusive")]
)
def test_no_spare_at_all(lab, spares, settings, why):
    lab.env["GLOWPLUG_SPARES"] = spares
    set_gpu(lab, **settings)
    assert lab.check(PROGRAM).reason_ids == (why,)
    assert lab.wait()["spares"] == []


@pytest.mark.parametrize(
    ("settings", "why"),
    [({"stranger": A_STRANGER}, "gpu_shared"), ({"used_mib": 35000}, "gpu_memory_short"), ({}, "spare_left")],
)
def test_a_spare_leaves(lab, settings, why):
    lab.env["GLOWPLUG_SPARE_IDLE"] = "10m" if settings else "1s"
    lab.write("main.py", PROGRAM)
    lab.run(PYTHON, "main.py")
    assert len(lab.wait()["spares"]) == 1
    set_gpu(lab, **settings)
    eventually(lambda: not contexts(lab))
    assert lab.again().reason_ids == (why,)


def test_one_spare_for_each_gpu_however_many_keepers(lab):
    lab.check(PROGRAM, level="context")
    lab.cold_then_hot(PYTHON, "main.py", level="context", preexec_fn=lambda: os.nice(1))
    [spare] = lab.wait()["spares"]
    assert os.getpriority(os.PRIO_PROCESS, spare["pid"]) == os.nice(0) + 1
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
    assert lab.check(PROGRAM, env={"LOCAL_WORLD_SIZE": "2"}).reason_ids == ("several_ranks",)
    assert contexts(lab) == []


def test_compile_caches_move_only_from_a_place_that_cannot_keep_them(lab):
    def places(**env):
        return lab.run("sh", "-c", 'echo "$TRITON_CACHE_DIR,$CUPY_CACHE_DIR"', env=env).stdout.strip()

    assert places(HOME=str(lab.folder)) == ","
    assert places(HOME="/dev/null") == f"{lab.home}/cache/triton,{lab.home}/cache/cupy"
    assert places(HOME="/dev/null", TRITON_HOME="/a", CUPY_CACHE_DIR="/b") == ",/b"
