"""Work that must leave no trace in the snapshot."""

from __future__ import annotations

import marshal
from posix import O_CLOEXEC, _exit, close, pipe2, waitpid
from typing import Any, Callable

from glowplug._agent import native
from glowplug._agent.system import read_all, write_all


def answer_of_a_fork(ask: Callable[[], Any], failed: Callable[[], Any]) -> Any:
    """The answer must be a plain value. `failed` gives one in its place if there is none."""
    reader, writer = pipe2(O_CLOEXEC)
    child = native.fork_natively()
    if not child:
        try:
            native.listen(None)
            native.watch_calls(None)
            write_all(writer, marshal.dumps(ask()))
        finally:
            _exit(0)
    close(writer)
    answer = read_all(reader)
    close(reader)
    waitpid(child, 0)
    return marshal.loads(answer) if answer else failed()
