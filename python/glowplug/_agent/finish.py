"""Ends a run as soon as everything of the program's own is finalised.

Python's real shutdown runs: it joins threads, calls exit handlers, drops the modules and collects. Preloaded modules
are held and frozen, so this touches only what the run made. Where Python would go on to take the preloaded modules
apart, a sentinel ends the process. If the run has loaded native libraries, they are finalised first.
"""

from __future__ import annotations

import gc
import sys
from _io import FileIO, _BufferedIOBase, _IOBase, _TextIOBase
from _thread import get_ident
from posix import getpid
from typing import Any, Callable

from glowplug._agent import native
from glowplug._agent.hooks import Hook
from glowplug._agent.installed import is_installed
from glowplug._agent.libraries import is_quiet, is_users_library
from glowplug._agent.system import bootstrap, namespace_of, read_file

# The next command may need what this run held, and a large process takes a while to give it back.
LARGEST_UNAWAITED_GPU_BYTES = 256 << 20
LARGEST_UNAWAITED_PAGES = (1 << 30) // 4096


def resident_pages() -> int:
    return int((read_file("/proc/self/statm").split() or [b"0", b"0"])[1])


def order_of_closing(value: object) -> int:
    """Whatever writes into a file is finalised before the file."""
    kinds = (_TextIOBase, _BufferedIOBase, FileIO)
    return next((rank + 1 for rank, kind in enumerate(kinds) if issubclass(type(value), kind)), 0)


def is_only_read(value: Any) -> bool:
    """Such a file loses nothing, and its owner may have meant to close it without a warning."""
    try:
        return order_of_closing(value) > 0 and not value.writable()
    except ValueError:  # closed already
        return True


class Sentinel:
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def __del__(self) -> None:
        self._action()


class Finisher:
    def __init__(self, preloaded: dict[str, Any]) -> None:
        self._preloaded = preloaded
        self._start_up = {name: module for name, module in sys.modules.items() if name != "__main__"}
        self._streams = [sys.stdout, sys.stderr]
        self._sentinel_module = type(sys)("sentinel")
        self._status: int | None = None
        self._may_cut_short = True

    def activate(self) -> None:
        """Registers the first exit handler, which is the last to run."""
        self._process = getpid()
        self._pages = resident_pages()
        self._libraries = set(native.loaded_libraries())
        self._contexts = native.count_contexts()
        self._free_gpu_bytes = native.free_gpu_bytes()
        (self._preloaded.get("atexit") or self._start_up["atexit"]).register(self._after_exit_handlers)

    def program_returned(self, status: int, was_interrupted: bool) -> None:
        self._status = status
        self._may_cut_short = not was_interrupted

    def _after_exit_handlers(self) -> None:
        if self._status is None:
            return
        native.listen(None, 0)
        native.journal_contexts()
        self._flush([sys.stdout, sys.stderr])
        own_names = sys.modules.keys() - self._preloaded.keys() - self._start_up.keys()
        namespaces = [namespace_of(sys.modules[name]) for name in own_names]
        self._own_globals = {id(each) for each in namespaces if not is_installed(each.get("__file__") or "/")}
        self._is_still_in_use = False
        for thread, frame in sys._current_frames().items():
            while thread != get_ident() and frame:
                self._is_still_in_use |= id(frame.f_globals) in self._own_globals
                frame = frame.f_back  # type: ignore[assignment]
        self._may_cut_short &= not self._libraries_to_finalise()
        if not self._may_cut_short:
            self._shelter_preloaded()
        # Python clears the modules that survive its collection last first.
        vars(self._sentinel_module)["sentinel"] = Sentinel(self._after_collection)
        sys.modules["<glowplug>"] = self._sentinel_module

    def _libraries_to_finalise(self) -> list[bytes]:
        new = [path for path in native.loaded_libraries() if path not in self._libraries]
        return [path for path in new if not is_quiet(path)]

    def _shelter_preloaded(self) -> None:
        """Python would empty them one by one, where it would have collected them whole, and their code would fail."""
        if gc.isenabled():
            gc.collect()  # Python is about to, and finalisers may look in sys.modules
        sheltered = {name: sys.modules.pop(name) for name in self._preloaded.keys() & sys.modules.keys()}
        Hook(bootstrap, "_find_and_load", lambda name, _import: (sheltered[name],) if name in sheltered else None)

    def _flush(self, streams: list[Any]) -> None:
        """A stream that fails keeps its data, so Python's own shutdown meets the same error and reports it."""
        for stream in streams:
            try:
                if issubclass(type(stream), _IOBase) and not stream.closed:
                    stream.flush()
            except Exception:
                self._may_cut_short = False

    def _finalise_survivors(self) -> None:
        """What a preloaded module holds of the run's, which taking that module apart would have released."""
        survivors = gc.get_objects()
        mortal = {kind for kind in set(map(type, survivors)) if any("__del__" in vars(base) for base in kind.__mro__)}
        mortal.discard(Sentinel)
        sys.unraisablehook = id  # Python reaches most of these only when it can no longer report an error
        for value in sorted((value for value in survivors if type(value) in mortal), key=order_of_closing):
            if not is_only_read(value):
                native.call_finalizer(value)
        for value in survivors:
            if id(value) in self._own_globals and type(value) is dict:
                value.update(dict.fromkeys(value.keys() - {"__builtins__"}))

    def _after_collection(self) -> None:
        if not self._is_still_in_use:  # Python never finalises what a daemon thread holds
            self._finalise_survivors()
        self._flush(self._streams)
        if self._status is not None and self._may_cut_short:
            native.leave(self._status, self._holds_little())
        libraries = self._libraries_to_finalise()
        if not any(map(is_users_library, libraries)):  # yours may rely on any exit handler of a preloaded one
            native.leave_after_libraries(b"\0".join(libraries), self._holds_little())

    def _holds_little(self) -> bool:
        return (
            getpid() == self._process
            and resident_pages() - self._pages < LARGEST_UNAWAITED_PAGES
            and native.count_contexts() == self._contexts
            and self._free_gpu_bytes - native.free_gpu_bytes() < LARGEST_UNAWAITED_GPU_BYTES
        )
