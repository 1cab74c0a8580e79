"""`glowplug enable` and `disable`, on virtual environments that the tests make."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.descendants import add_job, starts
from support.lab import PYTHON
from support.machine import environment
from support.packages import tarred, wheel


def make_environment(lab, base=PYTHON):
    subprocess.run([base, "-m", "venv", "--without-pip", lab.folder / "it's ä venv"], check=True)
    add_job(lab)
    return str(lab.folder / "it's ä venv/bin/python")


@pytest.fixture
def python(lab):
    return make_environment(lab)


def switch(lab, word, python, glowplug=None):
    result = lab.bare(glowplug or lab.glowplug, word, "--python", python)
    assert (result.status, result.stderr) == (0, "")
    return result.stdout


def files_of(python):
    return {path: path.is_file() and path.read_bytes() for path in Path(python).parents[1].rglob("*")}


def runs(lab):
    return sum(lab.wait()["runs"]["by_level"].values())


def check_resumed_once_enabled(lab, python, *command, **options):
    expected = lab.bare(*command, **options)
    switch(lab, "enable", python)
    for _ in range(2):
        assert lab.bare(*command, **options) == expected
        lab.wait()
    assert starts(lab) == ["afresh", "afresh", "resumed"], lab.why()


@pytest.mark.parametrize("version", [None, "3.8", "3.14"])
def test_plain_python_is_resumed_and_looks_bare(lab, version):
    python = make_environment(lab, environment(f"python{version}") / "bin/python" if version else PYTHON)
    check_resumed_once_enabled(lab, python, python, "job.py", "", os.fsdecode(b"\xff"), env={"LANG": "C"})


def test_a_console_script_keeps_its_name(lab, python):
    (lab.folder / "venv").symlink_to(Path(python).parents[1])
    lab.write("tool", f"#!{lab.folder}/venv/bin/python -u\n{(lab.work / 'job.py').read_text()}")
    check_resumed_once_enabled(lab, python, "./tool", "argument")


def test_disable_leaves_every_byte_as_it_was_and_doctor_shows_both(lab, python):
    def state():
        return json.loads(lab.bare(lab.glowplug, "doctor", "--json", "--python", python).stdout)["facts"]["enabled"]

    before = files_of(python)
    said = switch(lab, "enable", python)
    assert switch(lab, "enable", python) == said
    lab.bare(python, "job.py")
    lab.wait()
    [added] = files_of(python).keys() - before.keys()
    assert (str(added) in said, state()) == (True, "on")
    assert str(added) in switch(lab, "disable", python)
    assert (files_of(python), state()) == (before, "off")
    assert "not enabled" in switch(lab, "disable", python)


def test_what_has_nothing_to_gain_or_is_under_way_does_not_start_again(lab, python):
    lab.write("late.py", "import site\nopen('out/ran', 'a').write('once')\nsite.main()")
    cases = [
        ([python, "-c", "pass"], {}),
        ([python], {"input": "import job"}),
        ([python, "job.py"], {"env": {"GLOWPLUG_DISABLE": "1"}}),
        ([python, "-S", "late.py"], {}),
    ]
    if shutil.which("strace") and lab.bare("strace", "-o/dev/null", "true").status == 0:
        cases.append((["strace", "-o/dev/null", python, "job.py"], {}))
    expected = [lab.bare(*command, **options) for command, options in cases]
    switch(lab, "enable", python)
    assert [lab.bare(*command, **options) for command, options in cases] == expected
    assert runs(lab) == 0


@pytest.mark.parametrize("variables", [{}, {"GLOWPLUG_HOME": "/proc/none"}, {"GLOWPLUG_LEVEL": "nonsense"}])
def test_a_python_that_glowplug_leaves_alone_does_not_come_back(lab, python, variables):
    commands = [[python, "job.py"], [python, "-i", "job.py"]]
    expected = [lab.bare(*command, env=variables) for command in commands]
    switch(lab, "enable", python)
    assert [lab.bare(*command, env=variables) for command in commands] == expected


def test_glowplug_before_an_enabled_python_makes_one_run(lab, python):
    switch(lab, "enable", python)
    assert [lab.run(python, "job.py").level, runs(lab), lab.run(python, "job.py").level] == ["plain", 1, "fork"]
    starts(lab)
    lab.bare(lab.glowplug, "run", "--verify", python, "job.py")
    assert set(starts(lab)) == {"afresh", "resumed"}


def test_python_works_in_silence_without_a_working_glowplug(lab, python):
    expected = lab.bare(python, "job.py")
    copy = Path(shutil.copy(lab.glowplug, lab.folder / "glowplug"))
    whole = copy.read_bytes()
    switch(lab, "enable", python, copy)
    for content in whole[:5000], b"", b"#!/bin/sh\necho broken; exit 1":
        copy.write_bytes(content)
        assert lab.bare(python, "job.py") == expected
    copy.rename(lab.folder / "moved")
    assert (lab.bare(python, "job.py"), runs(lab)) == (expected, 0)
    (lab.folder / "moved").rename(copy).write_bytes(whole)  # as an upgrade would
    assert (lab.bare(python, "job.py"), runs(lab)) == (expected, 1)


def test_bad_input_changes_nothing(lab, python):
    [site] = Path(python).parents[1].glob("lib/*/site-packages")
    (site / "00-glowplug.pth").write_text("# mine")
    before = files_of(python)
    for word in "enable", "disable":
        for program, said in (python, "not written by glowplug"), ("true", "not a Python"), ("./none", "No such file"):
            result = lab.bare(lab.glowplug, word, "--python", program)
            assert (result.status, said in result.stderr) == (2, True), result
    assert files_of(python) == before


EMBEDS_PYTHON = """
#include <Python.h>
int main(int count, char** words) {
  puts("before Python");
  fflush(stdout);
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  PyConfig_SetBytesArgv(&config, count - 1, words + 1);
  Py_InitializeFromConfig(&config);
  int status = Py_RunMain();
  puts("after Python");
  return status;
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["host", "python-host"])
def test_a_program_that_embeds_python_goes_on_as_it_is(lab, python, name):
    lab.write("host.c", EMBEDS_PYTHON)
    flags = lab.bare(Path(PYTHON).with_name("python3-config"), "--includes", "--ldflags", "--embed").stdout.split()
    assert lab.bare("cc", "host.c", "-o", name, *flags, f"-Wl,-rpath,{Path(PYTHON).parents[1]}/lib").status == 0
    command = [f"./{name}", python, "job.py"]
    expected = lab.bare(*command)
    assert "venv/lib" in expected.stdout
    switch(lab, "enable", python)
    assert (lab.bare(*command), runs(lab)) == (expected, 0)
    for _ in range(2):
        lab.same(*command, level=None, expected=expected)


