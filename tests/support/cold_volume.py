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


def make_disk(source, folder, size="32M"):
    folder.mkdir()
    subprocess.run(
        ["mkfs.ext4", "-q", "-b4096", "-O^has_journal", "-d", source, folder / "disk", size],
        check=True,
        capture_output=True,
    )
    return folder / "disk"


@contextlib.contextmanager
def cold_disk(disk, mountpoint, delay_ms, is_parallel=False):
    """Shows what make_disk() made at `mountpoint`, read-only. Gives the mount that counts its requests."""
    mountpoint.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, slow_mount(disk.parent, scratch, delay_ms, cache_s=600) as remote:
        subprocess.run(["mount", "-o", "loop,ro", remote.path / disk.name, mountpoint], check=True)
        if is_parallel:  # otherwise a loop device serves one request at a time
            device = subprocess.check_output(["findmnt", "-no", "SOURCE", mountpoint], text=True).strip()
            subprocess.run(["losetup", "--direct-io=on", device], check=True)
        try:
            yield remote
        finally:
            subprocess.run(["umount", mountpoint], check=True)


@contextlib.contextmanager
def cold_volume(source, mountpoint, delay_ms, size="32M"):
    """The same for a copy of `source`."""
    with tempfile.TemporaryDirectory() as scratch:
        disk = make_disk(source, Path(scratch, "store"), size)
        with cold_disk(disk, mountpoint, delay_ms) as remote:
            yield remote
