"""A run at level `plain` from a remote filesystem: what is fetched for it, and that none of it is ever stale."""

import json
import os
import subprocess
import time

import pytest

from support.lab import PYTHON, Lab
from support.slow_mount import can_mount, slow_mount

pytestmark = pytest.mark.skipif(not can_mount(), reason="needs FUSE")

MODULES = 30
# It waits for a line, so that the test decides what happens between read-ahead and the imports.
PROGRAM = f"""
import ctypes, importlib, os, sys
print(flush=True), sys.stdin.readline()
import package
values = [importlib.import_module(f"package.m{{index}}").VALUE for index in range({MODULES})]
folder = package.__path__[0]
print(sum(values), open(folder + "/data.txt").read(), ctypes.CDLL(folder + "/libbig.so").touch())
print(bool(importlib.util.find_spec("package.added")), len(os.listdir("/proc/self/fd")), flush=True)
sys.stdin.readline()
"""
LIBRARY = """
const char table[24 << 20] = {1};
int touch() {
  int sum = 0;
  for (int at = 8 << 20; at < 10 << 20; at += 4096) sum += ((const volatile char*)table)[at];
  return sum;
}"""


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    for name in ("kept", "changed"):
        package = folder / name / "site-packages/package"
        package.mkdir(parents=True)
        (package / "__init__.py").write_text("import importlib.util")
        (package / "data.txt").write_text("data")
        for index in range(MODULES):
            (package / f"m{index}.py").write_text("VALUE = 1")
        build = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", package / "libbig.so"]
        subprocess.run(build, input=LIBRARY, text=True, check=True)
        subprocess.run([PYTHON, "-m", "compileall", "-q", package], check=True)
    time.sleep(2)  # what has only just changed is never handed over
    return folder


@pytest.fixture
def lab(glowplug, tmp_path):
    lab = Lab(glowplug, tmp_path)
    lab.write("main.py", PROGRAM)
    lab.env.update(PYTHONPATH=str(tmp_path / "mount/site-packages"), PYTHONDONTWRITEBYTECODE="1")
    yield lab
    lab.stop()


def cold_run(lab, source, meanwhile=lambda _package: None):
    """The output, the bytes that were read in all, and the requests that the program had to make itself."""
    with slow_mount(source, lab.folder / "mount", delay_ms=0, cache_s=60) as mount:
        client = lab.start("--level=plain", PYTHON, "main.py", stdin=subprocess.PIPE)
        client.stdout.readline()
        lab.wait()
        meanwhile(mount.path / "site-packages/package")
        before = mount.requests
        print(file=client.stdin, flush=True)
        output = client.stdout.readline() + client.stdout.readline()
        requests = mount.requests - before
        client.communicate("\n")
        lab.wait()
        return output, mount.bytes_read, requests


def test_the_program_finds_modules_data_and_the_used_part_of_a_library_fetched(lab, install):
    output, bytes_read, requests = cold_run(lab, install / "kept")
    assert output == "30 data 0\nFalse 4\n" and requests > 4 * MODULES
    files = json.loads(next(lab.home.glob("cache/profiles/*")).read_text())["files"]
    assert [name for name in map(os.path.basename, files) if name in ("m0.py", "data.txt")] == ["m0.py", "data.txt"]

    ours = cold_run(lab, install / "kept")
    assert ours[0] == output and ours[1] < 1.3 * bytes_read and ours[2] < 12, (ours, bytes_read)


def test_what_changes_after_it_was_fetched_is_read_afresh(lab, install):
    def change(package):
        # The same size and time, as in a reproducible build, so that Python itself would accept the old bytecode.
        before = (package / "m7.py").stat()
        (package / "m7.py").write_text("VALUE = 5")
        os.utime(package / "m7.py", ns=(before.st_atime_ns, before.st_mtime_ns))
        subprocess.run([PYTHON, "-m", "compileall", "-qf", package / "m7.py"], check=True)
        (package / "added.py").write_text("")

    cold_run(lab, install / "changed")
    assert cold_run(lab, install / "changed", change)[0] == "34 data 0\nTrue 4\n"
