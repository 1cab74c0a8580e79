"""A stall that is planted in a phase turns up there. bench/trace_targets.py measures how exactly."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.machine import REPOSITORY, environment
from support.slow_mount import can_mount, slow_mount

STALL = 0.3
WORK = f"end = time.time() + {STALL}\nwhile time.time() < end: pass"


def test_each_gpu_phase_has_its_stall_its_owner_and_its_line(trace, gpu_program):
    planted = {f"STAND_IN_{name}_S": STALL for name in ("LIBRARY", "INIT", "CONTEXT", "LOAD", "JIT", "SYNC", "BLAS")}
    report = trace(*gpu_program, **planted)
    assert report.done.returncode == 0
    for kind, name, line in [
        ("library", "libkernels.so", 2),
        ("driver-init", "cuInit", 3),
        ("context", None, 3),
        ("kernel-load", "libkernels.so", 4),
        ("ptx-jit", "libkernels.so", 4),
        ("gpu-wait", None, 4),
        ("library-setup", "cuBLAS", 5),
    ]:
        phase = report.largest(kind, name)
        assert phase["seconds"] >= STALL * 0.95, kind
        assert phase["where"] == f"main.py:{line}", kind
    assert report.warnings == ["ptx-jit"]
    assert any(path.endswith("driver/libcuda.so.1") for path in report.document["libraries"])


def test_an_old_runtime_s_jit_has_its_owner(trace, gpu_program):
    report = trace(*gpu_program, "old", STAND_IN_JIT_S=STALL)
    assert report.done.returncode == 0
    assert report.seconds("ptx-jit", "libkernels.so") >= 2 * STALL * 0.95


@pytest.mark.parametrize("flags", [["-Wl,-z,lazy"], ["-Wl,-z,now,-z,relro", "-fno-plt"], ["-no-pie"]])
def test_a_c_program_that_links_the_driver(trace, write, kernels, tmp_path, flags):
    source = write(
        "main.c",
        """
        #include <stdlib.h>
        #include <unistd.h>
        int cuInit(unsigned);
        static void linger(void) { usleep(300000); }
        int main(void) {
          int error = cuInit(0);
          usleep(300000);
          atexit(linger);
          return error;
        }
        """,
    )
    driver = kernels.parent / "driver"
    link = [f"-L{driver}", "-l:libcuda.so.1", f"-Wl,--disable-new-dtags,-rpath,{driver}"]
    subprocess.run(["gcc", "-g", source, "-o", tmp_path / "main", *flags, *link], check=True)
    report = trace("./main", STAND_IN_INIT_S=STALL)
    assert report.done.returncode == 0
    assert report.largest("driver-init")["where"] == "main.c:6"
    for kind in ("driver-init", "wait", "exit"):
        assert report.seconds(kind) >= STALL * 0.95, kind


def python_of(version):
    if version == "3.12":
        return sys.executable
    if version in ("2.7", "3.8", "3.14", "3.15"):
        return environment(f"python{version}") / "bin/python"
    found = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    return found[0] if found else pytest.skip(f"needs pyenv's Python {version}")


@pytest.mark.parametrize(
    "version",
    [
        "2.7",
        "3.8",
        "3.11",
        "3.12",
        "3.14",
        "3.15",
        *(pytest.param(f"3.{n}", marks=pytest.mark.slow) for n in (6, 7, 9, 10, 13)),
    ],
)
def test_imports_and_lines_in_each_python(trace, write, kernels, version):
    python = python_of(version)
    write("outer/__init__.py", "from . import part")
    write("outer/part.py", f"import time, inner\n{WORK}")
    write("inner.py", f"import time\n{WORK}")
    library = write(
        "lib/site-packages/framework.py", f"import ctypes\ndef start(): ctypes.CDLL({str(kernels)!r}).start()"
    )
    with library.open("a") as source:
        source.write("\nimport time\ndef compute():\n  end = time.time() + 0.1\n  while time.time() < end: pass")
    write(
        "méin ✓.py",
        f"""
        import sys, time
        sys.path.append("lib/site-packages")
        import outer, framework
        def work():
            framework.start()
        work()
        class Slow(object):
            def __del__(self, sleep=time.sleep): sleep({STALL})
        slow = Slow()
        def pause(): time.sleep(0.1)
        pause()
        framework.compute()
        """,
    )
    report = trace(python, "-E", "méin ✓.py", STAND_IN_INIT_S=STALL, LD_LIBRARY_PATH="")
    assert report.done.returncode == 0, report.done.stderr
    for kind, name, where in [
        ("import", "outer", "méin ✓.py:3"),
        ("import", "inner", "outer/part.py:1"),
        ("driver-init", "cuInit", "méin ✓.py:5"),
        ("exit", None, None),
    ]:
        assert report.largest(kind, name)["seconds"] >= STALL * 0.95, (kind, name)
        assert report.largest(kind, name)["where"] == where
    assert report.largest("wait", "a timer")["where"] == "méin ✓.py:10"
    assert report.largest("program", "framework.compute")["where"] == "méin ✓.py:12"
    assert report.largest("interpreter")["name"].startswith(f"Python {version}.")


def test_a_slow_site_counts_as_the_interpreter(trace, write, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    next(tmp_path.glob("venv/lib/*/site-packages")).joinpath("slow.pth").write_text(f"import time; exec({WORK!r})")
    assert trace("venv/bin/python", "-c", "pass").seconds("interpreter") >= STALL * 0.95
    report = trace("venv/bin/python", "-I", "-S", "-c", f"import time\n{WORK}")
    assert report.seconds("program") >= STALL * 0.95


def test_children_are_followed_through_a_shell_and_a_fork(trace, gpu_program, write):
    write(
        "launcher.py",
        """
        import os, runpy
        if os.fork() == 0:
            runpy.run_path("main.py")
        os.wait()
        """,
    )
    report = trace("sh", "-c", f"{sys.executable} launcher.py; true", STAND_IN_JIT_S=STALL)
    assert report.seconds("ptx-jit", "libkernels.so") >= STALL * 0.95
    assert report.largest("ptx-jit")["where"] == "main.py:4"


@pytest.mark.parametrize("waits", [True, False])
def test_a_thread_is_charged_only_while_the_program_waits_for_it(trace, gpu_program, write, kernels, waits):
    write(
        "main.py",
        f"""
        import ctypes, threading, time
        kernels = ctypes.CDLL({str(kernels)!r})
        thread = threading.Thread(target=kernels.start)
        thread.start()
        while not {waits} and thread.is_alive():
            sum(range(1000))
        thread.join()
        """,
    )
    report = trace(*gpu_program, STAND_IN_INIT_S=1)
    assert (report.seconds("driver-init") > 0.5) == waits


def test_a_compiler_s_process_and_its_children_count_as_the_compiler(trace, write):
    write("big.c", "".join(f"int f{n}(int x) {{ return x * {n}; }}\n" for n in range(300)))
    report = trace(sys.executable, "-c", "import subprocess; subprocess.run(['gcc', '-O2', '-c', 'big.c'])")
    assert report.seconds("compiler", "gcc") > report.seconds("program")
    assert [(phase["name"], phase["where"]) for phase in report.matching("compiler")] == [("gcc", "<string>:1")]


@pytest.mark.skipif(not can_mount(), reason="needs FUSE")
def test_a_slow_disk_is_told_from_the_import_and_from_a_sleep(trace, write, tmp_path):
    for number in range(10):
        write(f"far/package/m{number}.py", "")
    write(
        "far/package/__init__.py", "".join(f"from . import m{n}\n" for n in range(10)) + "import time; time.sleep(.3)"
    )
    with slow_mount(tmp_path / "far", tmp_path / "mount", delay_ms=8) as mount:
        report = trace(sys.executable, "-B", "-c", "import package", PYTHONPATH=mount.path)
        planted = mount.requests * 0.008
    assert report.seconds("disk") > planted * 0.6
    assert report.seconds("wait", "a timer") >= STALL * 0.95
    assert report.warnings == ["slow-filesystem"]
    assert "on fuse" in report.findings[0]["evidence"]
    assert "slow-filesystem" not in trace(sys.executable, "-B", "-c", "import package", PYTHONPATH="far").warnings


@pytest.mark.skipif(not can_mount(), reason="needs FUSE")
def test_page_faults_on_a_slow_disk_are_disk_waits(trace, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "far/weights").write_bytes(bytes(8 << 20))
    touch = "import mmap; f = open('mount/weights'); mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)[::1 << 20]"
    with slow_mount(tmp_path / "far", tmp_path / "mount", delay_ms=50, cache_s=60):
        assert trace(sys.executable, "-c", touch).seconds("disk", "the program") > 0.3


def test_waiting_on_a_named_pipe_is_not_the_disk(trace, tmp_path):
    os.mkfifo(tmp_path / "queue")
    report = trace("sh", "-c", "(sleep .3; exec > queue; sleep .3; echo) & read line < queue")
    assert report.seconds("wait") >= 0.55


def test_a_million_calls_fit_in_the_log_and_a_late_stall_is_still_seen(trace, gpu_program, write, tmp_path):
    write("main.py", (tmp_path / "main.py").read_text().replace("launch(3)", "launch(1000000)"))
    report = trace(*gpu_program, STAND_IN_BLAS_S=STALL)
    assert report.document["limits"] == []
    assert report.largest("library-setup")["where"] == "main.py:5"
    assert report.seconds("library-setup") >= STALL * 0.95


def test_real_torch_is_explained_and_unchanged(trace, variables):
    command = [sys.executable, REPOSITORY / "bench/workloads/first_call.py"]
    report = trace(*command)
    assert report.done.stdout.split()[1] == "2024909952.0"
    assert report.document["imports"][0]["package"] == "torch"
    assert report.document["imports"][0]["modules"] > 500
    assert report.seconds("library", "torch") > 0
    assert report.seconds("program") < report.wall_s / 4
    assert not set(report.warnings) - {"slow-filesystem"}  # the disk may really be cold


@pytest.mark.slow
def test_torch_compile_is_a_compiler(trace, write, tmp_path):
    write("main.py", "import torch\nf = torch.compile(lambda x: x * 2 + 1)\nprint(f(torch.ones(4)).sum().item())")
    report = trace(sys.executable, "main.py", TORCHINDUCTOR_CACHE_DIR=tmp_path / "cache")
    assert report.done.stdout == "12.0\n"
    assert report.largest("compiler", "torch.compile")["where"] == "main.py:3"
    assert "compile-cache" in report.ids
    assert report.seconds("program") < report.wall_s / 10
