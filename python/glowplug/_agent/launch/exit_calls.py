"""The functions that native libraries have asked Python to call at the very end of its shutdown."""

from __future__ import annotations

from posix import stat

from glowplug._agent import native
from glowplug._agent.installed import is_installed, is_standard_library
from glowplug._agent.system import read_file, to_text

NANOBINDS_REPORT = b"nanobind: leaked"
LARGEST_SEARCHED_BYTES = 64 << 20


def has_exit_call(library: bytes) -> bool:
    is_quiet = native.is_quiet(library) or is_standard_library(to_text(library))
    return not is_quiet and bool(native.library_imports(library, b"Py_AtExit"))


def reports_leaks(library: bytes) -> bool:
    """nanobind's call lists what the shutdown has not freed, which matters only to the library's author."""
    try:
        is_searched = is_installed(to_text(library)) and stat(library).st_size < LARGEST_SEARCHED_BYTES
    except OSError:
        return False
    return is_searched and NANOBINDS_REPORT in read_file(library)


def needs_whole_shutdown(library: bytes, leak_reporters: list[bytes]) -> bool:
    """One whose call can be made without that is added to the list."""
    if not has_exit_call(library):
        return False
    if not reports_leaks(library):
        return True
    leak_reporters.append(library)
    return False
