"""Gives a resumed interpreter the streams, variables and signals of its process, and a spare those of its client.

Nothing here may be visible from outside: the command may yet be run another way.
"""

from __future__ import annotations

import _signal
import posix
import sys
from _io import FileIO
from posix import close, dup2, fchdir, fstat, isatty, setpgid, umask
from typing import Any

from glowplug._agent import native
from glowplug._agent.protocol import FIRST_PRIVATE_FD, HandOver
from glowplug._agent.system import open_descriptors, read_file, set_variable, to_bytes, write_file

OOM_SCORE = "/proc/self/oom_score_adj"
IGNORED_BY_PYTHON = (_signal.SIGPIPE, _signal.SIGXFSZ)


class CannotStandIn(Exception):
    """Why a spare cannot become what its client would have."""


def first_free_number(numbers: list[int]) -> int:
    return max([FIRST_PRIVATE_FD, *numbers]) + 1


def take_descriptors(numbers: list[int], fds: list[int]) -> None:
    """The last descriptor that came is the current folder."""
    *received, folder = (native.move_up(fd, first_free_number(numbers)) for fd in fds)
    wanted = [number for number in numbers if number > 2]
    if wanted and not open_descriptors().keys().isdisjoint(wanted):
        raise CannotStandIn("a descriptor that the command inherits has a number that is taken")
    fchdir(folder)
    close(folder)
    for number in {0, 1, 2}.difference(numbers):
        close(number)
    for fd, number in zip(received, numbers):
        dup2(fd, number)
        close(fd)


def take_environment(writes: list[tuple[bytes, bytes | None]]) -> None:
    """Fills os.environ from C's environment."""
    posix.environ.clear()
    for entry in native.environments()[1]:
        name, is_variable, value = entry.partition(b"=")
        if is_variable:
            posix.environ.setdefault(name, value)
    for name, text in writes:
        set_variable(name, text, posix.environ)


def take_signals(ignored: int) -> None:
    """As Python's start would have found and left them."""
    for number in range(1, 65):
        if ignored >> (number - 1) & 1 or number in IGNORED_BY_PYTHON:
            _signal.signal(number, _signal.SIG_IGN)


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


def take_streams(fds: list[int]) -> None:
    is_unbuffered = vars(sys)["stdout"].write_through
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if number in fds:
            reopen_stream(getattr(sys, name), number, is_unbuffered)
        else:
            vars(sys)[name] = vars(sys)[f"__{name}__"] = None
    native.reopen_native_streams()


def take_clients_place(order: HandOver, fds: list[int]) -> None:
    """What an exec would have kept."""
    invocation = order.launch.invocation
    take_descriptors(order.launch.fds, fds)
    native.replace_environment(b"".join(entry + b"\0" for entry in invocation.environment))
    umask(order.umask)
    for limit in order.limits:
        native.set_soft_limit(limit.resource, int(limit.soft))
    write_file(OOM_SCORE, order.oom_score)
    if read_file(OOM_SCORE) != order.oom_score:
        raise CannotStandIn("the kernel would not restore the process's out-of-memory score")
    native.set_title(to_bytes(invocation.name), b"\0".join(map(to_bytes, invocation.command)))
    setpgid(0, order.group)
