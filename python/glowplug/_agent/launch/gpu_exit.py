"""Spares the caller the tenth of a second that the kernel takes to close the GPU after a run.

The next command may need what this run held, so that is only for a run that holds little.
"""

from __future__ import annotations

from posix import getpid

from glowplug._agent import native
from glowplug._agent.messages import send
from glowplug._agent.protocol import CloseGpu
from glowplug._agent.system import open_descriptors, read_file

LARGEST_GROWTH_ON_THE_GPU = 256 << 20
# With no figure from before the run, this counts its context and all other processes.
LARGEST_USE_OF_THE_GPU = 2 << 30
LARGEST_GROWTH_IN_PAGES = (1 << 30) // 4096
LONGEST_WAIT_MS = 10


def private_pages() -> int:
    resident, shared = map(int, read_file("/proc/self/statm").split()[1:3] or (0, 0))
    return resident - shared


class SpareExit:
    """Its client tells the caller, and need not wait for the process."""

    def __init__(self) -> None:
        self._process, self._pages = getpid(), private_pages()
        self._contexts, self._free_gpu_bytes = native.count_contexts(), native.free_gpu_bytes()

    def holds_little(self) -> bool:
        return (
            getpid() == self._process
            and private_pages() - self._pages < LARGEST_GROWTH_IN_PAGES
            and native.count_contexts() == self._contexts
            and self._free_gpu_bytes - native.free_gpu_bytes() < LARGEST_GROWTH_ON_THE_GPU
        )


def leave_gpu_to(preparer: bytes) -> None:
    """Whoever closes the driver's descriptors last does the work. In a fork, the driver answers nothing."""
    if not 0 < native.used_gpu_bytes() < LARGEST_USE_OF_THE_GPU or private_pages() > LARGEST_GROWTH_IN_PAGES:
        return
    socket = native.connect(preparer)
    if socket < 0:
        return
    send(socket, CloseGpu())
    # One that is busy would keep them for as long as it is.
    if native.first_readable(socket, -1, LONGEST_WAIT_MS) == socket:
        send(socket, CloseGpu(), [fd for fd, path in open_descriptors().items() if path.startswith("/dev/nvidia")])
