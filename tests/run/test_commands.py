"""`run`, `status` and `stop` as commands: their flags, statuses, JSON and settings."""

import json
import os
import subprocess
import unittest.mock
from pathlib import Path

import pytest

from support.lab import PYTHON, eventually
from support.machine import environment

EVERYTHING = """
import atexit, json, logging, os, random, sys, warnings, zipfile
atexit.register(print, "exit handler")
z = zipfile.ZipFile("out/a.zip", "w")
z.writestr(zipfile.ZipInfo("a"), "text")
class Noisy:
    def __del__(self): print("finalised")
noisy = Noisy()
print(sys.argv, sys.path, sys.flags, sys.prefix, list(globals()), globals().get("__file__"), sorted(sys.modules))
print(warnings.filters, [(s.line_buffering, s.buffer) for s in (sys.stdin, sys.stdout, sys.stderr)], os.environ)
json.loads("{")
"""


@pytest.mark.parametrize("version", ["3.8", "3.14"])
@pytest.mark.parametrize(
    "form", [["main.py"], ["-m", "main"], ["-c", "import library" + EVERYTHING]], ids=["script", "module", "code"]
)
def test_the_oldest_and_newest_python_in_a_venv(lab, version, form):
    venv = [environment(f"python{version}") / "bin/python", "-m", "venv", "--without-pip", lab.folder / "venv"]
    subprocess.run(venv, check=True)
    lab.install("library.py", "")
    lab.write("main.py", EVERYTHING)
    lab.bare(lab.folder / "venv/bin/python", *form)  # the first run of a Python may compile its own library
    assert "JSONDecodeError" in lab.cold_then_hot(lab.folder / "venv/bin/python", *form).stderr
    assert lab.left_out() == ""


def test_the_systems_python(lab):
    if not os.path.exists("/usr/bin/python3"):
        pytest.skip("there is none")
    lab.write("main.py", EVERYTHING)
    lab.cold_then_hot("/usr/bin/python3", "main.py")


def test_other_commands_run_plainly(lab):
    for command in (
        [environment("python2.7") / "bin/python", "-c", "import os; print os.environ"],
        ["sh", "-c", "env; exit 9"],
    ):
        assert lab.cold_then_hot(*command, level="plain").reason_ids == ("not_python",)
    eventually(lambda: not lab.own_processes())


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("no-such-command", 127, "no-such-command: command not found"),
        ("./missing", 127, "./missing: No such file or directory"),
        ("./plain.txt", 126, "./plain.txt: Permission denied"),
        ("./out", 126, "./out: Is a directory"),
        ("./orphan", 127, "its interpreter was not found"),
        ("./bare-script", 4, ""),
    ],
)
def test_what_cannot_be_run_gets_a_shells_message_and_status(lab, command, status, message):
    lab.write("plain.txt", "")
    lab.write("orphan", "#!/no/such/python")
    lab.write("bare-script", "exit 4").chmod(0o755)
    for result in lab.run(command, report=True), lab.run(command):
        assert (result.status, message in result.stderr) == (status, True)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["train.py"], "Try `glowplug python train.py`"),
        (["nothing-like-it"], "`glowplug --help` lists"),
        (["--level", "fork", "python"], "glowplug: --level must follow a command"),
        (["doctor", "python", "train.py"], "A COMMAND goes after `--`"),
        (["warm", "python", "train.py"], "A COMMAND goes after `--`"),
    ],
)
def test_a_slip_gets_advice(lab, arguments, advice):
    result = lab.bare(lab.glowplug, *arguments)
    assert result.status != 0 and advice in result.stderr


@pytest.mark.parametrize("command", ["run --report", "trace --json", "trace --html", "cache export"])
@pytest.mark.parametrize(("name", "content"), [("train.py", "pass"), ("launch", "#!/bin/sh"), ("python", "\x7fELF")])
def test_a_program_is_not_taken_for_an_output_file(lab, command, name, content):
    program = lab.write(name, content)
    before = program.read_bytes()
    result = lab.bare(lab.glowplug, *command.split(), name, *([] if "cache" in command else ["true"]))
    assert result.status != 0 and "It was left as it is" in result.stderr
    assert program.read_bytes() == before


