"""Builds the snapshot engine into a library of its own, and starts programs with it."""

import os
import subprocess
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[1] / "snapshot"
SOURCES = FIXTURES.parents[1] / "src"


def compile_with(toolchain, compiler, *arguments, **options):
    subprocess.run([toolchain / "bin" / f"x86_64-conda-linux-gnu-{compiler}", *arguments], check=True, **options)


def build_harness(toolchain, folder):
    """With the flags of a probe, as one file: that takes a third of the time."""
    files = [*sorted((SOURCES / "probe/snapshot").glob("*.cpp")), FIXTURES / "harness.cpp"]
    flags = "-std=c++20 -O2 -fPIC -shared -fvisibility=hidden -fno-exceptions -fno-rtti -fno-threadsafe-statics"
    linking = "-nodefaultlibs -Wl,-z,now,-z,defs,--as-needed -lc -lgcc -ldl -lpthread"
    library = folder / "harness.so"
    text = "".join(f'#include "{file}"\n' for file in files)
    arguments = [*flags.split(), f"-I{SOURCES}", "-xc++", "-", "-o", library, *linking.split()]
    compile_with(toolchain, "g++", *arguments, input=text.encode())
    return library


class Engine:
    """`before` is a command that runs the rest, such as `setarch -R`. Only what it starts gets the library."""

    def __init__(self, harness, folder):
        self.harness, self.folder, self.snapshot = harness, folder, folder / "snapshot"

    def run(self, command, before=(), variables=(), **options):
        settings = [f"{name}={value}" for name, value in {"LD_PRELOAD": self.harness, **dict(variables)}.items()]
        whole = [os.fspath(word) for word in (*before, "env", *settings, *command)]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": 120, **options}
        return subprocess.run(whole, cwd=self.folder, text=True, errors="surrogateescape", **options)

    def save(self, *command, **options):
        done = self.run(command, **options)
        assert (done.returncode, done.stderr) == (0, "")

    def save_python(self, python, code, **options):
        self.save(python, FIXTURES / "saved.py", self.snapshot, code, **options)

    def resume(self, *command, variables=(), **options):
        return self.run(command, variables={"RESUME": self.snapshot, **dict(variables)}, **options)
