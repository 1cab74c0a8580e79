"""Each cause comes first, and its printed fix removes it."""

import subprocess
import sys

import pytest


def test_a_healthy_start_has_no_findings(trace, gpu_program):
    report = trace(*gpu_program, STAND_IN_INIT_S=0.2, STAND_IN_CONTEXT_S=0.15)
    assert report.warnings == []


def test_jit_without_a_cache(trace, gpu_program, tmp_path):
    broken = {"STAND_IN_JIT_S": 0.3, "CUDA_CACHE_PATH": tmp_path, "CUDA_CACHE_DISABLE": 1}
    finding = trace(*gpu_program, **broken).findings[0]
    assert finding["id"] == "ptx-jit"
    assert "libkernels.so" in finding["evidence"]
    cure = finding["fix"].splitlines()[0]
    cured = ["sh", "-c", f'{cure}; exec "$@"', "sh", *gpu_program]
    trace(*cured, **broken)
    assert trace(*cured, **broken).warnings == []


def test_missing_bytecode(trace, write, tmp_path):
    write("my code/big/__init__.py", "".join(f"def f{n}(x):\n    return [x + {n}, x]\n" for n in range(30000)))
    command, settings = [sys.executable, "-c", "import big"], {"PYTHONDONTWRITEBYTECODE": 1, "PYTHONPATH": "my code"}
    report = trace(*command, **settings)
    assert report.warnings == ["no-bytecode"]
    assert report.largest("bytecode")["name"] == "big"
    subprocess.run(report.findings[0]["fix"], shell=True, check=True, cwd=tmp_path)
    assert trace(*command, **settings).matching("bytecode", "big") == []


def test_a_hung_driver_costs_only_the_limit(trace, gpu_program):
    report = trace(*gpu_program, options=["--limit", "2s"], STAND_IN_INIT_S=1000)
    assert report.ids[0] == "driver-hung"
    assert report.document["interrupted_in"] == "starting the driver: cuInit (main.py:3)"


@pytest.mark.parametrize(
    "fault, expected",
    [({"STAND_IN_INIT_ERROR": 803}, "wrong-library"), ({"STAND_IN_LOAD_ERROR": 209}, "no-kernel-image")],
)
def test_a_driver_error_is_explained(trace, gpu_program, fault, expected):
    report = trace(*gpu_program, **fault)
    assert report.done.returncode == 1
    assert (report.ids[0], report.findings[0]["severity"]) == (expected, "error")


def test_a_killed_build_s_lock(trace, write, tmp_path):
    lock = write("it's built/lock", "")
    write(
        "main.py",
        f"""
        import os, signal, threading
        from torch.utils.file_baton import FileBaton
        threading.Timer(0.6, os.kill, [os.getpid(), signal.SIGUSR1]).start()
        signal.signal(signal.SIGUSR1, lambda *_: open("waiting", "w").close())
        FileBaton({str(lock)!r}).wait()
        """,
    )
    report = trace("sh", "-c", f"(until [ -e waiting ]; do sleep .1; done; kill $PPID) & exec {sys.executable} main.py")
    assert report.ids[0] == "stale-build-lock"
    assert report.largest("lock")["where"] == "main.py:5"
    subprocess.run(report.findings[0]["fix"], shell=True, check=True)
    assert not lock.exists()
