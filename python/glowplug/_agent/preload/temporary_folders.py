"""A TemporaryDirectory that an import keeps for later, empty and with its path unread, is made anew in each run."""

from __future__ import annotations

from posix import rmdir
from typing import Any, Callable

from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Effect, Node, Obstacle, Step
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.system import frames, list_folder


class MakeFolder(Effect):
    """It does nothing unless it is given the object."""

    def __init__(self, arguments: tuple[object, ...], options: dict[str, object]) -> None:
        self._arguments, self._options = arguments, options
        self.folder: Any = None

    def redo(self) -> None:
        if self.folder is not None:
            self.folder.__init__(*self._arguments, **self._options)


class TemporaryFolders(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        self._kind: Any = None
        # By identity, each with a weak reference.
        self._unread: dict[int, tuple[Any, MakeFolder]] = {}
        self._removed: list[object] = []
        self._was_missed = False

    def loaded(self, name: str, module: Any) -> None:
        if name == "tempfile":
            self._kind, self._reference = module.TemporaryDirectory, module._weakref.ref
            self.hooks.append(Hook(self._kind, "__init__", self._before_making))
            self._kind.name = property(self._read_path, lambda folder, path: vars(folder).update(name=path))

    def _before_making(self, folder: object, *arguments: object, **options: object) -> None:
        if type(folder) is self._kind:
            effect = MakeFolder(arguments, options)
            self._unread[id(folder)] = self._reference(folder), effect
            self.record(effect)

    def _read_path(self, folder: object) -> object:
        if not any(frame.f_code is self.hooks[0].original.__code__ for frame in frames()):
            self._unread.pop(id(folder), None)
        self._was_missed |= any(folder is each for each in self._removed)
        return vars(folder)["name"]

    def changes(self, node: Node) -> list[Effect]:
        if self._was_missed:
            raise Obstacle("it uses another module's temporary folder")
        return []

    def leftovers(self, step: Step) -> list[Effect]:
        unread, self._unread = self._unread, {}
        for reference, effect in unread.values():
            folder = reference()
            if folder is not None and not list_folder(vars(folder)["name"]) and folder._finalizer.detach():
                rmdir(vars(folder)["name"])
                effect.folder, effect.is_seen_outside = folder, True
                self._removed.append(folder)
        return []

    def finish(self) -> None:
        super().finish()
        if self._kind is not None:
            del self._kind.name
