"""Against a real driver, with the cache watched to show that nothing is compiled."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.machine import REPOSITORY, environment
from support.old_gpu_code import cache_entries, old_extension, old_npp

pytestmark = pytest.mark.gpu


def run(*command, **variables):
    env = {**os.environ, "PYTHONPATH": str(REPOSITORY / "python"), **{k: str(v) for k, v in variables.items()}}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def machine(folder):
    return {"GLOWPLUG_HOME": folder / "state", "CUDA_CACHE_PATH": folder / "jit"}


def assert_compiles_nothing(command, result, variables):
    before = cache_entries(variables["CUDA_CACHE_PATH"])
    output = run(*command, **variables)
    print(output)
    assert before and float(output.split()[0]) == result
    assert cache_entries(variables["CUDA_CACHE_PATH"]) == before


def check_warm_and_import(glowplug, folder, library, command, result):
    first, second = machine(folder / "first"), machine(folder / "second")
    warmed = json.loads(run(glowplug, "warm", "--json", "--jobs=4", library, **first))["ptx"]
    assert warmed["compiled"] == warmed["images"] > 1, warmed
    assert_compiles_nothing(command, result, first)
    run(glowplug, "cache", "export", folder / "bundle", **first)
    print(run(glowplug, "cache", "import", folder / "bundle", **second))
    assert_compiles_nothing(command, result, second)


def check_first_run(glowplug, folder, library, command, result):
    variables = machine(folder)
    output = run(glowplug, "run", "--level=plain", *command, **variables)
    left = {path.name: path.read_text()[:40] for path in folder.glob("state/cache/warmed-1/*")}
    print(output, left, cache_entries(variables["CUDA_CACHE_PATH"]))
    assert float(output.split()[0]) == result
    # The helper's receipt is all that spares `warm` its processes.
    warmed = json.loads(run(glowplug, "warm", "--json", library, **variables))["ptx"]
    assert warmed["processes"] == 0 and warmed["images"] > 1, warmed
    assert len(cache_entries(variables["CUDA_CACHE_PATH"])) <= warmed["images"], "an image was compiled under two keys"


def test_an_old_extension_compiles_nothing_after_warm_or_import(glowplug, tmp_path):
    check_warm_and_import(glowplug, tmp_path, *old_extension(tmp_path, 2), result=1)


def test_a_first_run_gets_help_with_an_old_extension(glowplug, tmp_path):
    check_first_run(glowplug, tmp_path, *old_extension(tmp_path, 10), result=9)


@pytest.mark.slow
@pytest.mark.parametrize("check", [check_warm_and_import, check_first_run])
def test_a_real_old_library(glowplug, tmp_path, check):
    folder = Path(os.environ.get("CUDA_10_2_LIBRARIES") or environment("cuda10.2") / "lib")
    check(glowplug, tmp_path, *old_npp(folder), result=7)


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
