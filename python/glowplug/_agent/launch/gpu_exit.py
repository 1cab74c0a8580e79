"""Spares the caller the tenth of a second or more that the kernel takes to close the GPU after a run."""

from __future__ import annotations

from posix import getpid

from glowplug._agent import native
from glowplug._agent.messages import send
from glowplug._agent.protocol import CloseGpu
from glowplug._agent.system import open_descriptors, read_file

LITTLE_BYTES = 1 << 30
LITTLE_SHARE_OF_A_GPU = 0.1
LONGEST_WAIT_MS = 10


def private_bytes() -> int:
    resident, shared = map(int, read_file("/proc/self/statm").split()[1:3] or (0, 0))
    return (resident - shared) * 4096


class Holdings:
    """What a run has added to the memory in use, which the next command may need at once."""

    def __init__(self, is_spare: bool) -> None:
        self._process = getpid()
        # Any other run has no context yet to ask with, so all that is in use at its end counts as its own.
        self._own, self._on_gpus = (private_bytes(), native.gpu_memory()[0]) if is_spare else (0, 0)

    def are_little(self) -> bool:
        used, total = native.gpu_memory() if getpid() == self._process else (0, 0)
        most = max(LITTLE_BYTES, total * LITTLE_SHARE_OF_A_GPU)
        return total > 0 and used - self._on_gpus < most and private_bytes() - self._own < LITTLE_BYTES


def leave_gpu_to(preparer: bytes) -> None:
    """Whoever closes the driver's descriptors last does the work."""
    socket = native.connect(preparer)
    if socket < 0:
        return
    send(socket, CloseGpu())
    # One that is busy would keep them for as long as it is.
    if native.first_readable(socket, -1, LONGEST_WAIT_MS) == socket:
        send(socket, CloseGpu(), [fd for fd, path in open_descriptors().items() if path.startswith("/dev/nvidia")])