def test_the_report(lab):
    client = lab.start("sh", "-c", "kill -9 $$")
    assert client.wait() == -9
    assert json.loads(client.report.read_text()) == {
        "schema": 1,
        "level": "plain",
        "served_by": "none",
        "reason": unittest.mock.ANY,
        "reason_id": "not_python",
        "exit": 137,
    }


@pytest.mark.parametrize("arguments", [["--level", "high", "true"], [], ["--report", "/no/where", "touch", "out/ran"]])
def test_bad_usage_is_glowplugs_own_failure(lab, arguments):
    result = lab.bare(lab.glowplug, "run", *arguments)
    assert (result.status, result.files, result.stderr.startswith("glowplug: ")) == (125, {}, True)


def test_disable(lab):
    lab.check("print(1)", level="plain", report=True, env={"GLOWPLUG_DISABLE": "1"})
    assert not lab.home.exists()


def test_status_and_stop(lab):
    assert lab.status().items() >= {"schema": 1, "snapshots": [], "templates": [], "spares": [], "hold": None}.items()
    lab.env["GLOWPLUG_SNAPSHOTS"] = "never"
    lab.check("import json")
    [template] = lab.wait()["templates"]
    assert (template["imports"], template["gpu_memory_mib"]) == (["json"], 0)
    assert template["memory_mib"] > 1
    assert 1790 <= template["expires_in_s"] <= 1800
    process = Path(f"/proc/{template['pid']}")
    assert (process / "cmdline").read_bytes().rstrip(b"\0") == b"glowplug: keeper"
    assert os.readlink(process / "cwd") == "/"
    assert str(template["pid"]) in lab.bare(lab.glowplug, "status").stdout
    lab.stop()
    assert (lab.own_processes(), list(lab.home.glob("run/*"))) == ([], [])


def test_templates_leave_when_idle(lab):
    lab.env.update(GLOWPLUG_TEMPLATE_IDLE="2s", GLOWPLUG_SNAPSHOTS="never")
    lab.run(PYTHON, lab.write("main.py", "pass"))
    assert len(lab.wait()["templates"]) == 1
    eventually(lambda: not lab.own_processes())


def test_templates_are_capped_in_number_and_memory(lab):
    lab.write("glowplug.toml", "max_templates = 2\nsnapshots = 'never'", lab.home)
    for module in ("json", "csv", "shlex"):
        lab.run(PYTHON, lab.write(f"uses_{module}.py", f"import {module}"))
        held = lab.wait()["templates"]
    assert sorted(template["imports"] for template in held) == [["csv"], ["shlex"]]
    lab.run(PYTHON, lab.write("main.py", "import html"), env={"GLOWPLUG_MAX_TEMPLATE_MEMORY_MIB": "1"})
    assert lab.wait()["templates"] == []


def test_a_long_run_gets_a_snapshot_too(lab):
    lab.env["GLOWPLUG_LONG_RUN"] = "0s"
    lab.check("import json")


def test_one_liners_get_none(lab):
    assert lab.cold_then_hot(PYTHON, "-c", "import os; print(1)", level="plain").reason_ids == ("little_to_gain",)
    assert lab.prepared() == []


def test_a_setting_that_makes_no_sense_is_named(lab):
    lab.write("glowplug.toml", "\n# note\nspares = 'sometimes'", lab.home)
    result = lab.bare(lab.glowplug, PYTHON, "-c", "print(1)")
    assert (result.status, result.stdout) == (125, "")
    assert 'glowplug.toml, line 2, is "sometimes", but must be one of auto, always, never' in result.stderr


def test_no_value_of_a_variable_is_written_down(lab):
    lab.install("library.py", "import os; os.environ.get('TOKEN')")
    lab.check("import library", "secret-argument", env={"TOKEN": "secret-one"})
    lab.again(level="plain", env={"TOKEN": "secret-two"})
    assert "secret-" not in json.dumps(lab.wait())
    written = lab.home.rglob("*")
    assert [path for path in written if path.is_file() and b"secret-" in path.read_bytes()] == []
