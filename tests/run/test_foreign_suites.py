"""Suites that others wrote have the same outcome, test by test, bare and prepared."""

import os
import re
import subprocess

import pytest

from support.lab import PYTHON

# Debian's libpython3.11-testsuite supplies this one's `test` package.
SYSTEM_PYTHON = os.environ.get("PYTHON_WITH_TEST_PACKAGE", "/usr/bin/python3")
QUICK = "atexit random sys os import warnings traceback runpy inspect tempfile posix"
SLOW = """signal threading logging importlib gc weakref finalization locale time resource fcntl site builtin pkgutil
    zipimport sysconfig getpass faulthandler fileio file select thread threading_local sys_settrace exceptions module
    json argparse contextlib subprocess multiprocessing_spawn multiprocessing_forkserver concurrent_futures"""


def compare(lab, command, select_nothing, pattern):
    def outcomes(result):
        return dict(re.findall(pattern, result.stdout + result.stderr, re.MULTILINE | re.DOTALL))

    lab.env.update(PYTHONPATH=None, GLOWPLUG_SNAPSHOTS="always")  # some import too little to be worth one
    lab.env["PYTHONUSERBASE"] = str(lab.folder / "user")  # test_site makes this folder
    expected = lab.bare(*command)
    bare = outcomes(expected)
    assert bare
    lab.run(*command, *select_nothing)  # enough to see its imports
    levels = []
    while len(levels) < 3 and "fork" not in levels:  # a suite that reads its arguments is learned by a whole run
        lab.wait()
        result = lab.run(*command)
        ours = outcomes(result)
        differing = {
            name: (bare.get(name), ours.get(name)) for name in {*bare, *ours} if bare.get(name) != ours.get(name)
        }
        assert (differing, result.status) == ({}, expected.status), (result.level, result.stderr[-3000:])
        levels.append(result.level)
    assert "fork" in levels, result.reason


@pytest.mark.parametrize(
    "name", [*QUICK.split(), *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW.split())]
)
def test_cpython(lab, name):
    if subprocess.run([SYSTEM_PYTHON, "-c", "import test.test_sys"], capture_output=True).returncode:
        pytest.skip(f"{SYSTEM_PYTHON} has no test package")
    command = [SYSTEM_PYTHON, "-m", "unittest", "-v", f"test.test_{name}"]
    compare(
        lab, command, ["-k", "no such test"], r"^\w+ \((test\.[\w.]+)\).*?\b(ok$|FAIL$|ERROR$|skipped|expected failure)"
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["random", "linalg"])
def test_numpy(lab, name):
    command = [PYTHON, "-m", "pytest", "-v", "-p", "no:cacheprovider", "-m", "not slow", "--pyargs", f"numpy.{name}"]
    compare(lab, command, ["-k", "nosuchtest"], r"(::[^\n]+?) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)")
