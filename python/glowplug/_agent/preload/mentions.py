"""Notes how the user's code speaks of the functions that change what imports have seen, so that an edit shows."""

from __future__ import annotations

from posix import _exit, close, pipe, waitpid

from glowplug._agent import native
from glowplug._agent.launch.hints import Source
from glowplug._agent.system import read_all, to_bytes, to_text, write_all


def mentions_in(paths: list[str], names: frozenset[str]) -> list[str]:
    """The code may hold secrets, so a fork reads it, and gives back nothing but identifiers."""
    reader, writer = pipe()
    child = native.fork_natively()
    if not child:
        try:
            found = [mention for path in paths for mention in Source.of_file(path).mentions(names)]
            write_all(writer, to_bytes("\n".join(found)))
        finally:
            _exit(0)
    close(writer)
    text = to_text(read_all(reader))
    close(reader)
    waitpid(child, 0)
    return text.splitlines()
