"""An idle spare takes the page faults that the program would otherwise take one at a time."""

from __future__ import annotations

from typing import Callable

from glowplug._agent import native
from glowplug._agent.system import read_file

PAGE = 4096
# Anything larger is address space that the driver has reserved.
LARGEST_MAPPING = 4 << 30
# Anything larger is GPU code, which the processor never reads again.
LARGEST_CONSTANTS = 64 << 20


def populate_resident(start: int, end: int, for_writing: bool) -> None:
    """Only pages that are in memory already, so that nothing is read from a disk and no zeros are made."""
    pages = native.resident_pages(start, end) + b"\0"
    first = pages.find(1)
    while first >= 0:
        last = pages.find(0, first)
        native.populate(start + first * PAGE, start + last * PAGE, for_writing)
        first = pages.find(1, last)


def take_page_faults(may_go_on: Callable[[], bool]) -> None:
    """Copies the heap that lies in the snapshot, and maps the code."""
    for line in read_file("/proc/self/maps").splitlines():
        span, permissions, _, _, _, *name = line.split()
        start, end = (int(address, 16) for address in span.split(b"-"))
        path = b" ".join(name)
        is_library = (b".so" in path or b"/python" in path) and b"/nvidia/" not in path
        is_data = permissions == b"rw-p" and (is_library or path in (b"", b"[heap]") or b"snapshot" in path)
        is_code = is_library and (
            permissions == b"r-xp" or (permissions == b"r--p" and end - start < LARGEST_CONSTANTS)
        )
        if (is_data or is_code) and end - start < LARGEST_MAPPING and may_go_on():
            populate_resident(start, end, is_data)
