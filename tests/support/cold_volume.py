"""A local filesystem on a device that fetches each block at its first read, as a new cloud volume does."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.slow_mount import can_mount, slow_mount

needs_volumes = pytest.mark.skipif(
    not (can_mount() and os.access("/dev/loop-control", os.W_OK)), reason="needs FUSE and loop devices"
)


@contextlib.contextmanager
def cold_volume(source, mountpoint, delay_ms, size="32M"):
    """Shows a read-only copy of `source` at `mountpoint`."""
    mountpoint.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "store")
        store.mkdir()
        subprocess.run(["mkfs.ext4", "-q", "-b4096", "-O^has_journal", "-d", source, store / "disk", size], check=True)
        with slow_mount(store, Path(scratch, "remote"), delay_ms, cache_s=600) as remote:
            subprocess.run(["mount", "-o", "loop,ro", remote.path / "disk", mountpoint], check=True)
            try:
                yield
            finally:
                subprocess.run(["umount", mountpoint], check=True)
