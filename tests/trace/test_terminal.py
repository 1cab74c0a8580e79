"""What a person at a real terminal sees."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys
import time

import pytest

from support.slow_mount import can_mount, slow_mount
from support.tracing import Trace


class Screen:
    def __init__(self, command, folder, variables):
        self.text = b""
        self.status = None
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            os.chdir(folder)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.execvpe(command[0], command, variables)
        os.set_inheritable(self.terminal, False)

    def read_until(self, wanted=None):
        deadline = time.monotonic() + 60
        while wanted is None or wanted.encode() not in self.text:
            assert select.select([self.terminal], [], [], max(0, deadline - time.monotonic()))[0], self.text
            try:
                self.text += os.read(self.terminal, 65536)
            except OSError:
                assert wanted is None, self.text
                break
        return self.text.decode()

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def finish(self):
        text = self.read_until()
        self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return text


@pytest.fixture
def screen(tmp_path, variables):
    screens = []

    def start(*command, **extra):
        screens.append(Screen(command, tmp_path, {**variables, **{name: str(value) for name, value in extra.items()}}))
        return screens[-1]

    yield start
    for each in screens:
        if each.status is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(each.pid, signal.SIGKILL)
            os.waitpid(each.pid, 0)
        os.close(each.terminal)


def test_a_stall_is_named_as_it_happens_and_one_ctrl_c_gives_the_report(glowplug, screen, gpu_program, tmp_path):
    shown = screen(glowplug, "trace", "--json", "trace.json", *gpu_program, STAND_IN_JIT_S=1000)
    shown.read_until("PTX JIT: libkernels.so (main.py:4)")
    shown.type("\x03")
    text = shown.finish()
    assert "interrupted in PTX JIT: libkernels.so" in text
    assert len(text[text.index("interrupted") :].splitlines()) <= 24
    assert Trace(tmp_path / "trace.json").ids[0] == "ptx-jit"


def test_ctrl_c_ends_an_endless_program_as_it_would_without_us(glowplug, screen):
    shown = screen(glowplug, "trace", sys.executable, "-c", "print(input('name? ') * 2)\nwhile True: pass")
    shown.read_until("name? ")
    time.sleep(0.3)
    shown.type("ab\n")
    shown.read_until("abab")
    time.sleep(0.3)
    shown.type("\x03")
    text = shown.finish()
    assert "KeyboardInterrupt" in text
    assert "; interrupted in the program" in text
    assert shown.status == -signal.SIGINT


def test_a_program_that_handles_ctrl_c_gets_it_once_and_is_left_to_finish(glowplug, screen, write):
    write(
        "main.py",
        """
        import os, signal, time
        signal.signal(signal.SIGINT, lambda *_: os.write(1, b"saving"))  # print() fails inside another print()
        time.sleep(0.3)
        print("training")
        time.sleep(1000)
        """,
    )
    shown = screen(glowplug, "trace", sys.executable, "main.py")
    shown.read_until("training")
    time.sleep(0.3)
    shown.type("\x03")
    text = shown.read_until("another Ctrl-C ends it")
    assert text.count("saving") == 1
    assert "interrupted in waiting: a timer (main.py:5)" in text
    shown.type("\x03")
    assert shown.finish().count("interrupted in") == 1
    assert shown.status == -signal.SIGKILL


SILENT_PEER = """import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname(), timeout=100).recv(1)"""
POLLED_LOCK = """import fcntl, time
fcntl.flock(held := open("cache.lock", "w"), fcntl.LOCK_EX)
while not time.sleep(0.05):
    try: fcntl.flock(open("cache.lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError: pass"""


def test_a_wait_is_named_as_it_happens_by_either_probe(glowplug, screen, stall_probe):
    traced, light = [glowplug, "trace"], ["env", f"LD_PRELOAD={stall_probe}"]
    expected = [
        (traced, SILENT_PEER, "s, waiting: TCP connection to 127.0.0.1:"),
        (traced, POLLED_LOCK, "cache.lock, held by process"),
        (light, SILENT_PEER, "went on waiting for 127.0.0.1:"),
        (light, POLLED_LOCK.replace("cache.lock", "other.lock"), "other.lock; `glowplug trace COMMAND`"),
    ]
    screens = [(screen(*start, sys.executable, "-c", program), line) for start, program, line in expected]
    for shown, line in screens:
        assert shown.read_until(line).startswith("glowplug: ")


@pytest.fixture
def stall_probe(glowplug, screen, tmp_path):
    """An observed run at a terminal unpacks it."""
    home = tmp_path / "unpacked"
    screen(glowplug, "run", "--level=plain", sys.executable, "-c", "pass", GLOWPLUG_HOME=home).finish()
    [path] = home.glob("cache/probes/stall-*.so")
    return path


@pytest.mark.parametrize(
    "planted, expected",
    [
        ({"STAND_IN_JIT_S": 1.05}, "compiling PTX for libkernels.so"),
        ({"STAND_IN_INIT_S": 2.05}, "starting the GPU driver"),
        ({"STAND_IN_INIT_S": 0.2}, None),
    ],
)
def test_the_light_probe_prints_one_line_for_a_stall(screen, gpu_program, stall_probe, planted, expected):
    shown = screen(*gpu_program, "old", LD_PRELOAD=stall_probe, **planted)
    lines = shown.finish().splitlines()
    assert shown.status == 0
    assert [expected in line for line in lines] == ([True] if expected else [])


@pytest.mark.parametrize(
    "setting, left", [("{}", "unset"), (":{}", ""), ("libm.so.6:{}", "libm.so.6"), ("{}:libm.so.6", "libm.so.6")]
)
def test_the_light_probe_leaves_no_trace(screen, stall_probe, setting, left):
    program = "import os; print([os.environ.get('LD_PRELOAD', 'unset'), len(os.listdir('/proc/self/fd'))])"
    bare = screen(sys.executable, "-c", program, **({} if left == "unset" else {"LD_PRELOAD": left})).finish()
    assert repr(left) in bare
    assert screen(sys.executable, "-c", program, LD_PRELOAD=setting.format(stall_probe)).finish() == bare


@pytest.mark.skipif(not can_mount(), reason="needs FUSE")
def test_the_light_probe_names_a_slow_disk(screen, stall_probe, write, tmp_path):
    source = write(
        "far/big.c",
        """
        const char pages[8 << 20] = {1};
        __attribute__((constructor)) static void touch(void) {
          for (int at = 0; at < sizeof pages; at += 1 << 18) *(volatile const char*)&pages[at];
        }
        """,
    )
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", source.with_suffix(".so")], check=True)
    with slow_mount(tmp_path / "far", tmp_path / "mount", delay_ms=80, cache_s=60):
        shown = screen(sys.executable, "-c", "import ctypes; ctypes.CDLL('mount/big.so')", LD_PRELOAD=stall_probe)
        assert "waiting for the disk" in shown.finish()
