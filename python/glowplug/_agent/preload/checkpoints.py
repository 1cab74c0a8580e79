"""Half an import cannot be taken back. So a fork waits from before it, to take this process's place if need be."""

from __future__ import annotations

import time
from posix import O_CLOEXEC, _exit, close, ftruncate, lseek, pipe2, waitpid
from typing import NoReturn

from glowplug._agent import native
from glowplug._agent.protocol import FIRST_PRIVATE_FD, Late, LeaveOut, Message
from glowplug._agent.records import decode, encode
from glowplug._agent.system import read_all, write_all

# A fork costs a few milliseconds, so the imports of this long are rather done again.
SECONDS_BETWEEN = 0.2
SEPARATOR = b"\0\n\0"


def rewind_streams() -> None:
    """The process that gave up shared them."""
    ftruncate(1, 0)
    for fd in 0, 1:
        lseek(fd, 0, 0)


class Checkpoints:
    def __init__(self) -> None:
        self._fork = self._pipe = -1
        self._made_at = 0.0

    def before_importing(self, name: str) -> list[Late]:
        """Returns the modules that have turned out to be late, if this process has taken over."""
        found: list[Late] = []
        while self._fork < 0 or time.monotonic() - self._made_at > SECONDS_BETWEEN:
            self.drop()
            reader, writer = (native.move_up(fd, FIRST_PRIVATE_FD) for fd in pipe2(O_CLOEXEC))
            self._fork, self._pipe, self._made_at = native.fork_natively(), writer, time.monotonic()
            if self._fork:
                close(reader)
                break
            close(writer)
            found += self._wait(reader)
            self._fork = -1
            rewind_streams()
        self._tell([Late(name, "it crashes, or has an effect from another thread")])
        return found

    def _wait(self, reader: int) -> list[Late]:
        """The last word counts."""
        last = read_all(reader).rpartition(SEPARATOR)[2]
        close(reader)
        if not last:
            _exit(0)
        word = decode(Message, last)
        return word.late if isinstance(word, LeaveOut) else []

    def _tell(self, late: list[Late]) -> None:
        write_all(self._pipe, SEPARATOR + encode(LeaveOut(late)))

    def give_up(self, late: list[Late]) -> NoReturn:
        self._tell(late)
        _exit(0)

    def drop(self) -> None:
        if self._fork > 0:
            write_all(self._pipe, SEPARATOR)
            close(self._pipe)
            waitpid(self._fork, 0)
            self._fork = -1
