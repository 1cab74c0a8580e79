"""Reads the tables of symbols in a native library's file."""

from __future__ import annotations

from _io import FileIO
from posix import pread
from typing import Iterator

SECTION_BYTES, SYMBOL_BYTES, LONGEST_TEXT = 64, 24, 16384
SYMBOL_TABLE, RELOCATIONS, DYNAMIC, WITHOUT_CONTENT, DYNAMIC_SYMBOLS = 2, 4, 6, 8, 11
VERSIONS_DEFINED, VERSIONS_NEEDED, VERSION_OF_EACH = 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
NEEDED, OWN_NAME, RPATH, RUNPATH = 1, 14, 15, 29
# Variables and functions. A weak symbol is C++'s inline code, of which every copy is meant to be the same.
STRONG_KINDS = (0x11, 0x12, 0x1A)


def number_in(record: bytes, start: int, size: int) -> int:
    return int.from_bytes(record[start : start + size], "little")


def name_at(names: bytes, place: int) -> bytes:
    return names[place : names.find(0, place)]


def record_of(name: bytes, names: bytes, records: bytes) -> bytes:
    """A symbol's record starts with the place of its name."""
    place = names.find(name + b"\0")
    at = records.find(place.to_bytes(4, "little")) if place > 0 else -1
    while at > 0 and at % SYMBOL_BYTES:
        at = records.find(place.to_bytes(4, "little"), at + 1)
    return records[at : at + SYMBOL_BYTES] if at > 0 else b""


def chain(table: bytes, start: int, link_at: int) -> Iterator[int]:
    """The places of records of which each says how far it is to the next."""
    yield start
    while step := number_in(table, start + link_at, 4):
        start += step
        yield start


class Section:
    def __init__(self, record: bytes) -> None:
        self.kind, self.link = number_in(record, 4, 4), number_in(record, 40, 4)
        self.address, self.offset, self.size = (number_in(record, start, 8) for start in (16, 24, 32))


class LibraryFile:
    """One that cannot be read, or is no library, has no symbols."""

    def __init__(self, path: bytes) -> None:
        self._path = path
        header = self._read(0, 64)
        count = number_in(header, 60, 2) if header.startswith(b"\x7fELF\2") else 0
        table = self._read(number_in(header, 40, 8), count * SECTION_BYTES)
        self._sections = [Section(table[at : at + SECTION_BYTES]) for at in range(0, len(table), SECTION_BYTES)]

    def _read(self, offset: int, size: int) -> bytes:
        try:
            with FileIO(self._path) as file:
                return pread(file.fileno(), size, offset)
        except (OSError, OverflowError):
            return b""

    def _content(self, kind: int) -> bytes:
        return b"".join(self._read(each.offset, each.size) for each in self._sections if each.kind == kind)

    def _names(self, kind: int) -> bytes:
        tables = [self._sections[each.link] for each in self._sections if each.kind == kind]
        return self._read(tables[0].offset, tables[0].size) if tables else b""

    def variables(self, wanted: tuple[bytes, ...]) -> list[tuple[int, bytes]]:
        """For each that is there, exported or not, its address, and its value before the library has run."""
        found = []
        names, records = self._names(SYMBOL_TABLE), self._content(SYMBOL_TABLE)
        for record in filter(None, [record_of(name, names, records) for name in wanted]):
            home = self._sections[number_in(record, 6, 2)]
            address, size = number_in(record, 8, 8), number_in(record, 16, 8)
            value = self._read(home.offset + address - home.address, size)
            found.append((address, bytes(size) if home.kind == WITHOUT_CONTENT else value))
        return found

    def texts_for_loader(self) -> dict[int, list[bytes]]:
        """By their tags. They lie among the names of all its symbols, which may be megabytes."""
        words = memoryview(self._content(DYNAMIC)).cast("Q")
        starts = [self._sections[each.link].offset for each in self._sections if each.kind == DYNAMIC]
        texts: dict[int, list[bytes]] = {tag: [] for tag in (NEEDED, OWN_NAME, RPATH, RUNPATH)}
        for tag, place in zip(words[::2], words[1::2]):
            if tag in texts:
                texts[tag].append(name_at(self._read(starts[0] + place, LONGEST_TEXT), 0))
        return texts

    def needed(self) -> list[bytes]:
        return self.texts_for_loader()[NEEDED]

    def is_library(self) -> bool:
        return bool(self._sections)

    def _version_names(self, names: bytes) -> dict[int, bytes]:
        defined, needed = self._content(VERSIONS_DEFINED), self._content(VERSIONS_NEEDED)
        places = {}
        for at in chain(defined, 0, 16):
            places[number_in(defined, at + 4, 2)] = number_in(defined, at + number_in(defined, at + 12, 4), 4)
        for library in chain(needed, 0, 12):
            for at in chain(needed, library + number_in(needed, library + 8, 4), 12):
                places[number_in(needed, at + 6, 2)] = number_in(needed, at + 8, 4)
        return {number: name_at(names, place) for number, place in places.items() if number > 1}

    def _described(self, records: bytes, indices: list[int]) -> list[tuple[bytes, bytes]]:
        names, numbers = self._names(DYNAMIC_SYMBOLS), memoryview(self._content(VERSION_OF_EACH)).cast("H")
        versions, places = self._version_names(names), memoryview(records).cast("I")[::6]
        return [
            (name_at(names, places[index]), versions.get(numbers[index] & 0x7FFF, b"") if numbers else b"")
            for index in indices
        ]

    def exports(self) -> list[tuple[bytes, bytes]]:
        """The name and the version, if any, of each."""
        records = self._content(DYNAMIC_SYMBOLS)
        kinds, homes = records[4::SYMBOL_BYTES], memoryview(records).cast("H")[3::12]
        return self._described(records, [at for at, kind in enumerate(kinds) if kind in STRONG_KINDS and homes[at]])

    def references(self) -> list[tuple[bytes, bytes]]:
        """The same for each symbol that the loader looks up for it, which may be one of its own."""
        indices = set(memoryview(self._content(RELOCATIONS)).cast("I")[3::6]) - {0}
        records = self._content(DYNAMIC_SYMBOLS)
        return self._described(records, [at for at in sorted(indices) if at * SYMBOL_BYTES < len(records)])