def conda_package_of(lab, python, version):
    folder = lab.bare(python, "-c", "import sys; print('lib/python%d.%d/site-packages' % sys.version_info[:2])")
    module = f"{folder.stdout.strip()}/demo.py"
    index = {"name": "demo", "version": str(version), "build": "0", "build_number": 0, "subdir": "linux-64"}
    members = {module: b"VERSION = %d" % version, "info/files": module.encode()}
    path = lab.folder / f"demo-{version}-0.tar.bz2"
    path.write_bytes(tarred({**members, "info/index.json": json.dumps(index).encode()}, "w:bz2"))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pip", "uv", "conda"])
def test_an_installer_upgrades_what_is_in_a_snapshot(lab, python, installer):
    prefix = Path(python).parents[1]
    lab.env.update(HOME=str(lab.folder), CONDA_PKGS_DIRS=str(lab.folder / "packages"))
    lab.bare(python, "-m", "ensurepip")
    if installer == "conda":
        lab.write("conda-meta/history", "", prefix)
    switch(lab, "enable", python)
    lab.write("main.py", "import demo\nprint(demo.VERSION)")
    for version in 1, 2, 3:  # by the third, pip itself is resumed
        built = wheel(lab.folder / str(version), "demo", {"demo.py": b"VERSION = %d" % version})
        again = ["install", "--no-index", "--force-reinstall", built]
        if installer == "conda":
            package = conda_package_of(lab, python, version)
            done = lab.bare(environment("launchers") / "bin/conda", "install", "-y", "--offline", "-p", prefix, package)
            shutil.rmtree(next(prefix.glob("lib/*/site-packages")) / "__pycache__", ignore_errors=True)
        elif installer == "uv":
            done = lab.bare(environment("installers") / "bin/uv", "pip", *again, "--python", python)
        else:
            done = lab.bare(python, "-m", "pip", *again)
        assert done.status == 0, done.stderr
        for level in "plain", "fork":
            assert (lab.bare(python, "main.py").stdout, lab.why()["level"]) == (f"{version}\n", level)
            lab.wait()
