"""Finds variables that a native library does not export, if it has kept its table of symbols."""

from __future__ import annotations

from _io import FileIO
from posix import pread

SECTION_BYTES, SYMBOL_BYTES = 64, 24
SYMBOL_TABLE, WITHOUT_CONTENT = 2, 8


def number_in(record: bytes, start: int, size: int) -> int:
    return int.from_bytes(record[start : start + size], "little")


class Section:
    def __init__(self, record: bytes) -> None:
        self.kind, self.link = number_in(record, 4, 4), number_in(record, 40, 4)
        self.address, self.offset, self.size = (number_in(record, start, 8) for start in (16, 24, 32))


def record_of(name: bytes, names: bytes, records: bytes) -> bytes:
    """A symbol's record starts with the place of its name."""
    place = names.find(name + b"\0")
    at = records.find(place.to_bytes(4, "little")) if place > 0 else -1
    while at > 0 and at % SYMBOL_BYTES:
        at = records.find(place.to_bytes(4, "little"), at + 1)
    return records[at : at + SYMBOL_BYTES] if at > 0 else b""


def find_variables(library: bytes, wanted: tuple[bytes, ...]) -> list[tuple[int, bytes]]:
    """For each that is there, its address within the library, and its value before the library has run."""
    found = []
    with FileIO(library) as file:
        fd = file.fileno()
        header = pread(fd, 64, 0)
        table = pread(fd, number_in(header, 60, 2) * SECTION_BYTES, number_in(header, 40, 8))
        sections = [Section(table[at : at + SECTION_BYTES]) for at in range(0, len(table), SECTION_BYTES)]
        for symbols in [section for section in sections if section.kind == SYMBOL_TABLE]:
            names, records = (pread(fd, each.size, each.offset) for each in (sections[symbols.link], symbols))
            for record in filter(None, [record_of(name, names, records) for name in wanted]):
                home = sections[number_in(record, 6, 2)]
                address, size = number_in(record, 8, 8), number_in(record, 16, 8)
                value = pread(fd, size, home.offset + address - home.address)
                found.append((address, bytes(size) if home.kind == WITHOUT_CONTENT else value))
    return found
