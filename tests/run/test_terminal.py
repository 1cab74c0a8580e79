"""Job control and signals, under a real terminal and a real interactive shell; from a snapshot and in a spare."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import termios
import textwrap
import time

import pytest

from support.lab import PYTHON, eventually, is_alive
from support.shared_gpus import ON_A_GPU, add_gpus

COUNTER = """
import os, signal, sys, time
# The wake-up pipe gets a byte for each delivery, where Python's handlers would merge them.
reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.set_wakeup_fd(writer)
for number in map(int, sys.argv[1:]):
    signal.signal(number, lambda *_: None)
if sys.argv[1:]:
    print("waiting", os.getpid(), flush=True)
    signals = os.read(reader, 1)
    time.sleep(0.2)
    os.write(writer, b"\\0")
    print("got", list(signals + os.read(reader, 99))[:-1], file=open("got", "w"))
    print(open("got").read())
"""
SLEEPER = """
import os, sys, time
if sys.argv[1:]:
    print("waiting", os.getpid(), flush=True)
    while not os.path.exists("enough"):
        time.sleep(0.01)
    print("finished", file=open("finished", "w"))
"""


class Shell:
    def __init__(self, lab, served_by):
        self.lab, self.served_by, self.unread = lab, served_by, ""
        environment = {**lab.env, "PS1": "prompt> ", "TERM": "xterm", "INPUTRC": "/dev/null"}
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            os.chdir(lab.work)
            for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], environment)
        self.resize(24, 80)
        self.expect("prompt> ")
        self.run = f"{lab.glowplug} run --report report.json {PYTHON} main.py"

    def resize(self, rows, columns):
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, text):
        if text:  # under gVisor an empty write never returns
            os.write(self.terminal, text.encode())

    def expect(self, pattern):
        deadline = time.monotonic() + 30
        while not (match := re.search(pattern, self.unread, re.DOTALL)):
            assert select.select([self.terminal], [], [], max(0, deadline - time.monotonic()))[0], self.unread
            self.unread += os.read(self.terminal, 65536).decode().replace("\r", "")
        self.unread = self.unread[match.end() :]
        return match

    def command(self, line):
        self.type(line + "\n")
        return self.expect("(.*?)prompt> ")[1]

    def prepare(self, source):
        self.lab.write("main.py", ON_A_GPU * (self.served_by == "spare") + textwrap.dedent(source))
        output = self.command(self.run)
        self.lab.wait()
        return output

    def start(self, line):
        """Returns the program's process id."""
        self.type(line + "\n")
        return int(self.expect(r"waiting (\d+)\n")[1])

    def assert_ended_hot(self, *statuses):
        path = self.lab.work / "report.json"
        report = json.loads(eventually(path.read_text))
        assert report["served_by"] == self.served_by
        assert report["exit"] in statuses


@pytest.fixture(params=["snapshot", "spare"])
def shell(lab, driver, request):
    shell = Shell(add_gpus(lab, driver), request.param)
    yield shell
    (lab.work / "enough").touch()
    os.kill(shell.pid, signal.SIGKILL)
    os.waitpid(shell.pid, 0)


def state_of(pid):
    with open(f"/proc/{pid}/stat") as file:
        return file.read().rpartition(")")[2].split()[0]


def test_the_first_run_says_once_what_stays_behind(shell):
    assert "glowplug stop" in shell.prepare("print(1)")
    shell.lab.stop()
    assert "glowplug stop" not in shell.prepare("print(1)")


def test_ctrl_c_gives_a_traceback_and_ends_a_loop(shell):
    shell.prepare(SLEEPER)
    shell.start(f"for n in 1 2; do {shell.run} go; echo next$n; done")
    shell.type("\x03")
    output = shell.expect("(.*?)prompt> ")[1]
    assert output.count("KeyboardInterrupt") == 1
    assert "glowplug" not in output.replace(str(shell.lab.folder), "")
    assert "next1" not in output
    shell.assert_ended_hot(130)


@pytest.mark.parametrize(
    ("line", "keys", "number"),
    [
        ("{} 2", "\x03", 2),
        ("{} 3", "\x1c", 3),
        ("{} 20", "\x1a", 20),
        ("{} 15 &", "kill %1; wait\n", 15),
        ("{} 15 &", "kill $!; wait\n", 15),
        ("timeout 2 {} 15", "", 15),
    ],
    ids=["Ctrl-C", "Ctrl-backslash", "handled Ctrl-Z", "kill %1", "kill pid", "timeout"],
)
def test_a_signal_arrives_once(shell, line, keys, number):
    shell.prepare(COUNTER)
    shell.start(line.format(shell.run))
    shell.type(keys)
    assert shell.expect(r"got (.*?)\n")[1] == f"[{number}]"
    shell.assert_ended_hot(0)


