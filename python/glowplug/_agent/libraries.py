"""Which native libraries need finalising when a run ends."""

from __future__ import annotations

import sys

from glowplug._agent.installed import is_installed
from glowplug._agent.system import real_path, to_text

SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", f"{sys.base_prefix}/lib/")
# Their destructors only give back what the kernel takes back anyway, or are always run. Each name is a whole one, up
# to its first dot or dash, so that no libcustom_ops.so is taken for CUDA's.
QUIET_NAMES = {
    *(b"cuda", b"cudart", b"nvidia", b"nvrtc", b"nvJitLink", b"nvvm"),
    *(b"cublas", b"cublasLt", b"cudnn", b"cufft", b"curand", b"cusolver", b"cusparse", b"cusparseLt", b"cupti"),
    *(b"torch_cuda_linalg", b"gcc_s", b"gfortran"),
}
CUDNN_PARTS = (b"cudnn_graph", b"cudnn_ops", b"cudnn_cnn", b"cudnn_adv", b"cudnn_heuristic", b"cudnn_engines")


def is_users_library(path: bytes) -> bool:
    return not is_installed(to_text(path)) and not real_path(to_text(path)).startswith(SYSTEM_FOLDERS)


def is_quiet(path: bytes) -> bool:
    """Any other library might write something at exit."""
    folder, _, file = path.rpartition(b"/")
    name = file.replace(b"-", b".").partition(b".")[0][3:] if file.startswith(b"lib") else b""
    if name in QUIET_NAMES or name.startswith(CUDNN_PARTS) or folder.endswith((b"/lib-dynload", b"/gconv")):
        return True
    return name.startswith((b"mkl_", b"nss_")) and not is_users_library(path)
