"""The little of `os` that the agent needs, from functions that the program cannot have patched."""

from __future__ import annotations

import sys
from _io import FileIO
from posix import getcwd, listdir, putenv, readlink, unsetenv, write
from types import FrameType
from typing import Any, Iterator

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


def read_all(fd: int) -> bytes:
    with FileIO(fd, closefd=False) as file:
        return file.readall()


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[write(fd, data) :]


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


def split_variable(entry: bytes) -> tuple[bytes, bytes | None]:
    name, is_set, value = entry.partition(b"=")
    return name, value if is_set else None


def set_variable(name: bytes, value: bytes | None, variables: dict[bytes, bytes] | None) -> None:
    """`variables` is the dictionary behind os.environ, unless the change is to be made behind its back."""
    variables = {} if variables is None else variables
    if value is None:
        unsetenv(name)
        variables.pop(name, None)
    else:
        putenv(name, value)
        variables[name] = value


def package_of(module: str) -> str:
    return module.partition(".")[0]


def namespace_of(module: object) -> dict[str, Any]:
    """A module's globals, without waking a lazy module. Empty for whatever else lies in sys.modules."""
    if not issubclass(type(module), type(sys)):
        return {}
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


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


def lazy_import_mode() -> list[object]:
    """From Python 3.15, it decides which of a module's own imports take place."""
    return [vars(sys)[name]() for name in ("get_lazy_imports", "get_lazy_imports_filter") if name in vars(sys)]
