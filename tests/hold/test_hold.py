import fcntl
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.faulty_driver import faulty_driver


class Machine:
    def __init__(self, glowplug, folder):
        self.glowplug = glowplug
        self.device = folder / "machine"
        self.variables = {"HOME": str(folder), "GLOWPLUG_HOME": str(folder / "state"), **faulty_driver(self.device)}

    def run(self, *arguments):
        # Capturing also shows that the hold keeps neither pipe open.
        command = [self.glowplug, "hold", *arguments]
        return subprocess.run(command, env=self.variables, capture_output=True, text=True, timeout=60)

    def hold(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return int(re.search(r"process (\d+)", done.stdout)[1])

    def driver_is_open(self):
        device = os.open(self.device, os.O_RDONLY)
        try:
            fcntl.flock(device, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return False
        except BlockingIOError:
            return True
        finally:
            os.close(device)

    def driver_closes(self):
        deadline = time.monotonic() + 30
        while self.driver_is_open() and time.monotonic() < deadline:
            time.sleep(0.02)
        return not self.driver_is_open()


@pytest.fixture
def machine(glowplug, tmp_path):
    made = Machine(glowplug, tmp_path)
    yield made
    made.run("--release")


def test_the_driver_stays_open_until_it_is_released(machine):
    pid = machine.hold()
    assert machine.driver_is_open()
    assert Path(f"/proc/{pid}/comm").read_text() == "glowplug: hold\n"
    assert os.readlink(f"/proc/{pid}/cwd") == "/"
    assert "Released" in machine.run("--release").stdout
    assert machine.driver_closes()
    assert "not held" in machine.run("--release").stdout


def test_status_shows_the_hold(machine):
    def status(*flags):
        return subprocess.check_output([machine.glowplug, "status", *flags], env=machine.variables, text=True)

    pid = machine.hold("--for", "30m")
    shown = json.loads(status("--json"))["hold"]
    assert shown["pid"] == pid and 1700 < shown["expires_in_s"] <= 1801
    assert status().startswith(f"Process {pid} holds the driver open")
    machine.run("--release")
    assert json.loads(status("--json"))["hold"] is None


def test_a_second_hold_replaces_the_first_and_ends_on_time(machine):
    assert machine.hold("--for", "8H") != machine.hold("--for", "0.3s")
    assert machine.driver_closes()


def test_holds_started_together_leave_one(machine):
    starts = [subprocess.Popen([machine.glowplug, "hold"], env=machine.variables) for _ in range(6)]
    assert 0 in [start.wait() for start in starts]
    machine.run("--release")
    assert machine.driver_closes()


def test_a_driver_that_does_not_start_is_named(machine):
    faulty_driver(machine.device, cuda_error=802)
    done = machine.run()
    assert done.returncode == 1
    assert "error 802" in done.stderr


@pytest.mark.parametrize("time_text", ["soon", "0", "-5m", "", "1e9d", "nan"])
def test_a_bad_time_is_refused(machine, time_text):
    done = machine.run(f"--for={time_text}")
    assert done.returncode == 2
    assert "--for" in done.stderr
    assert not machine.driver_is_open()


def open_devices(pid):
    links = [os.path.realpath(link) for link in Path(f"/proc/{pid}/fd").iterdir()]
    return sorted(link for link in links if link.startswith("/dev/nvidia"))


@pytest.mark.gpu
def test_the_real_driver_is_held_without_a_context(machine):
    # The GPU's used memory would also count other programs. A context shows in the devices that a process opens.
    steps = """import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
input(f"{cuda.cuInit(0)}\\n")
input(f"{cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)}\\n")"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    seen = []
    with subprocess.Popen([sys.executable, "-c", steps], **pipes) as control:
        for _ in range(2):
            assert control.stdout.readline() == b"0\n"
            seen.append(open_devices(control.pid))
            control.stdin.write(b"\n")
    without_context, with_context = seen

    machine.variables = {**os.environ, "GLOWPLUG_HOME": machine.variables["GLOWPLUG_HOME"]}
    pid = machine.hold("--for", "60s")
    status = subprocess.getoutput(f"grep -ls '^PPid:.{pid}$' /proc/[0-9]*/status")
    held = open_devices(Path(status).parent.name)
    assert "/dev/nvidiactl" in held
    assert len(held) < (len(without_context) + len(with_context)) / 2, (held, seen)
