"""What the machine that runs the tests has."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


@functools.lru_cache(maxsize=None)
def has_gpu():
    return bool(shutil.which("nvidia-smi")) and "GPU 0" in subprocess.getoutput("nvidia-smi -L")


@functools.lru_cache(maxsize=None)
def environment(name):
    """The folder of tools/environments/NAME.txt. GPU machines are often offline, so there a miss is a skip."""
    done = subprocess.run([sys.executable, REPOSITORY / "tools/provision.py", name], capture_output=True, text=True)
    if done.returncode != 0 and has_gpu():
        pytest.skip(f"the {name} environment cannot be installed here")
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())
