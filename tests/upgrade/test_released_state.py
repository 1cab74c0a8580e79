"""What the released version stored still opens.

`released/` is what it left after one run of PROGRAM under CPython 3.12, with the lab at /mnt, and a bundle of that.
In the profile, the prefix of that Python was rewritten to /opt/env.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.lab import Lab

RELEASED = Path(__file__).with_name("released")
# Only a profile can tell which module this imports.
PROGRAM = """
import sys
sys.addaudithook(lambda event, arguments: event == "compile" and "library" in str(arguments[1]) and print("compiled"))
print(__import__("yrarbil"[::-1]).VALUE)
"""
COMMAND = ["/mnt/python", "main.py"]


def at_mnt(lab):
    """Profiles and bytecode belong to paths, so the lab must be where it was."""
    (lab.folder / "python").symlink_to(sys.executable)
    lab.install("library.py", "VALUE = 7\n")
    lab.write("main.py", PROGRAM)
    lab.env.update(PYTHONPATH="/mnt/site-packages", PYTHONDONTWRITEBYTECODE="1")
    enter = 'mount --bind "$0" /mnt && cd /mnt/work && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", enter, lab.folder]


@pytest.fixture
def lab(glowplug, tmp_path):
    lab = Lab(glowplug, tmp_path)
    yield lab
    lab.stop()


@pytest.fixture(params=["folder", "bundle"])
def prefix(request, lab):
    prefix = at_mnt(lab)
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a mount namespace")
    if request.param == "folder":
        shutil.copytree(RELEASED / "cache", lab.home / "cache")
    else:
        done = lab.bare(lab.glowplug, "cache", "import", "--json", RELEASED / "warm.glowplug", prefix=prefix)
        assert json.loads(done.stdout)["left"] == []
    return prefix


def test_its_profile_gives_a_snapshot_its_imports(lab, prefix):
    assert lab.bare(lab.glowplug, "warm", "--", *COMMAND, prefix=prefix).status == 0
    assert "library" in lab.prepared()[0]["imports"]
    result = lab.run(*COMMAND, prefix=prefix)
    assert (result.stdout, result.served_by) == ("7\n", "snapshot"), result.reason


@pytest.mark.skipif(sys.version_info[:2] != (3, 12), reason="the bytecode is that of CPython 3.12")
def test_its_bytecode_is_used(lab, prefix):
    assert lab.bare(*COMMAND, prefix=prefix).stdout == "compiled\n7\n"
    assert lab.run(*COMMAND, prefix=prefix, flags=["--level=plain"]).stdout == "7\n"


def test_its_settings_are_all_known_and_hold(lab):
    lab.home.mkdir()
    shutil.copy(RELEASED / "glowplug.toml", lab.home)
    lab.write("main.py", "print(7)")
    assert lab.on_terminal(sys.executable, "main.py").split() == ["7"]
    assert lab.why()["reasons"][0]["id"] == "setting"
