"""Each cause comes first, and its printed fix removes it."""

import sys
import venv

import pytest

from support.cold_volume import cold_volume, needs_volumes
from support.cuda_builds import fatbin
from support.machine import REPOSITORY, environment
from support.staging import build_library
from support.tracing import build_extension


def test_a_healthy_start_has_no_findings(trace, gpu_program):
    report = trace(*gpu_program, STAND_IN_INIT_S=0.2, STAND_IN_CONTEXT_S=0.15)
    assert report.warnings == []


@pytest.mark.parametrize("fault", [{}, {"CUDA_CACHE_DISABLE": 1, "CUDA_CACHE_PATH": "/dev/null/cache"}])
def test_jit_in_a_library_that_the_program_opens_itself(trace, paste, kernels, tmp_path, fault):
    build_extension(tmp_path / "my ops.so", fatbin(tmp_path / "ops.fatbin", "sm_75 compute_75"))
    command = [sys.executable, "-c", "import ctypes; exit(ctypes.CDLL('./my ops.so').launch())"]
    machine = {"LD_LIBRARY_PATH": kernels.parent / "driver", "STAND_IN_JIT_S": 0.3, "CUDA_CACHE_PATH": "first", **fault}
    finding = trace(*command, **machine).findings[0]
    assert finding["id"] == "ptx-jit"
    assert "my ops.so" in finding["evidence"]

    new_machine = paste(finding["fix"], **{**machine, "CUDA_CACHE_PATH": tmp_path / "second", **fault})
    after = trace(*command, **new_machine)
    assert (after.done.returncode, after.matching("ptx-jit")) == (0, [])


def test_jit_that_is_forced_on_code_without_ptx(trace, gpu_program):
    assert trace(*gpu_program, STAND_IN_LOAD_ERROR=209, STAND_IN_JIT_S=0.3, CUDA_FORCE_PTX_JIT=1).warnings == [
        "forced-jit"
    ]


def test_an_old_python_gets_no_fix_that_needs_a_new_one(trace, gpu_program):
    report = trace(environment("python2.7") / "bin/python", "main.py", STAND_IN_CONTEXT_S=0.3)
    assert "glowplug" not in report.finding("first-call")["fix"]


def test_a_slow_first_call_is_cured_by_starting_in_the_background(trace, gpu_program, kernels, write, tmp_path):
    machine = {"LD_LIBRARY_PATH": kernels.parent / "driver", "PYTHONPATH": REPOSITORY / "python"}
    machine.update(STAND_IN_INIT_S=0.1, STAND_IN_CONTEXT_S=0.3)
    program = "import time; time.sleep(0.5); " + (tmp_path / "main.py").read_text()
    write("main.py", program)
    finding = trace(*gpu_program, **machine).finding("first-call")
    assert finding["severity"] == "note"
    assert "(main.py:3)" in finding["evidence"]

    write("main.py", finding["fix"].rpartition(": ")[2] + program)
    after = trace(*gpu_program, **machine)
    assert after.done.returncode == 0
    assert "first-call" not in after.ids


@needs_volumes
@pytest.mark.parametrize("launcher", [[], pytest.param(["env"], marks=pytest.mark.slow)])
def test_files_that_are_slow_at_their_first_read(trace, paste, write, tmp_path, launcher):
    for number in range(6):
        write(f"far/package/m{number}.py", "#" * 200_000)
    write("far/package/__init__.py", "".join(f"from . import m{number}\n" for number in range(6)))
    write("far/main.py", "import package")
    venv.create(tmp_path / "venv", symlinks=True)
    command = [*launcher, tmp_path / "venv/bin/python", tmp_path / "mount/main.py"]
    with cold_volume(tmp_path / "far", tmp_path / "mount", delay_ms=60):
        finding = trace(*command).finding("slow-filesystem")
    with cold_volume(tmp_path / "far", tmp_path / "mount", delay_ms=60):
        paste(finding["fix"])
        assert trace(*command).seconds("disk") < finding["seconds"] / 3


@needs_volumes
@pytest.mark.slow
def test_a_large_library_on_a_cold_volume(trace, paste, tmp_path):
    source = r"""__asm__(".section .rodata \n table: .fill 8 << 20, 1, 1 \n .text");
        extern const char table[8 << 20] __attribute__((visibility("hidden")));
        __attribute__((constructor)) void start(void) {
          for (int at = sizeof table - 1; at > 0; at -= 4096) *(const volatile char*)&table[at];
        }"""
    build_library(tmp_path / "far/liblarge.so", source=source)
    command = [tmp_path / "venv/bin/python", "-c", "import ctypes; ctypes.CDLL('mount/liblarge.so')"]
    venv.create(tmp_path / "venv", symlinks=True)
    with cold_volume(tmp_path / "far", tmp_path / "mount", delay_ms=100):
        report = trace(*command)
        assert report.warnings == ["slow-filesystem"], report.done.stderr
    with cold_volume(tmp_path / "far", tmp_path / "mount", delay_ms=100):
        paste(report.findings[0]["fix"])
        assert "slow-filesystem" not in trace(*command).ids


def test_missing_bytecode(trace, paste, write):
    write("my code/big/__init__.py", "".join(f"def f{n}(x):\n    return [x + {n}, x]\n" for n in range(30000)))
    command, settings = [sys.executable, "-c", "import big"], {"PYTHONDONTWRITEBYTECODE": 1, "PYTHONPATH": "my code"}
    report = trace(*command, **settings)
    assert report.warnings == ["no-bytecode"]
    assert report.largest("bytecode")["name"] == "big"
    paste(report.findings[0]["fix"])
    assert trace(*command, **settings).matching("bytecode", "big") == []


def test_a_hung_driver_costs_only_the_limit(trace, gpu_program):
    report = trace(*gpu_program, options=["--limit", "2s"], STAND_IN_INIT_S=1000)
    assert report.ids[0] == "driver-hung"
    assert "s asleep on a lock, a timer" in report.findings[0]["evidence"]
    assert report.document["interrupted_in"] == "starting the driver: cuInit (main.py:3)"


@pytest.mark.parametrize(
    "fault, expected",
    [({"STAND_IN_INIT_ERROR": 803}, "wrong-library"), ({"STAND_IN_LOAD_ERROR": 209}, "no-kernel-image")],
)
def test_a_driver_error_is_explained(trace, gpu_program, fault, expected):
    report = trace(*gpu_program, **fault)
    assert report.done.returncode == 1
    assert (report.ids[0], report.findings[0]["severity"]) == (expected, "error")


def test_a_killed_build_s_lock(trace, paste, write):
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
    paste(report.findings[0]["fix"])
    assert not lock.exists()
