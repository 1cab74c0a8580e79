"""glowplug.start() from Python, C and C++, against the stand-in driver."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.machine import REPOSITORY, environment, has_gpu

PREFIX = REPOSITORY / "python/glowplug"


def output(done):
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_importing_loads_nothing_else(make_node):
    code = "import sys, __future__; before = set(sys.modules); import glowplug; print(set(sys.modules) - before)"
    assert output(make_node().python(code)) == "{'glowplug'}"


def test_start_returns_while_the_driver_is_busy(make_node):
    code = """
import glowplug, os
gpu = glowplug.start()
try: gpu.wait(0.05)
except TimeoutError: print(gpu, flush=True)
os._exit(0)"""
    assert output(make_node(cuda_hangs=1).python(code)) == "<glowplug.Startup: starting>"


@pytest.mark.parametrize(("device", "ordinal"), [("", 0), ("1", 1), ("'cuda'", 0), ("'CUDA:1'", 1)])
def test_the_named_device_gets_the_context(make_node, device, ordinal):
    node = make_node(gpus=2)
    assert output(node.python(f"import glowplug; print(glowplug.start({device}).wait())")) == "True"
    assert [number for number, _ in node.logged("context")] == [ordinal]


@pytest.mark.parametrize("device", ["-1", "'gpu'", "True", "1.5", "2**40"])
def test_a_bad_device_is_refused_at_once(make_node, device):
    assert "names no device" in make_node().python(f"import glowplug; glowplug.start({device})").stderr


def test_without_a_gpu_nothing_happens(make_node):
    code = "import glowplug; gpu = glowplug.start(rehearse=lambda: print('ran')); print(gpu.wait(), gpu.reason)"
    assert output(make_node(gpus=0).python(code)) == "False the driver sees no GPU"
    assert output(make_node().python(code, GLOWPLUG_DISABLE="1")) == "False GLOWPLUG_DISABLE is set"
    if not has_gpu():
        assert output(make_node().python(code, LD_LIBRARY_PATH="")).endswith("is not installed")


def test_wait_raises_the_drivers_error_and_the_rehearsals(make_node):
    code = "import glowplug; glowplug.start(rehearse=lambda: 1 / 0).wait()"
    assert "StartError: cuInit failed for device 0 with error 802" in make_node(cuda_error=802).python(code).stderr
    assert "ZeroDivisionError" in make_node().python(code).stderr


def test_the_rehearsal_follows_the_import_of_torch_without_a_wait(make_node):
    code = """
import glowplug, threading
ran = threading.Event()
def rehearse():
    import torch
    print(threading.current_thread().name, torch.ones(2).sum().item())
    ran.set()
glowplug.start(rehearse=rehearse)
import torch
assert ran.wait(60)"""
    assert output(make_node().python(code)) == "glowplug 2.0"


@pytest.mark.parametrize("python", ["current", "python3.8"])
def test_a_late_change_of_devices_is_reported(make_node, python):
    code = "import glowplug, os\ngpu = glowplug.start()\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'\ngpu.wait()"
    interpreter = sys.executable if python == "current" else environment(python) / "bin/python"
    errors = make_node(gpus=2).python(code, interpreter).stderr
    assert "<string>:3: RuntimeWarning: CUDA_VISIBLE_DEVICES was changed after" in errors
    assert "StartError: CUDA_VISIBLE_DEVICES was changed after" in errors
    assert output(make_node(gpus=2).python(code, interpreter, CUDA_VISIBLE_DEVICES="1")) == ""


def test_exit_is_clean_at_any_stage(make_node):
    begin = "import glowplug, glowplug.startup, threading, time; "
    assert output(make_node(context_ms=400).python(begin + "glowplug.start(); time.sleep(0.1)")) == ""
    assert output(make_node(cuda_hangs=1).python(begin + "glowplug.startup.PATIENCE_S = 0.1; glowplug.start()")) == ""
    endless = """
import glowplug.startup
glowplug.startup.PATIENCE_S = 1000
def rehearse():
    while True: pass
try: glowplug.start(rehearse=rehearse).wait(0.3)
except TimeoutError: pass"""
    assert output(make_node().python(endless)) == ""


def test_a_fork_ends_cleanly_and_is_told_why_it_has_no_gpu(make_node):
    code = """
import glowplug, os, sys, time
gpu = glowplug.start()
time.sleep(0.1)
if os.fork() == 0:
    try: gpu.wait()
    except glowplug.StartError as error: print("spawn" in str(error))
    sys.exit()
print(os.wait()[1], gpu.wait())"""
    assert output(make_node(context_ms=400).python(code, PYTHONWARNINGS="ignore")) == "True\n0 True"


def test_the_example_builds_with_the_cmake_package(make_node, tmp_path):
    cmake = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
    ninja = shutil.which("ninja", path=Path(sys.executable).parent)
    options = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}"] if ninja else []
    options += [f"-DCMAKE_PREFIX_PATH={PREFIX}", "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -pedantic -Werror"]
    subprocess.run([cmake, "-S", REPOSITORY / "examples/start", "-B", tmp_path / "build", *options], check=True)
    subprocess.run([cmake, "--build", tmp_path / "build"], check=True)
    program = tmp_path / "build/count_lines"
    assert output(make_node().run(program)) == "0 lines; the GPU is ready"
    assert "there is no GPU" in output(make_node(gpus=0).run(program))
    assert "cuInit gave error 802" in make_node(cuda_error=802).run(program).stdout


def test_cpp(make_node, tmp_path):
    program = tmp_path / "start"
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Werror", f"-I{PREFIX}/include", "-pthread", "-ldl"]
    subprocess.run(["g++", Path(__file__).with_name("start_from.cc"), "-o", program, *flags], check=True)
    node = make_node(context_ms=300)
    assert output(node.run(program, "rehearse")) == "from the rehearsal"
    assert output(node.run(program, "exit")) == ""
    assert output(node.run(program, "fork")).splitlines() == [
        "CUDA cannot be used in a fork made after glowplug_start()",
        "child 0, ready 1",
    ]
    for machine in (node, make_node(gpus=0)):
        assert output(machine.run(program, "change")).startswith("CUDA_VISIBLE_DEVICES was changed")
