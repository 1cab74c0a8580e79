"""Takes bytecode and folder listings from read-ahead, in place of asking a remote filesystem for them again.

src/profile/pack.hpp has the format. An entry serves once, and only if its file still has the inode, size and times that
it had before it was read. Whatever is not there yet is read in the usual way: nothing waits.
"""

from __future__ import annotations

from posix import O_CLOEXEC, O_RDONLY, close, fstat, pread, stat
from posix import open as open_descriptor
from typing import Any

from glowplug._agent import native
from glowplug._agent.hooks import Hook
from glowplug._agent.system import loaders, to_bytes, to_text

HEADER = 16


def stamp_of(path: bytes) -> bytes:
    stamp = native.file_stamp(path)
    if stamp is None:
        status = stat(path)
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return b"%d %d %d %d" % stamp


class Pack:
    def __init__(self, address: str) -> None:
        self._path, _, self._inode = address.partition(" ")
        self._entries: dict[bytes, tuple[bytes, int, int]] = {}
        self._indexed = 0
        self._is_complete = False
        self._hooks = [
            Hook(loaders.FileLoader, "get_data", self._before_reading),
            Hook(loaders.FileFinder, "_fill_cache", self._before_listing),
        ]

    def _before_reading(self, _loader: object = None, path: object = None, *more: object, **options: object) -> Any:
        content = None if more or options else self._take(path)
        return None if content is None else (content,)

    def _before_listing(self, finder: Any) -> Any:
        content = self._take(finder.path)
        if content is None:
            return None
        finder._path_cache = set(to_text(content).split("\0")[:-1])
        return (None,)

    def _take(self, path: object) -> bytes | None:
        if not isinstance(path, str):
            return None
        try:
            return self._read(path)
        except (OSError, ValueError):
            return None

    def _read(self, path: str) -> bytes | None:
        size = self._size()
        if size is None or (self._is_complete and not self._entries):
            self._entries.clear()
            for hook in self._hooks:
                hook.remove()
            return None
        name = to_bytes(path)
        if name not in self._entries and size <= self._indexed:
            return None
        pack = open_descriptor(self._path, O_RDONLY | O_CLOEXEC)
        try:
            if str(fstat(pack).st_ino) != self._inode:
                return None
            if name not in self._entries:
                self._index(pack, size)
            stamp, offset, length = self._entries.pop(name, (b"", 0, 0))
            return pread(pack, length, offset) if stamp and stamp == stamp_of(name) else None
        finally:
            close(pack)

    def _size(self) -> int | None:
        """None once the pack has gone."""
        try:
            status = stat(self._path)
        except OSError:
            return None
        return status.st_size if str(status.st_ino) == self._inode else None

    def _index(self, pack: int, size: int) -> None:
        """Two threads may do this at once, and then both find the same."""
        offset = self._indexed
        while offset + HEADER <= size:
            header = pread(pack, HEADER, offset)
            key_size, length = int(header[:8], 16), int(header[8:], 16)
            start = offset + HEADER + key_size
            if start + length > size:
                break
            *stamp, name = pread(pack, key_size, offset + HEADER).split(b" ", 4)
            if name:
                self._entries[name] = b" ".join(stamp), start, length
            self._is_complete = not name
            offset = self._indexed = start + length


def use_pack(address: str) -> None:
    if address:
        Pack(address)
