"""A stand-in NVIDIA driver that can be slow, hung or broken. It only starts: it has no contexts and runs no code."""

import atexit
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

HEALTHY = {"gpus": 1, "capability": 90, "driver": 580, "cuda_version": 13000, "persistent": 1}


@functools.lru_cache(maxsize=None)
def library_folder():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    source = Path(__file__).with_suffix(".c")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1"], check=True)
    shutil.copy(folder / "libcuda.so.1", folder / "libnvidia-ml.so.1")
    return folder


def faulty_driver(folder, **settings):
    """The variables under which a program meets a healthy driver, changed by `settings` (see faulty_driver.c)."""
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    for name, value in {**HEALTHY, **settings}.items():
        (folder / name).write_text(str(int(value)))
    return {"MACHINE": str(folder), "LD_LIBRARY_PATH": str(library_folder())}
