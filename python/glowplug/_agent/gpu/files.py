"""Variables that would make a spare write the program's logs, or take a relative path from its own folder."""

from __future__ import annotations

from glowplug._agent.system import to_text

DRIVER = (b"CUDA_", b"__NV", b"__GL")
LIBRARIES = (b"CUBLAS", b"CUDNN", b"CUFFT", b"CURAND", b"CUSOLVER", b"CUSPARSE", b"CUTENSOR", b"NVRTC", b"PYTORCH_")
LOGS = (b"_LOG_FILE", b"_LOGDEST_DBG")
PATHS = (b"_PATH", b"_FILE", b"_DIR", b"_DIRECTORY", b"_PIPE")
# Where caches go by default.
DRIVER_FOLDERS, LIBRARY_FOLDERS = (b"HOME",), (b"XDG_CACHE_HOME", b"TMPDIR")


def why_files_forbid(environment: dict[bytes, bytes], is_for_driver: bool) -> str:
    """Why a spare may not start the driver, or else the libraries. Empty if it may."""
    prefixes, folders = (DRIVER, DRIVER_FOLDERS) if is_for_driver else (LIBRARIES, LIBRARY_FOLDERS)
    for name, value in environment.items():
        if not value or not (name.startswith(prefixes) or name in folders):
            continue
        if name.endswith(LOGS):
            return f"{to_text(name)} asks for a log of the program's GPU calls"
        if (name.endswith(PATHS) or name in folders) and not value.startswith(b"/"):
            return f"{to_text(name)} is a relative path, and a spare is not in the program's folder"
    return ""
