"""`glowplug run --verify`."""

import os
import pty
import socket
import subprocess

import pytest

from support.lab import PYTHON

SAME = "The bare command and glowplug's run at level fork did the same.\n"
SAME_BUT = "did the same, but for what differs between bare runs too."
# A difference on purpose: only a prepared run has frozen the objects of its imports.
IS_OURS = "import gc, json\nis_ours = gc.get_freeze_count() > 1000\n"


def verify(lab, source, **options):
    lab.write("main.py", source)
    return lab.bare(lab.glowplug, "run", "--verify", PYTHON, "main.py", **options)


def test_no_difference_takes_three_runs_with_the_same_input(lab):
    source = "import json, sys; text = sys.stdin.read(); print(text); open('out/a', 'a').write(f'{len(text)} ')"
    result = verify(lab, source + "; sys.exit(3)", input="text\n" * 60_000)
    assert (result.status, result.stdout, result.files["a"][0]) == (0, SAME, b"300000 " * 3)
    steps = [line.removeprefix("glowplug: verifying: ") for line in result.stderr.splitlines()]
    assert steps == ["run 1, observed", "run 2, bare", "waiting for the preparation", "run 3, prepared"]


def test_each_difference_is_shown(lab):
    source = """
import sys
print("same"), print(is_ours), print("same too", file=sys.stderr)
open("out/a", "w").write(str(is_ours))
open("out/log", "a").write(f"ours: {is_ours}\\n")
if is_ours:
    open("out/extra.txt", "w")
sys.exit(is_ours)
"""
    result = verify(lab, IS_OURS + source)
    assert result.status == 1
    for expected in ("exit status", "standard output, line 2\n  bare:     False\n  glowplug: True", "out/a"):
        assert expected in result.stdout
    assert "out/log, line 1\n  bare:     ours: False\n  glowplug: ours: True" in result.stdout
    assert "out/extra.txt\n  bare:     untouched" in result.stdout
    assert "standard error" not in result.stdout


@pytest.mark.parametrize("kind", ["terminal", "pipe", "socket", "file"])
def test_the_command_gets_the_callers_kind_of_stream(lab, kind):
    source = """
import os, stat, sys
names = {stat.S_IFIFO: "pipe", stat.S_IFSOCK: "socket", stat.S_IFREG: "file"}
kinds = {"terminal" if os.isatty(fd) else names[stat.S_IFMT(os.fstat(fd).st_mode)] for fd in range(3)}
print(is_ours, *kinds, repr(sys.stdin.read()))
"""
    lab.write("main.py", IS_OURS + source)
    if kind == "terminal":
        ours, theirs = pty.openpty()
    elif kind == "pipe":
        ours, theirs = os.pipe()
    elif kind == "socket":
        ours, theirs = (end.detach() for end in socket.socketpair())
        with socket.socket(fileno=os.dup(ours)) as end:
            end.shutdown(socket.SHUT_WR)
    else:
        theirs, ours = (os.open(lab.folder / "shown", os.O_RDWR | os.O_CREAT) for _ in range(2))
    streams = {"stdout": theirs, "stderr": theirs, **({"input": b""} if kind == "pipe" else {"stdin": theirs})}
    done = subprocess.run([lab.glowplug, "run", "--verify", PYTHON, "main.py"], timeout=120, **lab.options(**streams))
    shown = b""
    while b"glowplug: True" not in shown and done.returncode == 1:
        shown += os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert f"bare:     False {kind} ''" in shown.decode()


LOGGER = """
import datetime, os, tempfile, time
print(datetime.datetime.now(), "loss", loss, f"took {time.process_time():.9f}s")
folder = tempfile.mkdtemp(dir="out")
open(f"{folder}/run-{time.time_ns()}.log", "w").write(f"{time.time()},{loss}\\n")
open("out/history", "a").write(f"{os.getpid()} done\\n")
"""


def test_times_and_run_folders_are_no_difference(lab):
    result = verify(lab, "loss = 1.25" + LOGGER)
    assert (result.status, SAME_BUT in result.stdout) == (0, True), result.stdout
    assert "What differs between two bare runs was not checked" in result.stdout


def test_a_result_beside_a_time_is_still_compared(lab):
    result = verify(lab, IS_OURS + "loss = 1.25 + is_ours" + LOGGER)
    assert result.status == 1
    found = result.stdout.partition("was not checked")[0]
    assert ("standard output, line 1" in found, ".log, line 1" in found, "history" in found) == (True, True, False)


def test_what_is_fresh_when_bare_must_not_be_frozen_when_prepared(lab):
    result = verify(lab, IS_OURS + "import random\nprint('noise', 0.123456 if is_ours else random.random())")
    assert (result.status, "fresh in each bare run, but frozen" in result.stdout) == (1, True), result.stdout


@pytest.mark.parametrize(("last_line", "status"), [("'done'", 0), ("is_ours", 1)])
def test_outputs_of_varying_length_are_compared_by_the_lines_that_they_share(lab, last_line, status):
    source = (
        f"import os\nopen('out/.runs', 'a').write('x')\nprint('wait\\n' * os.path.getsize('out/.runs'), {last_line})"
    )
    assert verify(lab, IS_OURS + source).status == status
