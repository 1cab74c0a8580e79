import fcntl
import os
import shutil
import subprocess

import pytest

from support.machine import REPOSITORY, environment
from support.snapshot_engine import FIXTURES, Engine, build_harness, compile_with


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A folder with the harness, program.c in two kinds, and two tiny libraries. Parallel workers share it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "snapshot-engine"
    folder.mkdir(exist_ok=True)
    toolchain = environment("toolchain")
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "harness.so").exists():
            for name, flags in (("movable", ["-fPIE", "-pie"]), ("fixed", ["-fno-PIE", "-no-pie"])):
                libraries = ["-ldl", "-lm", "-pthread"]
                compile_with(toolchain, "gcc", *flags, FIXTURES / "program.c", "-o", folder / name, *libraries)
            for name, number in (("first.so", b"100"), ("second.so", b"200")):
                source = b"int number = %s;" % number
                compile_with(toolchain, "gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / name, input=source)
            build_harness(toolchain, folder)
    return folder


@pytest.fixture
def engine(built, tmp_path):
    return Engine(built / "harness.so", tmp_path)


@pytest.fixture
def program(built):
    return built / "movable"


def usable(command, need):
    if not shutil.which(command[0]) or subprocess.run([*command, "true"], capture_output=True).returncode != 0:
        pytest.skip(f"needs {need}")
    return command


@pytest.fixture(scope="session")
def gvisor():
    """Runs the rest of a command in a sandbox that shares our files."""
    return usable(["env", "SHARE_FILES=1", REPOSITORY / "tools/in_gvisor"], "runsc and root")


@pytest.fixture(scope="session")
def savers(gvisor):
    """Where a snapshot that gVisor can resume may be saved. Its systrap platform lacks Linux's highest addresses."""
    maps = subprocess.run([*gvisor, "cat", "/proc/self/maps"], capture_output=True, text=True).stdout
    return [gvisor] if "[usertrap]" in maps else [[], gvisor]


@pytest.fixture(scope="session")
def own_mounts():
    """Given shell commands that mount something, gives a command that runs the rest where they have."""
    unshare = usable(["unshare", "--mount"], "root")
    return lambda script: [*unshare, "sh", "-ec", f'{script}; exec "$@"', "sh"]


@pytest.fixture(scope="session")
def fixed_addresses():
    return usable(["setarch", "-R"], "leave to turn address randomization off")
