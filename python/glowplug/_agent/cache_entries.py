"""A cache's files: 8 bytes of checksum and the content, so that one that is cut short or damaged reads as absent."""

from __future__ import annotations

from _imp import source_hash
from posix import access, getpid, rename, unlink

from glowplug._agent.system import folder_of, read_file, write_file


def read_entry(path: str) -> bytes | None:
    entry = read_file(path)
    return entry[8:] if entry and entry[:8] == source_hash(0, entry[8:]) else None


def write_entry(path: str, content: bytes) -> None:
    draft = f"{folder_of(path)}/draft-{getpid()}-{id(content)}"
    if write_file(draft, source_hash(0, content) + content):
        rename(draft, path)
    elif access(draft, 0):
        unlink(draft)
