"""A persistent cache for what XLA compiles, in programs that have not set one up.

JAX's settings stay as they are, so the program sees none of it and can still choose a cache of its own. An entry is
8 bytes of checksum and what JAX gave us, in a file named by JAX's key for the computation with its metadata.
"""

from __future__ import annotations

import sys
from posix import mkdir, stat, unlink
from typing import Any

from glowplug._agent import native
from glowplug._agent.cache_entries import read_entry, write_entry
from glowplug._agent.hooks import Hook
from glowplug._agent.system import list_folder

MOST_BYTES = 1 << 30
# After this a run is long past its start.
MOST_BYTES_FROM_ONE_RUN = 256 << 20


class Store:
    """JAX's cache interface. Unlike its own, this never gives out a file that is half written."""

    def __init__(self, folder: str) -> None:
        self._path = folder
        self.written = 0

    def get(self, key: str) -> bytes | None:
        return read_entry(f"{self._path}/{key}")

    def put(self, key: str, value: bytes) -> None:
        if not self.written:
            self._make_room()
        self.written += len(value)
        write_entry(f"{self._path}/{key}", value)

    def _make_room(self) -> None:
        try:
            mkdir(self._path, 0o700)
        except FileExistsError:
            entries = {name: stat(f"{self._path}/{name}") for name in list_folder(self._path)}
            kept = 0
            for name in sorted(entries, key=lambda name: -entries[name].st_atime):
                kept += entries[name].st_size
                if kept > MOST_BYTES - MOST_BYTES_FROM_ONE_RUN:
                    unlink(f"{self._path}/{name}")


class CompileCache:
    # XLA complains on stderr as it loads cached code for a CPU.
    platforms: tuple[str, ...] = ("gpu",)

    def __init__(self, folder: str) -> None:
        self._store = Store(folder)
        self._config: Any = sys.modules["jax._src.config"]
        cache, compiler = sys.modules["jax._src.compilation_cache"], sys.modules["jax._src.compiler"]
        Hook(cache, "_get_cache", self._find)
        self._naming = Hook(cache, "get_cache_key", self._name)
        self._reading = Hook(cache, "get_executable_and_time", self._read)
        self._writing = Hook(cache, "put_executable_and_time", self._write)
        self._offering = Hook(compiler, "_cache_write", self._offer)

    def _serves(self, backend: Any) -> bool:
        """Not where the program would notice a hit, nor where hosts that differ would wait for each other."""
        config = self._config
        is_watched = config.log_compiles.value or config.explain_cache_misses.value or config.enable_pgle.value
        return (
            backend.platform in self.platforms
            and config.compilation_cache_dir.value is None
            and not is_watched
            and b"dump" not in (native.getenv(b"XLA_FLAGS") or b"")
            and sys.modules["jax._src.distributed"].global_state.client is None
        )

    def _find(self, backend: Any) -> tuple[Store] | None:
        return (self._store,) if self._serves(backend) else None

    def _name(
        self, module: object, devices: object, compile_options: object, backend: Any, *more: object, **named: object
    ) -> tuple[str] | None:
        """By default the key leaves out scope names and source lines, which profiles and errors then show stale."""
        if not self._serves(backend):
            return None
        with self._config.compilation_cache_include_metadata_in_key(True):
            return (self._naming.original(module, devices, compile_options, backend, *more, **named),)

    def _read(self, key: str, options: object, backend: Any, *more: object, **named: object) -> tuple[object] | None:
        try:
            return (self._reading.original(key, options, backend, *more, **named),) if self._serves(backend) else None
        except Exception:  # JAX would warn of it
            return ((None, None),)

    def _write(self, key: str, name: str, executable: object, backend: Any, *more: object) -> tuple[None] | None:
        if not self._serves(backend):
            return None
        try:
            if self._store.written < MOST_BYTES_FROM_ONE_RUN:
                self._writing.original(key, name, executable, backend, *more)
        except Exception:
            return (None,)
        return (None,)

    def _offer(self, key: str, seconds: float, name: str, backend: Any, *more: object) -> tuple[None] | None:
        """JAX keeps only slow compilations, and a start is made of quick ones."""
        if not self._serves(backend):
            return None
        seconds = max(seconds, self._config.persistent_cache_min_compile_time_secs.value)
        return (self._offering.original(key, seconds, name, backend, *more),)
