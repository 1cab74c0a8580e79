"""Writes down what a run imports, and the circumstances of each import, so that a snapshot can repeat them."""

from __future__ import annotations

import sys
import time
from _thread import get_ident
from posix import register_at_fork
from typing import Any, Callable

from glowplug._agent import frameworks, native
from glowplug._agent.frameworks.roles import Observed
from glowplug._agent.hooks import Hook
from glowplug._agent.installed import file_of, has_usual_loader, is_installed, is_standard_library, is_users
from glowplug._agent.messages import journal
from glowplug._agent.observe.circumstances import Circumstances
from glowplug._agent.observe.patches import PatchWatch
from glowplug._agent.offers import take_offers
from glowplug._agent.protocol import (
    Forked,
    Import,
    ImportTook,
    Late,
    Observation,
    OfferedLibraries,
    RanSource,
    ReadInstalled,
    SetVariable,
    Unpreparable,
)
from glowplug._agent.system import (
    absolute,
    bootstrap,
    calling_frame,
    frames,
    lazy_import_mode,
    loaders,
    namespace_of,
    to_bytes,
)


def leave_out(name: str, why: str) -> None:
    journal(Unpreparable(Late(name, why)))


class Observer:
    def __init__(self, observation: Observation, patches: PatchWatch, is_ordinary: bool) -> None:
        self._observation, self._patches, self._is_ordinary = observation, patches, is_ordinary
        self._is_fork = False
        # Called when the program's own import of an installed module is over.
        self.after_import: Callable[[], None] = lambda: None
        self._laziness = lazy_import_mode()
        self._circumstances = Circumstances(patches)
        # By thread, for each module being loaded: how many of those up to it are installed or lie within one that is.
        self._depths: dict[int, list[int]] = {}
        self._began: dict[int, float] = {}
        self._lazy_packages: tuple[str, ...] = ()  # each with a dot after it
        self._unattached = set(frameworks.OBSERVED)
        self._is_users_file: dict[str, bool] = {}
        self._offered: list[bytes] = []
        native.take_offers()  # which were the snapshot's
        Hook(bootstrap, "_load_unlocked", self._before_load, self._after_load)
        Hook(loaders.SourceLoader, "get_code", self._before_get_code)
        register_at_fork(before=lambda: journal(Forked()), after_in_child=self._note_fork)
        native.watch_driver()
        native.watch_disk_use(is_ordinary)
        if is_ordinary or observation.wants_footprint:
            native.record_footprint(not is_ordinary)
        native.follow_children(to_bytes(observation.trail))

    def _note_fork(self) -> None:
        self._is_fork = True
        self._circumstances.note_fork()

    @property
    def depth(self) -> int:
        """0 if what happens now is the program's own doing, and not part of an installed module's import."""
        depths = self._depths.get(get_ident())
        return depths[-1] if depths else 0

    def _place_of(self, frame: Any) -> str:
        """ "" unless it is the user's code."""
        file = frame.f_code.co_filename if frame else "<"
        if file not in self._is_users_file:
            self._is_users_file[file] = file == "<string>" or not (file.startswith("<") or is_installed(file))
        return f"{file}:{frame.f_lineno}" if self._is_users_file[file] else ""

    def users_place(self) -> str:
        return next(filter(None, map(self._place_of, frames())), "")

    def is_called_by_user(self) -> bool:
        """With nothing but the standard library in between."""
        files = ((frame, frame.f_code.co_filename) for frame in frames())
        outer = (
            frame
            for frame, file in files
            if not (file.startswith(("<glowplug", "<frozen")) or is_standard_library(file))
        )
        return bool(self._place_of(next(outer, None)))

    def note_variable(self, name: bytes, value: bytes | None) -> None:
        if not self._is_fork:
            journal(SetVariable(name, value, self.depth, "" if self.depth else self.users_place()))
            self._circumstances.note_variable(name, None if self.depth else value)

    def note_offers(self) -> list[bytes]:
        """Returns all of this run's."""
        if new := [path for path in take_offers() if path not in self._offered]:
            self._offered += new
            journal(OfferedLibraries(new, self.depth))
        return self._offered

    def note_import(self, name: str, file: str, is_ready: bool, rewriter: str = "") -> None:
        self.note_offers()
        depth = self.depth
        self._circumstances.note_patches(depth)
        if not depth:
            self._circumstances.note_changes(self._is_fork)
        is_standard = not depth and (not file or is_standard_library(file))
        place = "" if depth else self._place_of(calling_frame())
        journal(Import(name, depth, file, is_standard, is_ready, place, None, rewriter))

    def enter(self, is_installed_import: bool) -> None:
        depth = self.depth
        self._depths.setdefault(get_ident(), []).append(depth + (is_installed_import or depth > 0))
        if self._is_ordinary and self.depth and not depth:
            native.excuse_effects(True)

    def leave(self) -> None:
        self.note_offers()
        was_within = self._depths[get_ident()].pop()
        if self.depth:
            return
        if was_within and self._is_ordinary:
            native.excuse_effects(False)
            self._circumstances.forget_patches_of_imports()
        if was_within:
            self._attach_adapters()
            self.after_import()

    def _attach_adapters(self) -> None:
        for name in [name for name in self._unattached if name in sys.modules]:
            self._unattached.remove(name)
            for adapter in frameworks.about(name, Observed):
                adapter.observe(sys.modules[name], self._observation)
        self._patches.accept()

    def _before_load(self, spec: Any) -> None:
        file = file_of(spec) and absolute(file_of(spec))
        is_own = is_users(spec)
        loads_as_usual = has_usual_loader(spec) or frameworks.is_harmlessly_claimed(spec)
        rewriter = "" if loads_as_usual or is_own else frameworks.rewriter_of(spec)
        loads_as_usual |= bool(rewriter)
        # The parts of a lazy package count as the program's, so that what they import can be preloaded.
        is_preloadable = not is_own and loads_as_usual and not spec.name.startswith(self._lazy_packages)
        if file and not is_preloadable:
            journal(RanSource(file) if is_own else ReadInstalled(file))
        if file and not is_own and not loads_as_usual:
            leave_out(spec.name, "an import hook of the program's loads it")
        if is_preloadable and file:
            self._judge(spec.name, file)
        if is_preloadable:
            self.note_import(spec.name, file, is_ready=False, rewriter=rewriter)
            if not self.depth:
                self._began[get_ident()] = time.perf_counter()
        self.enter(is_preloadable)

    def _judge(self, name: str, file: str) -> None:
        if frameworks.first_watched([file]):
            leave_out(name, "its coverage is being measured")
        if lazy_import_mode() != self._laziness:
            leave_out(name, "the program has changed which imports are lazy")
        if "." not in name and not self._circumstances.are_repeatable() and not is_standard_library(file):
            leave_out(name, "it is imported with another CPU set, or by a worker with settings of its own")

    def _after_load(self, arguments: tuple[Any, ...], module: object) -> None:
        name, is_installed_import = arguments[0].name, self.depth > 0
        if is_installed_import:
            self._circumstances.note_patches(self.depth)
            self._patches.watch(name, module)
        self.leave()
        if is_installed_import and not self.depth:
            journal(ImportTook(name, time.perf_counter() - self._began.get(get_ident(), 0)))
            if module is None:
                leave_out(name, "it raises an exception")

    def _before_get_code(self, loader: object, *_arguments: object, **_options: object) -> None:
        """runpy and importlib.util run files without importing them."""
        path, name = getattr(loader, "path", None), getattr(loader, "name", "")
        namespace = namespace_of(sys.modules.get(name))
        spec = namespace.get("__spec__")
        if not isinstance(path, str) or getattr(spec, "_initializing", False):
            return
        if not is_installed(path):
            journal(RanSource(absolute(path)))
        elif "__builtins__" not in namespace and getattr(spec, "loader", None) is loader:
            leave_out(name, "the program puts it into sys.modules itself, as for a lazy import")
            self._lazy_packages += (f"{name}.",)
