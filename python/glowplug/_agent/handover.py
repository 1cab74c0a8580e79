"""Makes a fork of the template into the process that the client would have been.

Nothing here may be visible from outside: the client can still change its mind and run the command itself.
"""

from __future__ import annotations

import _signal
import posix
import sys
from _io import FileIO
from posix import close, dup2, fchdir, fstat, isatty, setpgid, umask
from typing import Any

from glowplug._agent import native
from glowplug._agent.messages import Message
from glowplug._agent.preloading.graph import set_variable
from glowplug._agent.system import open_descriptors, read_file, write_file

PRIVATE_FDS = 200
OOM_SCORE = "/proc/self/oom_score_adj"
ALL_SIGNALS = (1 << 64) - 1
IGNORED_BY_PYTHON = (_signal.SIGPIPE, _signal.SIGXFSZ)


class Declined(Exception):
    """Why this process cannot stand for the bare command."""


def first_free_number(request: Message) -> int:
    return max([PRIVATE_FDS, *map(int, request.raw("fd"))]) + 1


def take_descriptors(request: Message) -> None:
    """The last descriptor that came is the current folder."""
    numbers = [int(number) for number in request.raw("fd")]
    above = first_free_number(request)
    *received, folder = (native.move_up(fd, above) for fd in request.fds)
    wanted = [number for number in numbers if number > 2]
    if wanted and not open_descriptors().keys().isdisjoint(wanted):
        raise Declined("a descriptor that the command inherits has a number that is taken")
    fchdir(folder)
    close(folder)
    for number in {0, 1, 2}.difference(numbers):
        close(number)
    for fd, number in zip(received, numbers):
        dup2(fd, number)
        close(fd)


def take_environment(entries: list[bytes], writes: list[tuple[bytes, bytes | None]]) -> None:
    native.replace_environment(b"".join(entry + b"\0" for entry in entries))
    posix.environ.clear()
    for entry in entries:
        name, is_variable, value = entry.partition(b"=")
        if is_variable:
            posix.environ.setdefault(name, value)
    for name, text in writes:
        set_variable(name, text, posix.environ)


def apply_inherited_settings(request: Message) -> None:
    """What survives an exec."""
    umask(request.number("umask"))
    for limit in request.raw("limit"):
        native.set_soft_limit(*map(int, limit.split()))
    ignored = request.number("ignored")
    for number in range(1, 65):
        if ignored >> (number - 1) & 1:
            _signal.signal(number, _signal.SIG_IGN)
        elif _signal.getsignal(number) == _signal.SIG_IGN:
            _signal.signal(number, _signal.SIG_DFL)


def reopen_stream(stream: Any, number: int, is_unbuffered: bool) -> None:
    """Preloaded modules hold these very objects, so they are set up again in place, as Python's start would."""
    buffer = stream.buffer
    raw = FileIO(number, buffer.mode, closefd=False)  # the old one remembers whether it could seek
    raw.name = buffer.name
    if isinstance(buffer, FileIO):
        buffer = raw
    else:
        size = fstat(number).st_blksize
        if sys.version_info >= (3, 14):
            size = max(min(size, 8 << 20), 128 << 10)
        buffer.__init__(raw, size if size > 1 else 8192)
    by_line = not is_unbuffered and (isatty(number) or (number == 2 and sys.version_info >= (3, 9)))
    stream.__init__(buffer, stream.encoding, stream.errors, "\n", by_line, is_unbuffered)


def take_streams(request: Message) -> None:
    is_unbuffered = vars(sys)["stdout"].write_through
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if b"%d" % number in request.raw("fd"):
            reopen_stream(getattr(sys, name), number, is_unbuffered)
        else:
            vars(sys)[name] = vars(sys)[f"__{name}__"] = None
    native.reopen_native_streams()


def take_process(request: Message, start_up_writes: list[tuple[bytes, bytes | None]]) -> None:
    """Signals stay blocked until the program starts."""
    native.set_signal_mask(ALL_SIGNALS)
    take_descriptors(request)
    take_environment(request.raw("env"), start_up_writes)
    take_streams(request)
    apply_inherited_settings(request)
    for number in IGNORED_BY_PYTHON:
        _signal.signal(number, _signal.SIG_IGN)
    write_file(OOM_SCORE, request.raw("oom")[0])
    if read_file(OOM_SCORE) != request.raw("oom")[0]:
        raise Declined("the kernel would not restore the process's out-of-memory score")
    native.set_title(request.raw("name")[0], b"\0".join(request.raw("command")))
    setpgid(0, request.number("group"))