def test_ctrl_z_then_bg_then_fg(shell):
    shell.prepare(SLEEPER)
    program = shell.start(shell.run + " go")
    for resume in ("bg", "fg"):
        shell.type("\x1a")
        shell.expect("Stopped.*?prompt> ")
        assert state_of(program) == "T"
        shell.type(resume + "\n")
        eventually(lambda: state_of(program) != "T")
        if resume == "bg":
            shell.expect("prompt> ")
            shell.type("fg\n")
            eventually(lambda: os.tcgetpgrp(shell.terminal) == os.getpgid(program))
    (shell.lab.work / "enough").touch()
    shell.assert_ended_hot(0)


def test_a_stopped_job_can_be_killed(shell):
    shell.prepare(SLEEPER)
    program = shell.start(shell.run + " go")
    shell.type("\x1a")
    shell.expect("Stopped.*?prompt> ")
    shell.command("kill %1")
    eventually(lambda: not is_alive(program))
    shell.assert_ended_hot(143)


def test_reading_in_the_background_stops_the_job(shell):
    shell.prepare("import sys\nif sys.argv[1:]: print('read', input())")
    shell.type(f"set -b; {shell.run} go &\n")
    shell.expect("Stopped")
    shell.type("fg\nwords\n")
    shell.expect("read words")
    shell.assert_ended_hot(0)


def test_input_getpass_and_pdb(shell):
    source = """
        import getpass, pdb, sys
        if sys.argv[1:]:
            name, secret = input("name: "), getpass.getpass("secret: ")
            pdb.set_trace()
            print("done", name, len(secret))
    """
    shell.prepare(source)
    shell.type(shell.run + " go\n")
    for prompt, answer in [("name: ", "ada"), ("secret: ", "hidden"), (r"\(Pdb\) ", "where")]:
        shell.expect(prompt)
        shell.type(answer + "\n")
    stack = shell.expect(r"where\n(.*?)\(Pdb\) ")[1]
    assert (stack.count("main.py"), stack.count(".py")) == (1, 1)
    shell.type("continue\n")
    assert "hidden" not in shell.expect("(.*)done ada 6")[1]
    shell.assert_ended_hot(0)


def test_a_progress_bar_follows_the_window(shell):
    source = """
        import os, signal, sys, tqdm
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
        bar = tqdm.tqdm(total=1, dynamic_ncols=True)
        if sys.argv[1:]:
            print("waiting", os.getpid())
            signal.sigwait([signal.SIGWINCH])
            print("columns", len(str(bar)) + 1, sys.stdout.line_buffering)
    """
    shell.prepare(source)
    shell.start(shell.run + " go")
    shell.resize(30, 120)
    shell.expect("columns 120 True")
    shell.assert_ended_hot(0)


def test_head_and_less(shell):
    broken_pipe = 1, 120  # Python gives 120 if the reader left in the middle of a write
    shell.prepare("import sys\nfor n in range(10**6 if sys.argv[1:] else 0): print('line', n)")
    output = shell.command(f"{shell.run} go | head -1")
    assert ("line 0" in output, "line 1" in output, "BrokenPipeError" in output) == (True, False, True)
    shell.assert_ended_hot(*broken_pipe)
    shell.lab.wait()
    shell.type(f"{shell.run} go 2>/dev/null | less\n")
    shell.expect("line 20")
    shell.type("q")
    shell.expect("prompt> ")
    shell.assert_ended_hot(*broken_pipe)


def test_a_closed_terminal_hangs_up_once_and_takes_the_keeper_with_it(shell):
    shell.prepare(COUNTER)
    shell.start(shell.run + " 1 2>/dev/null")
    os.close(shell.terminal)
    # The shell sends one, and the kernel another when the shell has gone; bare, too, they may merge.
    assert eventually(lambda: (shell.lab.work / "got").exists() and (shell.lab.work / "got").read_text()) in (
        "got [1]\n",
        "got [1, 1]\n",
    )
    eventually(lambda: not shell.lab.own_processes())


def test_nohup_outlives_the_terminal(shell):
    shell.prepare(SLEEPER)
    shell.command(f"nohup {shell.run} go &")
    output = shell.lab.work / "nohup.out"
    eventually(lambda: output.exists() and "waiting" in output.read_text())
    os.close(shell.terminal)
    eventually(lambda: not is_alive(shell.pid) and not list(shell.lab.home.glob("run/*.socket")))
    (shell.lab.work / "enough").touch()
    shell.assert_ended_hot(0)
    assert (shell.lab.work / "finished").exists()
