"""Snapshots on the disk: nothing stays resident, no secret is stored, and a bad one only costs time."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.cold_volume import make_disk, needs_volumes
from support.lab import PYTHON, eventually, first_process

LIBRARY = "import decimal\nVALUE = 1"


@pytest.fixture
def stored(lab):
    lab.install("library.py", LIBRARY)
    assert lab.check("import library\nprint(library.VALUE)").served_by == "snapshot"
    lab.wait()
    [path] = lab.home.glob("cache/snapshots/*.snapshot")
    return path


def test_nothing_is_resident_once_it_is_saved(lab, stored):
    eventually(lambda: not lab.own_processes())
    assert lab.again(start_new_session=True).served_by == "snapshot"
    assert stored.stat().st_mode & 0o777 == 0o600


def test_the_callers_own_process_becomes_the_program(lab):
    lab.check("import os, sys\nsys.argv[1:] and print(os.getpid(), os.getppid(), os.readlink('/proc/self/exe'))")
    client = subprocess.Popen(
        [lab.glowplug, PYTHON, "main.py", "show"], stdout=subprocess.PIPE, text=True, **lab.options()
    )
    assert client.communicate()[0].split() == [str(client.pid), str(os.getpid()), os.path.realpath(PYTHON)]
    assert lab.why()["served_by"] == "snapshot"


def test_a_new_script_borrows_one_that_fits(lab, stored):
    lab.same(PYTHON, lab.write("elsewhere/copy.py", "import library\nprint(2)"), level="fork")
    assert [sorted(each["commands"])[0].split()[-1].rpartition("/")[2] for each in lab.prepared()] == ["copy.py"]
    lab.same(PYTHON, lab.write("unrelated.py", "print(3)"), level="plain")


def test_warm_builds_one_without_running_the_program(lab):
    lab.install("library.py", LIBRARY)
    lab.write("helper.py", "import library")
    lab.write("main.py", "import helper\nopen('ran', 'w')")
    result = json.loads(lab.bare(lab.glowplug, "warm", "--json", "--", PYTHON, "main.py").stdout)
    assert os.path.exists(result["snapshot"]["path"]) and not (lab.work / "ran").exists()
    assert lab.again().reason_ids == ()
    assert "library" in lab.prepared()[0]["imports"]


def test_one_is_built_during_a_long_run(lab):
    lab.install("library.py", LIBRARY)
    lab.write("main.py", "import library, sys\nsys.stdin.read()")
    command = [lab.glowplug, PYTHON, "main.py"]
    with subprocess.Popen(command, **lab.options(env={"CI": "1"}, stdin=subprocess.PIPE)) as running:
        eventually(lambda: lab.status()["snapshots"], 60)
        assert (running.poll(), lab.why()["reasons"][0]["id"]) == (None, "first_run")


def test_process_1_learns_and_is_served(lab):
    lab.install("library.py", LIBRARY)
    lab.write("main.py", "import library, os, time\nprint(os.getpid())\ntime.sleep(float(open('pause').read()))")
    lab.write("pause", "0")
    prefix = first_process()
    assert lab.run(PYTHON, "main.py", prefix=prefix).stdout == "1\n"
    assert "library" in json.loads(next(lab.home.glob("cache/profiles/*")).read_text())["imports"]
    lab.bare(lab.glowplug, "warm", "--", PYTHON, "main.py", prefix=prefix)
    result = lab.run(PYTHON, "main.py", prefix=prefix)
    assert (result.stdout, result.served_by) == ("1\n", "snapshot")


CANARY = "canary-7f3a9c51"
READS_A_SECRET = {
    "nothing": ("", "snapshot"),
    "variable": ("import os; VALUE = os.environ['TOKEN']", "template"),
    "variable in C": ("import ctypes; ctypes.CDLL(None).getenv(b'TOKEN')", "template"),
    "variable that the program sets": ("import os; VALUE = os.environ['SET_IN_CODE']", "template"),
    "scan": ("import os; VALUE = [v for k, v in os.environ.items() if k.startswith('TOK')]", "template"),
    "copy of the environment": ("import os; VALUE = dict(os.environ)", "snapshot"),
    "argument": ("import sys; VALUE = list(sys.argv)", "template"),
    "private file": ("VALUE = open('credentials').read()", "template"),
}


@pytest.mark.parametrize("name", READS_A_SECRET)
def test_no_secret_reaches_the_disk(lab, name):
    source, served_by = READS_A_SECRET[name]
    lab.install("library.py", f"VALUE = 0\n{source}")
    lab.write("credentials", CANARY).chmod(0o600)
    program = "import os\nos.environ['SET_IN_CODE'] = open('credentials').read()\nimport library\nprint(library.VALUE)"
    result = lab.check(program, CANARY, env={"TOKEN": CANARY})
    assert (result.served_by, "holds_secret" in result.reason_ids) == (served_by, served_by == "template")
    assert CANARY not in json.dumps(lab.wait())
    lab.bare(lab.glowplug, "cache", "export", lab.home / "bundle")
    assert [path for path in lab.home.rglob("*") if path.is_file() and CANARY.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(("arguments", "env"), [(["--pin=4711"], {}), ([], {"PIN": "4711"})])
def test_nothing_that_is_stored_lets_a_reader_test_a_guess(lab, arguments, env):
    """What stands for a secret is the same while the machine is up, and is another once its memory is lost."""

    def names_in_history():
        lab.again(*arguments, env=env)
        lab.wait()
        (history,) = (path for path in (lab.home / "cache/history").iterdir() if path.name != "all")
        return set(re.findall(rb"[0-9a-f]{16,}", history.read_bytes()))

    lab.check("import json, os\nos.getenv('PIN')", *arguments, env=env)
    before = names_in_history()
    assert names_in_history() == before
    for alias in Path(f"/dev/shm/glowplug-{os.geteuid()}").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if any(os.readlink(alias).encode() in name for name in before):
                alias.unlink()
    assert len(names_in_history() - before) == 1


def test_a_later_run_has_nothing_of_an_earlier_ones_environment(lab):
    lab.check("import json\nprint('TOKEN' in open('/proc/self/environ').read())", env={"TOKEN": CANARY})
    assert lab.again().stdout == "False\n"


@pytest.mark.parametrize(
    ("address", "setting", "served_by"),
    [
        ("127.0.0.1", "auto", "snapshot"),
        ("0.0.0.0", "auto", "template"),
        ("0.0.0.0", "always", "snapshot"),
        ("127.0.0.1", "never", "template"),
    ],
)
def test_a_server_gets_a_template(lab, address, setting, served_by):
    lab.env["GLOWPLUG_SNAPSHOTS"] = setting
    assert lab.check(f"import socket\nsocket.create_server(({address!r}, 0)).close()").served_by == served_by
    assert bool(lab.wait()["snapshots"]) == (served_by == "snapshot")


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset, os.SEEK_SET if offset >= 0 else os.SEEK_END)
        file.write(data)


SPOILT = {
    "empty": (lambda path: os.truncate(path, 0), "snapshot_damaged"),
    "cut": (lambda path: os.truncate(path, path.stat().st_size // 2), "snapshot_damaged"),
    "longer": (lambda path: overwrite(path, path.stat().st_size, b"x"), "snapshot_damaged"),
    "header": (lambda path: overwrite(path, 0, b"garbage!"), "snapshot_damaged"),
    "manifest": (lambda path: overwrite(path, -100, b"garbage!"), "snapshot_damaged"),
    "removed": (lambda path: path.unlink(), "snapshot_gone"),
    "writable by others": (lambda path: path.chmod(0o666), "snapshot_unsafe"),
    "someone else's": (lambda path: os.chown(path, 65534, -1), "snapshot_unsafe"),
}


@pytest.mark.parametrize("name", SPOILT)
def test_a_bad_one_is_named_and_replaced(lab, stored, name):
    if name == "someone else's" and os.getuid() != 0:
        pytest.skip("needs root")
    spoil, reason = SPOILT[name]
    spoil(stored)
    assert lab.again(level="plain").reason_ids[0] == reason
    lab.again()


def test_a_changed_library_is_noticed(lab):
    library = lab.site / "libvalue.so"

    def build(value):
        library.unlink(missing_ok=True)
        subprocess.run(
            ["gcc", "-xc", "-", "-shared", "-o", library],
            input=f"int get() {{ return {value}; }}",
            text=True,
            check=True,
        )

    build(1)
    lab.install("library.py", f"import ctypes\nget = ctypes.CDLL({str(library)!r}).get")
    lab.check("import library\nprint(library.get())")
    build(2)
    assert lab.again(level="plain").reason_ids[0] == "file_changed"
    assert lab.again().stdout == "2\n"


def test_another_number_of_cores_gets_another_snapshot(lab):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    lab.install("library.py", "import os\nCORES = len(os.sched_getaffinity(0))")
    lab.check("import library\nprint(library.CORES)")
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    assert lab.again(level="plain", prefix=one_core).reason_ids[0] == "machine_changed"
    lab.again(prefix=one_core)
    lab.again()


@needs_volumes
@pytest.mark.parametrize(
    ("size", "free_mib", "served_by"),
    [("1G", 200, "snapshot"), ("1G", 80, "template"), ("200G", 11 << 10, "snapshot"), ("200G", 9 << 10, "template")],
)
def test_the_store_leaves_a_tenth_of_a_small_disk_and_10_gib_of_a_large_one(lab, size, free_mib, served_by):
    lab.home.mkdir()
    subprocess.run(["mount", "-o", "loop", make_disk(lab.home, lab.folder / "volume", size), lab.home], check=True)
    try:
        with open(lab.home / "filler", "wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(lab.home).free - (free_mib << 20))
        assert lab.check("import json").served_by == served_by
    finally:
        lab.stop()
        subprocess.run(["umount", "-l", lab.home], check=True)


def test_the_store_keeps_to_its_cap(lab):
    lab.env["GLOWPLUG_MAX_SNAPSHOT_DISK_MIB"] = "1"
    result = lab.check("import json")
    assert (result.served_by, "no_room" in result.reason_ids, lab.wait()["snapshots"]) == ("template", True, [])
    lab.env["GLOWPLUG_MAX_SNAPSHOT_DISK_MIB"] = "40"
    for name in "csv", "shlex", "html", "base64", "heapq", "bisect":
        lab.cold_then_hot(PYTHON, lab.write(f"uses_{name}.py", f"import {name}"))
    sizes = [path.stat().st_size for path in lab.home.glob("cache/snapshots/*.snapshot")]
    assert 1 < len(sizes) < 6 and sum(sizes) <= 40 << 20
    assert sum(path.stat().st_size for path in lab.home.glob("cache/snapshots/*")) <= 40 << 20


def test_the_cap_counts_a_snapshots_real_size(lab):
    """Its guards are stored beside its memory."""
    lab.install("library.py", "import os\nfor each in range(9000): os.path.exists(f'{__file__}{each:0200}/' * 2)")
    lab.cold_then_hot(PYTHON, lab.write("first.py", "import csv"))
    lab.check("import library")
    both = sum(path.stat().st_size for path in lab.home.glob("cache/snapshots/*.snapshot"))
    lab.bare(lab.glowplug, "cache", "clear", "--", PYTHON, "main.py")
    lab.env["GLOWPLUG_MAX_SNAPSHOT_DISK_MIB"] = str((both - 200_000) >> 20)
    lab.check("import library")
    assert len(lab.wait()["snapshots"]) == 1


def test_a_run_goes_on_when_its_snapshot_is_removed(lab):
    lab.check("import sys\nprint(flush=True)\nsys.stdin.read()\nimport decimal\nprint(decimal.Decimal(1) / 4)")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([lab.glowplug, PYTHON, "main.py"], **lab.options(**pipes)) as running:
        running.stdout.readline()
        shutil.rmtree(lab.home / "cache")
        assert running.communicate()[0] == "0.25\n"


def test_clearing_one_command_leaves_the_others(lab, stored):
    lab.cold_then_hot(PYTHON, lab.write("other.py", "import csv"))
    lab.wait()
    cleared = json.loads(lab.bare(lab.glowplug, "cache", "clear", "--json", "--", PYTHON, "main.py").stdout)
    assert {each["kind"]: each["entries"] for each in cleared["holdings"]} == {"profile": 1, "snapshot": 1}
    assert not stored.exists()
    lab.same(PYTHON, lab.work / "other.py", level="fork")
    assert lab.again(level="plain").reason_ids == ("first_run",)
