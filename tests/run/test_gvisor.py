"""Under gVisor, which several GPU clouds use. Its /proc and its pipes differ from Linux's."""

import json
import os
import shutil
import subprocess

import pytest

from support.lab import PYTHON
from support.machine import REPOSITORY

INSIDE = """
import os, pty, signal, subprocess, sys
from pathlib import Path
from support.lab import PYTHON, Lab, eventually, is_alive
from support.shared_gpus import ON_A_GPU, add_gpus

lab = add_gpus(Lab(sys.argv[1], Path(sys.argv[2])), Path(sys.argv[3]))
level = sys.argv[4]
lab.env["GLOWPLUG_SPARES"] = "always" if level == "context" else "never"
"""


@pytest.fixture(params=["fork", "context"])
def level(request):
    return request.param


@pytest.fixture
def in_sandbox(glowplug, tmp_path, driver, level):
    """Runs Python source that has a `lab` in a sandbox without a network, and returns the JSON that it prints."""
    if not shutil.which("runsc") or os.geteuid() != 0:
        pytest.skip("needs runsc and root")

    def run(*command):
        environment = {**os.environ, "PYTHONPATH": str(REPOSITORY / "tests")}
        command = [REPOSITORY / "tools/in_gvisor", *command]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)

    def run_source(source):
        done = run(PYTHON, "-c", INSIDE + source, glowplug, tmp_path, driver, level)
        if done.returncode != 0 and run("/bin/true").returncode != 0:
            pytest.skip("runsc cannot make a sandbox here")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run_source


def test_a_second_run_is_prepared_and_dies_with_its_client(in_sandbox, level):
    source = """
lab.check(ON_A_GPU + "import os, sys\\nprint('hi', flush=True)\\nsys.stdin.read()", level=level)
lab.write("main.py", ON_A_GPU + "import os, sys\\nprint(os.getpid(), flush=True)\\nsys.stdin.read()")
lab.wait()
client = lab.start(PYTHON, "main.py", stdin=subprocess.PIPE)
program = int(client.stdout.readline())
client.kill()
eventually(lambda: not is_alive(program))
lab.wait()
print(f'"{lab.why()["level"]}"')
"""
    assert in_sandbox(source) == level


@pytest.mark.parametrize("level", ["fork"])
def test_system_calls_that_the_sandbox_has_rewritten_are_not_saved(in_sandbox):
    """From 2023 on, gVisor makes them jump through a table that each process has at one of a few addresses."""
    source = """
lab.check("import decimal, os\\nprint(open('/proc/self/maps').read().count('[usertrap]'))")
print(sum(lab.run(PYTHON, "main.py").level == "fork" for _ in range(10)))
"""
    assert in_sandbox(source) == 10


def test_a_signal_for_the_group_arrives_once(in_sandbox, level):
    source = """
counter = '''
import os, signal, sys, time
reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.set_wakeup_fd(writer)
signal.signal(signal.SIGTERM, lambda *_: None)
if sys.argv[1:]:
    print(flush=True)
    first = os.read(reader, 1)
    time.sleep(0.5)
    os.write(writer, b"0")
    print(len(os.read(reader, 99)))
'''
lab.check(ON_A_GPU + counter, level=level)
lab.wait()
client = lab.start(PYTHON, "main.py", "go", start_new_session=True)
client.stdout.readline()
os.killpg(client.pid, signal.SIGTERM)
print(client.communicate()[0])
"""
    assert in_sandbox(source) == 1


@pytest.mark.parametrize("level", ["context"])
@pytest.mark.parametrize(("victim", "survives"), [("group", False), ("client", True), ("nobody", True)])
def test_a_child_dies_only_with_the_whole_group(in_sandbox, level, victim, survives):
    source = f"""
parent = '''
import subprocess, sys
if sys.argv[1:]:
    print(subprocess.Popen(["sleep", "50"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, flush=True)
    sys.stdin.read()
'''
lab.check(ON_A_GPU + parent, level=level)
lab.wait()
client = lab.start(PYTHON, "main.py", "go", start_new_session=True, stdin=subprocess.PIPE)
child = int(client.stdout.readline())
if {victim != "nobody"}:
    os.kill({"-" * (victim == "group")}client.pid, signal.SIGKILL)
client.communicate()
lab.wait()
eventually(lambda: {survives} or not is_alive(child))
print(int(is_alive(child)))
"""
    assert in_sandbox(source) == survives


def test_a_run_has_its_own_cores(in_sandbox, level):
    source = """
lab.check(ON_A_GPU + "import os; print(len(os.sched_getaffinity(0)))", level=level)
print(lab.again(level=None, prefix=["taskset", "-c", "0"]).stdout)
"""
    assert in_sandbox(source) == 1


def test_a_template_serves(in_sandbox, level):
    source = """
lab.env["GLOWPLUG_SNAPSHOTS"] = "never"
lab.check(ON_A_GPU, level=level)
print(len(lab.wait()["templates"]))
"""
    assert in_sandbox(source) == 1


def test_a_prepared_run_has_its_callers_terminal(in_sandbox, level):
    source = """
lab.check(ON_A_GPU + "import os\\nif os.isatty(0):\\n    assert os.tcgetpgrp(0) == os.getpgrp()", level=level)
lab.stop()
pid, terminal = pty.fork()
if pid == 0:
    command = [lab.glowplug, "run", "--report", lab.folder / "report.json", PYTHON, "main.py"]
    statuses = [(subprocess.call(command, **lab.options(stdin=0)), lab.wait())[0] for _ in range(2)]
    os._exit(max(statuses))
assert os.waitpid(pid, 0)[1] == 0, "the program was not in its terminal's foreground group"
print((lab.folder / "report.json").read_text())
"""
    report = in_sandbox(source)
    assert report["level"] == level, report["reason"]


@pytest.mark.parametrize("level", ["context"])
def test_a_terminal_may_close_while_a_spare_waits(in_sandbox):
    source = """
lab.check(ON_A_GPU, level=level)
for _ in range(5):
    lab.stop()
    pid, terminal = pty.fork()
    if pid == 0:
        lab.run(PYTHON, "main.py", stdin=0)
        os._exit(len(lab.wait()["spares"]))
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1
    eventually(lambda: not lab.status()["spares"])
print(f'"{lab.run(PYTHON, "main.py").level}"')
"""
    assert in_sandbox(source) == "fork"
