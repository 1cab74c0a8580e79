"""Real interpreters, of each kind of build."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from support.machine import environment
from support.snapshot_engine import FIXTURES, Engine

IMPORTS = "import json, subprocess, threading, time; kept = list(range(50000))"
WORK = """
import decimal, zlib
kept.extend(range(500000))
thread = threading.Thread(target=lambda: kept.extend([bytes(1000) for _ in range(10000)]))
thread.start(); thread.join()
assert subprocess.getoutput("LD_PRELOAD= echo $PPID") == str(os.getpid()) and time.time() > 1e9
print(json.dumps(len(kept)), decimal.Decimal(1) / 8)
"""
PYENV = sorted(Path.home().glob(".pyenv/versions/3.*/bin/python3"))


def assert_works(engine, *python, **options):
    done = engine.resume(*python, "-c", "os.unsetenv('LD_PRELOAD')" + WORK, **options)
    assert (done.stdout, done.stderr, done.returncode) == ("560000 0.125\n", "", 0)


@pytest.mark.parametrize(
    "python",
    [
        sys.executable,
        "/usr/bin/python3",
        "python3.8",
        "python3.14",
        *(pytest.param(str(path), marks=pytest.mark.slow) for path in PYENV if path.parts[-3][:4] != "3.6."),
    ],
)
def test_python(engine, python):
    python = python if os.path.isabs(python) else environment(python) / "bin/python"
    if not os.path.exists(python):
        pytest.skip(f"needs {python}")
    engine.save_python(python, IMPORTS)
    assert_works(engine, python)


def test_a_resumed_python_can_be_saved_in_turn(engine):
    engine.save_python(sys.executable, IMPORTS)
    assert engine.resume(sys.executable, "-c", "save('second')").returncode == 0
    engine.snapshot = engine.folder / "second"
    assert_works(engine, sys.executable)


def test_on_glibc_2_17(engine):
    """A copy of conda's Python asks for the toolchain's loader."""
    old, home = environment("toolchain") / "x86_64-conda-linux-gnu/sysroot/lib64", environment("python3.8")
    python, loader = engine.folder / "python", b"/lib64/ld-linux-x86-64.so.2"
    python.write_bytes((home / "bin/python").read_bytes().replace(loader, b"./loader".ljust(len(loader), b"\0"), 1))
    python.chmod(0o755)
    (engine.folder / "loader").symlink_to(old / "ld-2.17.so")
    variables = {"LD_LIBRARY_PATH": f"{old}:{home}/lib", "PYTHONHOME": home}
    engine.save_python(python, f"{IMPORTS}; assert '2.17' in os.confstr('CS_GNU_LIBC_VERSION')", variables=variables)
    done = engine.resume(
        python, "-c", "os.unsetenv('LD_PRELOAD'); os.unsetenv('LD_LIBRARY_PATH')" + WORK, variables=variables
    )
    assert (done.stdout, done.stderr, done.returncode) == ("560000 0.125\n", "", 0)


@pytest.mark.skipif(os.getuid() != 0 or not os.path.exists("/usr/bin/python3"), reason="needs root and Debian's Python")
def test_without_privileges(built):
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        engine = Engine(shutil.copy(built / "harness.so", folder), Path(folder))
        script = shutil.copy(FIXTURES / "saved.py", folder)
        engine.save("/usr/bin/python3", script, engine.snapshot, IMPORTS, before=nobody)
        assert_works(engine, "/usr/bin/python3", before=nobody)


@pytest.mark.slow
@pytest.mark.parametrize("python", [sys.executable, "/usr/bin/python3"])
def test_between_kernels(engine, gvisor, savers, python):
    for saving in savers:
        engine.save_python(python, IMPORTS, before=saving)
        assert_works(engine, python, before=gvisor)
    assert_works(engine, python)


@pytest.mark.slow
def test_torch(engine):
    engine.save_python(sys.executable, "import torch")
    step = "x = torch.ones(300, 300, requires_grad=True); (x @ x).sum().backward(); print(x.grad[0, 0].item())"
    assert engine.resume(sys.executable, "-c", step).stdout == "600.0\n"
