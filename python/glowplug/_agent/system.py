"""The little of `os` that the agent needs, from functions that the program cannot have patched."""

from __future__ import annotations

import sys
from _io import FileIO
from posix import getcwd, listdir, readlink
from types import FrameType
from typing import Any

from glowplug._agent import native

ENCODING = sys.getfilesystemencoding()
WRITING_FLAGS = 0o1 | 0o2 | 0o100 | 0o1000  # O_WRONLY, O_RDWR, O_CREAT and O_TRUNC
# importlib's two halves, which typeshed describes only in part.
bootstrap: Any = sys.modules["_frozen_importlib"]
loaders: Any = sys.modules["_frozen_importlib_external"]


def to_bytes(text: str | bytes) -> bytes:
    return text.encode(ENCODING, "surrogateescape") if isinstance(text, str) else text


def to_text(data: str | bytes) -> str:
    return data.decode(ENCODING, "surrogateescape") if isinstance(data, bytes) else data


def real_path(path: str) -> str:
    return to_text(native.real_path(to_bytes(path)))


def absolute(path: str) -> str:
    if path.startswith("/"):
        return path
    return getcwd() if path in ("", ".") else f"{getcwd()}/{path}"


def current_folder() -> str:
    try:
        return getcwd()
    except OSError:
        return ""


def folder_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def read_file(path: str | bytes) -> bytes:
    """Empty if it cannot be read."""
    try:
        with FileIO(path) as file:
            return file.readall()
    except OSError:
        return b""


def write_file(path: str, content: bytes, mode: str = "w") -> bool:
    try:
        with FileIO(path, mode) as file:
            return file.write(content) == len(content)
    except OSError:
        return False


def list_folder(path: str) -> list[str]:
    try:
        return listdir(path)
    except OSError:
        return []


def open_descriptors() -> dict[int, str]:
    """Each one's number and what it is open on."""
    found = {}
    for name in list_folder("/proc/self/fd"):
        try:
            found[int(name)] = readlink(f"/proc/self/fd/{name}")
        except OSError:  # the listing's own
            continue
    return found


def journal(key: str, value: str | bytes = b"") -> None:
    native.journal(key, to_bytes(value))


def namespace_of(module: object) -> dict[str, Any]:
    """A module's globals, without waking a lazy module. Empty for whatever else lies in sys.modules."""
    if not issubclass(type(module), type(sys)):
        return {}
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


def calling_frame() -> FrameType | None:
    """The innermost frame that is neither the agent's nor importlib's."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(("<glowplug", "<frozen importlib")):
        frame = frame.f_back
    return frame


def describe(error: BaseException) -> str:
    """One line on a failure of the agent's own, for a bug report."""
    places = []
    traceback = error.__traceback__
    while traceback:
        places.append(f"{traceback.tb_frame.f_code.co_filename}:{traceback.tb_lineno}")
        traceback = traceback.tb_next
    return f"{type(error).__name__}({error}) at {' '.join(places[-4:])}"
