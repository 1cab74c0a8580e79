"""Against a real driver, with compilation switched off or the cache watched to show that nothing is compiled."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.machine import REPOSITORY

pytestmark = pytest.mark.gpu


def run(*command, **variables):
    env = {**os.environ, "PYTHONPATH": str(REPOSITORY / "python"), **{k: str(v) for k, v in variables.items()}}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def entries(cache):
    return {path.relative_to(cache): path.stat().st_ino for path in cache.glob("*/*/*")}


def test_an_old_extension_compiles_nothing_after_warm_or_import(glowplug, tmp_path):
    library = tmp_path / "extension.so"
    flags = ["-shared", "-Xcompiler=-fPIC", "-arch=compute_75", "-DROUNDS=8"]
    run("nvcc", *flags, Path(__file__).with_name("extension.cu"), "-o", library)
    launch = [sys.executable, "-c", f"import ctypes; exit(ctypes.CDLL({str(library)!r}).launch())"]
    first, second = ({"GLOWPLUG_HOME": tmp_path / name, "CUDA_CACHE_PATH": tmp_path / f"{name}-jit"} for name in "ab")

    assert json.loads(run(glowplug, "warm", "--json", library, **first))["ptx"]["compiled"] >= 1
    run(glowplug, "cache", "export", tmp_path / "bundle", **first)
    run(glowplug, "cache", "import", tmp_path / "bundle", **second)
    for machine in (first, second):
        before = entries(machine["CUDA_CACHE_PATH"])
        run(*launch, **machine)
        assert before
        assert entries(machine["CUDA_CACHE_PATH"]) == before


def test_start_leaves_torch_initialised_and_its_seed_intact():
    code = """
import glowplug
gpu = glowplug.start()
import torch
torch.manual_seed(3)
assert gpu.wait() and torch.cuda.is_initialized() and torch.cuda.memory_allocated() == 0
print(torch.cuda.initial_seed())"""
    assert run(sys.executable, "-c", code) == "3\n"


@pytest.mark.parametrize("pause", [0, 0.1, 0.25])
def test_exit_and_fork_while_the_driver_starts(pause):
    begin = f"import glowplug, os, time; gpu = glowplug.start(); time.sleep({pause}); "
    run(sys.executable, "-c", begin)
    run(sys.executable, "-c", begin + "os.fork() or exit(); assert os.wait()[1] == 0 and gpu.wait()")
