import os
import subprocess
import sys
import textwrap

import pytest

from support.tracing import build_stand_in, run_trace


@pytest.fixture(scope="session")
def kernels(tmp_path_factory):
    return build_stand_in(tmp_path_factory.mktemp("stand_in"))


@pytest.fixture
def variables(tmp_path):
    dropped = ("CUDA_", "PYTHON", "GLOWPLUG_", "LD_PRELOAD")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return {**kept, "GLOWPLUG_HOME": str(tmp_path / "home"), "TERM": "xterm", "NO_COLOR": "1"}


@pytest.fixture
def trace(glowplug, tmp_path, variables):
    """Traces a command in tmp_path. Keywords become variables."""

    def run(*command, options=(), **extra):
        environment = {**variables, **{name: str(value) for name, value in extra.items()}}
        return run_trace(glowplug, tmp_path, command, environment, options)

    return run


@pytest.fixture
def paste(glowplug, tmp_path, variables):
    """Runs a fix in a shell, and returns the variables that it leaves. Keywords become variables."""

    def run(fix, **extra):
        path = f"{os.path.dirname(glowplug)}:{variables['PATH']}"
        given = {**variables, "PATH": path, **{name: str(value) for name, value in extra.items()}}
        script = f"{{\n{fix}\n}} >&2\nenv -0"
        done = subprocess.run(["sh", "-c", script], cwd=tmp_path, env=given, capture_output=True, text=True)
        print(fix, done.stderr, sep="\n")
        return dict(entry.split("=", 1) for entry in done.stdout.split("\0") if entry)

    return run


@pytest.fixture
def write(tmp_path):
    def save(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    return save


@pytest.fixture
def gpu_program(write, kernels, variables):
    """Starts the stand-in driver at line 3, launches at 4, sets up cuBLAS at 5, and loads the old way at 6."""
    variables.pop("LD_LIBRARY_PATH", None)  # it may lead to a real driver
    write(
        "main.py",
        f"""
        import ctypes, sys
        kernels = ctypes.CDLL({str(kernels)!r})
        error = kernels.start()
        error = error or kernels.launch(3)
        error = error or kernels.multiply()
        error = error or ("old" in sys.argv and kernels.load_as_before_cuda_12())
        sys.exit(1 if error else 0)
        """,
    )
    return [sys.executable, "main.py"]
