"""A folder seen through a slow filesystem, as over a network. Needs gcc, libfuse 3 and /dev/fuse."""

import contextlib
import os
import struct
import subprocess
import tempfile
from pathlib import Path


def can_mount():
    return os.access("/dev/fuse", os.R_OK | os.W_OK) and Path("/usr/include/fuse3/fuse.h").exists()


class SlowMount:
    def __init__(self, path, counters):
        self.path = path
        self._counters = counters

    @property
    def requests(self):
        return struct.unpack("QQ", self._counters.read_bytes())[0]

    @property
    def bytes_read(self):
        return struct.unpack("QQ", self._counters.read_bytes())[1]


@contextlib.contextmanager
def slow_mount(source, mountpoint, delay_ms, cache_s=0, at_once=64):
    """Show `source` at `mountpoint`, with `delay_ms` added to each request. `at_once` are served in parallel.

    Each mount starts with a cold page cache, and keeps what is read. The kernel remembers names and attributes for
    `cache_s`: with 0, every path lookup goes to the server.
    """
    mountpoint = Path(mountpoint).resolve()
    mountpoint.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        program, counters = Path(scratch, "slow_mount"), Path(scratch, "counters")
        counters.write_bytes(bytes(16))
        subprocess.run(["cc", Path(__file__).with_suffix(".c"), "-o", program, "-lfuse3"], check=True)
        command = [program, Path(source).resolve(), mountpoint, counters, str(int(delay_ms * 1000)), str(cache_s)]
        with subprocess.Popen([*command, str(at_once)], stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout.readline() == b"mounted\n"
                yield SlowMount(mountpoint, counters)
            finally:
                server.terminate()
