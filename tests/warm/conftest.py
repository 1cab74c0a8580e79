import contextlib
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.faulty_driver import faulty_driver
from support.machine import REPOSITORY


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    for source, name in [("compiling_driver.c", "libcuda"), ("ptx_compiler.c", "libnvidia-ptxjitcompiler")]:
        build = ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{name}.so.1", Path(__file__).with_name(source)]
        subprocess.run([*build, "-o", folder / f"{name}.so.1"], check=True)
    shutil.copy(folder / "libcuda.so.1", folder / "libnvidia-ml.so.1")
    return folder


class Node:
    """A machine with a home of its own and a stand-in driver, by default one whose compilers need contexts."""

    def __init__(self, folder, driver_folder, **settings):
        self.folder = folder
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        self.cache = folder / "state/cache"
        self.variables = {
            **faulty_driver(folder / "driver", **{"cuda_version": 12080, **settings}),
            "LD_LIBRARY_PATH": str(driver_folder),
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "GLOWPLUG_HOME": str(folder / "state"),
        }

    def run(self, *command, **variables):
        env = {**self.variables, **variables}
        return subprocess.run(command, env=env, cwd=self.folder, input="", capture_output=True, text=True, timeout=120)

    def shown_on_terminal(self, *command):
        child, terminal = pty.fork()
        if child == 0:
            os.execve(command[0], command, {**self.variables, "TERM": "xterm"})
        shown = b""
        with open(terminal, "rb", buffering=0) as screen, contextlib.suppress(OSError):  # EIO once it has gone
            while text := screen.read(4096):
                shown += text
        assert os.waitpid(child, 0)[1] == 0, shown
        return shown.decode()

    def python(self, code, interpreter=sys.executable, **variables):
        return self.run(interpreter, "-B", "-c", code, PYTHONPATH=str(REPOSITORY / "python"), **variables)

    def logged(self, what):
        """The number and the process of each such event in the driver."""
        log = self.folder / "driver/log"
        lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [(int(number), int(process)) for kind, number, process in lines if kind == what]


@pytest.fixture
def make_node(tmp_path, driver_folder):
    def make(**settings):
        return Node(tmp_path / f"node{len(list(tmp_path.glob('node*')))}", driver_folder, **settings)

    return make
