"""Writes down what a run imports, and the circumstances of each import, so that a template can repeat them."""

from __future__ import annotations

import sys
from _thread import _count, get_ident
from posix import register_at_fork
from typing import Any

from glowplug._agent import bytecode, frameworks, native
from glowplug._agent.circumstances import Circumstances
from glowplug._agent.hooks import Hook
from glowplug._agent.installed import file_of, has_usual_loader, is_installed, is_standard_library, is_users
from glowplug._agent.messages import Message
from glowplug._agent.namespaces import Namespaces, own_globals
from glowplug._agent.pack import use_pack
from glowplug._agent.system import absolute, bootstrap, calling_frame, journal, loaders, namespace_of

MOST_PATCH_CHECKS = 100


class PatchWatch:
    """Notices the program replacing something in one module before it imports another, which might copy it."""

    def __init__(self) -> None:
        self._namespaces = Namespaces(lambda namespace: dict(zip(list(namespace), map(id, list(namespace.values())))))
        self._checks_left = MOST_PATCH_CHECKS
        self.catch_up()

    def catch_up(self) -> None:
        if self._checks_left > 0:
            list(self._namespaces.changes())

    def report(self) -> None:
        self._checks_left -= 1
        for namespace, before, now in self._namespaces.changes() if self._checks_left > 0 else ():
            rebound = {name for name in before if before[name] != now.get(name) and not name.startswith("__")}
            if rebound and namespace is not vars(sys) and is_installed(namespace.get("__file__") or "/site-packages/"):
                for name in rebound - own_globals(namespace):
                    journal("patched", f"{namespace.get('__name__')} {name}")


class Observer:
    def __init__(self, settings: Message, patches: PatchWatch | None = None) -> None:
        self._settings = settings
        self._patches = patches
        self._is_fork = False
        self._circumstances = Circumstances()
        # By thread, for each module being loaded: whether it, or one that imports it, is installed.
        self._loading: dict[int, list[bool]] = {}
        self._roots_asked_by_user: set[str] = set()
        self._lazy_packages: tuple[str, ...] = ()  # each with a dot after it
        self._unattached = dict(frameworks.ADAPTERS)
        Hook(bootstrap, "_load_unlocked", self._before_load, self._after_load)
        Hook(loaders.SourceLoader, "get_code", self._before_get_code)
        register_at_fork(before=lambda: journal("forks"), after_in_child=self._stop_in_child)
        native.watch_driver()
        journal("started")

    def _stop_in_child(self) -> None:
        self._is_fork = True
        self._circumstances.note_fork()

    def is_outermost(self) -> bool:
        """Whether what happens now is the program's own doing, and not part of an installed module's import."""
        loading = self._loading.get(get_ident())
        return not self._is_fork and not (loading and loading[-1])

    def note_variable(self, name: bytes, value: bytes | None) -> None:
        if self.is_outermost():
            self._circumstances.note_variable(name, value)

    def note_root(self, name: str) -> None:
        self._circumstances.note_changes()
        journal("import", name)

    def enter(self, is_installed_import: bool) -> None:
        self._loading.setdefault(get_ident(), []).append(is_installed_import)

    def leave(self) -> None:
        self._loading[get_ident()].pop()
        for name in [name for name in self._unattached if name in sys.modules] if self.is_outermost() else ():
            self._unattached.pop(name).observe(sys.modules[name], self._settings)

    def _before_load(self, spec: Any) -> None:
        is_outermost = self.is_outermost()
        file = file_of(spec)
        loads_as_usual = has_usual_loader(spec) or frameworks.is_harmlessly_claimed(spec)
        # The parts of a lazy package count as the program's, so that what they import can be preloaded.
        is_preloadable = not is_users(spec) and loads_as_usual and not spec.name.startswith(self._lazy_packages)
        if file and not self._is_fork:
            journal("module" if is_installed(file) else "source", absolute(file))
            if not loads_as_usual or (is_installed(file) and frameworks.first_watched([file])):
                journal("exclude", spec.name)
        is_package = file and is_preloadable and "." not in spec.name
        if is_package and not self._circumstances.are_repeatable() and not is_standard_library(file):
            leave_out(spec.name, "it is imported with another CPU set, or by a worker with settings of its own")
        if is_outermost and is_preloadable:
            if self._patches and self._is_asked_by_program():
                self._patches.report()
                self._roots_asked_by_user.add(spec.name)
            self.note_root(spec.name)
            journal("loaded", spec.name)
        self.enter(is_preloadable or not is_outermost)

    def _is_asked_by_program(self) -> bool:
        frame = calling_frame()
        return frame is not None and (
            not is_installed(frame.f_code.co_filename)
            or f"{frame.f_globals.get('__name__')}.".startswith(self._lazy_packages)
        )

    def _after_load(self, arguments: tuple[Any, ...], module: object) -> None:
        self.leave()
        if module is None and self.is_outermost():
            journal("exclude", arguments[0].name)
        if self._patches and arguments[0].name in self._roots_asked_by_user:
            self._patches.catch_up()

    def _before_get_code(self, loader: object, *_arguments: object, **_options: object) -> None:
        """runpy and importlib.util run files without importing them."""
        path, name = getattr(loader, "path", None), getattr(loader, "name", "")
        if not isinstance(path, str) or self._is_fork:
            return
        namespace = namespace_of(sys.modules.get(name))
        spec = namespace.get("__spec__")
        is_about_to_run = "__builtins__" not in namespace and getattr(spec, "loader", None) is loader
        if not is_installed(path):
            journal("source", absolute(path))
        elif is_about_to_run and not getattr(spec, "_initializing", False):
            leave_out(name, "the program puts it into sys.modules itself, as for a lazy import")
            self._lazy_packages += (f"{name}.",)


def leave_out(name: str, why: str) -> None:
    journal("exclude", name)
    journal("left_out", f"{name}: {why}")


def why_start_up_cannot_be_repeated() -> str:
    """A template starts as this interpreter did, so whatever ran here would run there."""
    for name, module in sys.modules.items():
        file = namespace_of(module).get("__file__")
        if isinstance(file, str) and not is_installed(file):
            return f"Python runs your own module {name} as it starts"
    if sys.gettrace() or sys.getprofile() or _count():
        return "a .pth file starts a tracer or a thread as Python starts"
    return ""


def start(_journal: int) -> None:
    settings = Message(native.read_journal())
    obstacle = why_start_up_cannot_be_repeated()
    if obstacle:
        journal("obstacle", obstacle)
    bytecode.use_cache(settings.text("bytecode"))
    use_pack(settings.text("pack"))
    patches = PatchWatch()
    native.watch_variables(Observer(settings, patches).note_variable)
    patches.catch_up()
