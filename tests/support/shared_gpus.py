"""Gives a lab the stand-in driver of shared_gpus.c, and an installed module `cuda` that uses it."""

import subprocess

from support.lab import is_alive
from support.machine import REPOSITORY

A_STRANGER = 1 << 23  # above any process id

CUDA = """
import ctypes
def start(device=0):
    cuda, uuid = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(16)
    error = cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device)
    cuda.cuDeviceGetUuid(uuid, device)
    return f"error {error} on GPU {uuid.raw[0] // 0x11 - 1}"
def use_gpu(device=0):
    print(start(device), flush=True)
"""
# A first line that earns a program a spare.
ON_A_GPU = "import cuda; cuda.start()\n"


def build_driver(folder):
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        source = REPOSITORY / "tests/support/shared_gpus.c"
        subprocess.run(
            ["gcc", "-shared", "-fPIC", source, f"-Wl,-soname,{name}", "-o", folder / name, "-ldl"], check=True
        )
    return folder


def add_gpus(lab, driver):
    lab.gpus = lab.folder / "gpus"
    lab.gpus.mkdir()
    for library in driver.iterdir():
        (lab.gpus / library.name).symlink_to(library)
    lab.env["LD_LIBRARY_PATH"] = str(lab.gpus)
    lab.install("cuda.py", CUDA)
    return lab


def set_gpu(lab, **settings):
    for name, value in settings.items():
        (lab.folder / "draft").write_text(str(value))
        (lab.folder / "draft").rename(lab.gpus / name)


def driver_starts(lab):
    """The id of each process that has called cuInit, alive or not."""
    return [int(path.name.split("-")[1]) for path in lab.gpus.glob("started-*")]


def contexts(lab):
    """The GPU of each live context."""
    found = [path.name.split("-")[1:] for path in lab.gpus.glob("context-*")]
    return sorted(int(gpu) for gpu, pid in found if is_alive(pid))
