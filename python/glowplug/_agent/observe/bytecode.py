"""A bytecode cache for installs that have no .pyc files and cannot get them.

It works through the loader: PYTHONPYCACHEPREFIX would hide the .pyc files that do exist, and children would see it.
An entry is 8 bytes of checksum and a marshalled code object, in a file named after Python's magic number, the
optimisation level, the path and the source.
"""

from __future__ import annotations

import marshal
import sys
from _imp import source_hash
from posix import access
from typing import Any

from glowplug._agent.cache_entries import read_entry
from glowplug._agent.hooks import Hook
from glowplug._agent.installed import is_installed
from glowplug._agent.messages import journal
from glowplug._agent.protocol import Uncompiled
from glowplug._agent.system import folder_of, loaders, to_bytes

W_OK = 2


def entry_path(folder: str, path: str, source: bytes) -> str:
    key = b"%b%d%b\0%b" % (loaders.MAGIC_NUMBER, sys.flags.optimize, to_bytes(path), source)
    return f"{folder}/{source_hash(1, key).hex()}{source_hash(2, key).hex()}"


def use_cache(folder: str) -> None:
    def look_up(_loader: object, source: object, path: object = "", *more: object, **options: object) -> Any:
        # `more` is the module's name, from 3.15. It bears only on warnings, and what warns is never cached.
        if options or not isinstance(source, bytes) or not isinstance(path, str) or not is_installed(path):
            return None
        if not sys.dont_write_bytecode and access(folder_of(path), W_OK):
            return None
        code = read_entry(entry_path(folder, path, source))
        if code is not None:
            return (marshal.loads(code),)
        journal(Uncompiled(path))
        return None

    if folder:
        Hook(loaders.SourceLoader, "source_to_code", look_up)
