"""Each way to install glowplug, into a clean place, followed by its main job. GLOWPLUG_WHEEL saves a build."""

import os
import re
import sys
import zipfile
from pathlib import Path

import pytest

from support.cuda_builds import call
from support.lab import Lab
from support.machine import REPOSITORY, environment

PROGRAM = "import decimal, sys; print(decimal.Decimal(1) / 8, sys.prefix)"
# pipx takes no URL that lacks a host.
GIT_URL = f"git+file://localhost{REPOSITORY}"


def tool(name):
    return environment("installers") / "bin" / name


@pytest.fixture(scope="module")
def wheel(request, tmp_path_factory):
    if "GLOWPLUG_WHEEL" in os.environ:
        return Path(os.environ["GLOWPLUG_WHEEL"]).resolve()
    if not request.config.getoption("--slow"):
        pytest.skip("building the wheel takes minutes; add --slow, or set GLOWPLUG_WHEEL")
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "pip", "wheel", "--wheel-dir", folder, REPOSITORY)
    return next(folder.glob("*.whl"))


def does_its_job(program, folder, python=sys.executable):
    lab = Lab(str(program), folder)
    try:
        assert lab.cold_then_hot(python, lab.write("main.py", PROGRAM)).stdout.startswith("0.125 ")
        call(python, "-m", "venv", "--without-pip", folder / "enabled")
        enabled = folder / "enabled/bin/python"
        expected = lab.bare(enabled, "main.py")
        assert lab.bare(program, "enable", "--python", enabled).status == 0
        for served_by in "none", "snapshot":
            assert (lab.bare(enabled, "main.py"), lab.why()["served_by"]) == (expected, served_by)
            lab.wait()
    finally:
        lab.stop()


def installed(folder, base, *requirement):
    """The Python of a new venv, into which its own pip has installed the requirement."""
    call(base, "-m", "venv", folder / "venv")
    call(folder / "venv/bin/python", "-m", "pip", "install", *requirement, cwd=folder)
    return folder / "venv/bin/python"


def test_the_wheel_can_be_carried_to_an_old_offline_cluster(wheel):
    assert wheel.name.endswith("-py3-none-manylinux2014_x86_64.whl")
    assert wheel.stat().st_size < 5_000_000
    verdict = " ".join(call(tool("auditwheel"), "show", wheel).split())
    assert 'is consistent with the following platform tag: "manylinux_2_17_x86_64"' in verdict
    with zipfile.ZipFile(wheel) as archive:
        (metadata,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        assert b"Requires-Dist" not in archive.read(metadata)
        assert b"libarchive" in archive.read(metadata.replace("METADATA", "licenses/NOTICES"))


@pytest.mark.parametrize("version", ["3.8", "3.14"])
def test_pip_offline(wheel, tmp_path, version):
    python = installed(tmp_path, environment(f"python{version}") / "bin/python", "--no-index", wheel)
    program = tmp_path / "venv/bin/glowplug"
    assert not re.search("RPATH|RUNPATH", call("readelf", "--dynamic", program))
    assert (tmp_path / "venv/share/man/man1/glowplug.1").read_text() == call(program, "--man")
    assert call(python, "-c", "import glowplug; print(glowplug.start('cpu').wait())", cwd=tmp_path) == "False\n"
    does_its_job(program, tmp_path, python)


@pytest.fixture(params=["wheel", pytest.param("git URL", marks=pytest.mark.slow)])
def requirement(request):
    return request.getfixturevalue("wheel") if request.param == "wheel" else GIT_URL


def test_pipx(requirement, tmp_path):
    places = {f"PIPX_{name}": str(tmp_path / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    call(tool("pipx"), "install", requirement, env={**os.environ, **places})
    assert (tmp_path / "MAN_DIR/man1/glowplug.1").exists()
    does_its_job(tmp_path / "BIN_DIR/glowplug", tmp_path)


def test_uv_tool_and_a_uv_venv(requirement, tmp_path):
    places = {f"UV_{name}": str(tmp_path / name) for name in ("TOOL_DIR", "TOOL_BIN_DIR", "CACHE_DIR")}
    variables = {
        **os.environ,
        **places,
        "UV_OFFLINE": str(int(isinstance(requirement, Path))),
        "UV_PYTHON": sys.executable,
    }
    call(tool("uv"), "tool", "install", requirement, env=variables)
    call(tool("uv"), "venv", tmp_path / "venv", env=variables)
    does_its_job(tmp_path / "TOOL_BIN_DIR/glowplug", tmp_path, tmp_path / "venv/bin/python")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["source archive", "git URL"])
def test_pip_from_source(tmp_path, source):
    requirement = GIT_URL
    if source == "source archive":
        call(tool("python"), "-m", "build", "--sdist", "--outdir", tmp_path, REPOSITORY)
        (requirement,) = tmp_path.glob("*.tar.gz")
    python = installed(tmp_path, sys.executable, "--no-cache-dir", requirement)
    does_its_job(tmp_path / "venv/bin/glowplug", tmp_path, python)
