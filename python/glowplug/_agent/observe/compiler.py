"""A process that fills the bytecode cache. It compiles, and runs nothing."""

from __future__ import annotations

import marshal
import sys
from _warnings import filters
from posix import _exit, access, write

from glowplug._agent.cache_entries import write_entry
from glowplug._agent.installed import ADDS_TO_PATH
from glowplug._agent.messages import take_order
from glowplug._agent.observe.bytecode import entry_path
from glowplug._agent.protocol import Compile
from glowplug._agent.system import read_file


def add_to_cache(folder: str, path: str) -> bytes:
    """A letter: it was known, is compiled now, or is left out."""
    source = read_file(path)
    entry = entry_path(folder, path, source)
    if access(entry, 0):
        return b"k"
    try:
        write_entry(entry, marshal.dumps(compile(source, path, "exec", dont_inherit=True)))
    except (SyntaxError, ValueError, Warning, RecursionError):
        return b"x"
    return b"c" if access(entry, 0) else b"x"


def start() -> None:
    order = take_order()
    del sys.path[:ADDS_TO_PATH]
    filters.insert(0, ("error", None, Warning, None, 0))  # a file that warns as it compiles must do so in every run
    if isinstance(order, Compile):
        write(1, b"".join(add_to_cache(order.bytecode, path) for path in order.files))
    _exit(0)
