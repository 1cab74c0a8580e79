"""cuBLASLt looks for the driver as it is loaded. Without one it keeps, for good, functions that fail in its place.

So that a snapshot from a machine with no driver can serve one that has it, the constructor that looked runs again.
"""

from __future__ import annotations

from posix import _exit, waitpid

from glowplug._agent import native
from glowplug._agent.messages import take_notes
from glowplug._agent.preload.graph import Effect
from glowplug._agent.protocol import SoughtLibrary
from glowplug._agent.system import to_bytes

PAGE_BYTES = 4096


def steps_between(before: bytes, after: bytes) -> list[int]:
    """By how much each number of four bytes has changed, of those that have."""
    pages = [
        at for at in range(0, len(before), PAGE_BYTES) if before[at : at + PAGE_BYTES] != after[at : at + PAGE_BYTES]
    ]
    places = [at for page in pages for at in range(page, page + PAGE_BYTES, 4)]
    steps = (
        int.from_bytes(after[at : at + 4], "little") - int.from_bytes(before[at : at + 4], "little") for at in places
    )
    return list(filter(None, steps))


class SeekAgain(Effect):
    def __init__(self, sought: SoughtLibrary) -> None:
        self._sought, self._library = sought, to_bytes(sought.library)

    def redo(self) -> None:
        native.write_into_library(self._library, self._sought.once_flag, bytes(8))
        native.run_constructor(self._library, self._sought.constructor)

    def _does_only_that(self) -> bool:
        """With no driver still, it must look again and leave the library as it was, bar C++ streams' count."""
        before = b"".join(native.writable_memory(self._library))
        native.take_notes(True)
        self.redo()
        sought = [note.name if isinstance(note, SoughtLibrary) else "" for note in take_notes(False)]
        after = b"".join(native.writable_memory(self._library))
        return sought == [self._sought.name] and steps_between(before, after) in ([], [1])

    def is_sound(self) -> bool:
        if not self._sought.once_flag:
            return False
        child = native.fork_natively()
        if not child:
            _exit(0 if self._does_only_that() else 1)
        return waitpid(child, 0)[1] == 0
