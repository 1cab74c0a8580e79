"""Gives the program each preloaded module when it imports it, once the guards of that import hold."""

from __future__ import annotations

import sys
from _imp import acquire_lock, release_lock
from posix import listdir, sched_getaffinity, stat
from typing import Any

from glowplug._agent import frameworks, native
from glowplug._agent.fallback import Fallback
from glowplug._agent.hooks import Hook
from glowplug._agent.installed import is_installed, is_standard_library, places_of
from glowplug._agent.observer import Observer
from glowplug._agent.preloading.graph import Batch, Graph, Node
from glowplug._agent.system import bootstrap, current_folder, loaders, namespace_of, to_text


def stamp_of(path: str) -> object:
    try:
        status = stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


class Installs:
    """The keeper has checked every file before the run; this notices the run itself installing a package."""

    def __init__(self, graph: Graph) -> None:
        folders = {entry for step in graph.steps for entry in step.installed_path}
        self._folders = {folder: stamp_of(folder) for folder in folders}
        self._files = {node.file: stamp_of(node.file) for node in graph.nodes.values() if node.file}

    def have_changed(self) -> bool:
        return any(stamp_of(folder) != stamp for folder, stamp in self._folders.items())

    def first_changed(self, files: list[str]) -> str:
        return next((file for file in files if file in self._files and stamp_of(file) != self._files[file]), "")


class SearchPath:
    """Says whether a name would still be found where the template found it."""

    def __init__(self, graph: Graph) -> None:
        self._path: list[str] = []
        self._installed: list[str] = []
        self._others: list[str] = []
        self._verdicts: dict[object, bool] = {entry: True for step in graph.steps for entry in step.installed_path}
        self._found_outside = {
            name for name, places in graph.lookups.items() if places and not all(map(is_installed, places))
        }

    def _look(self) -> None:
        if sys.path != self._path:
            self._path = list(sys.path)
            entries = [entry for entry in self._path if isinstance(entry, str)]
            for entry in entries:
                if entry not in self._verdicts:
                    self._verdicts[entry] = is_installed(entry)
            self._installed = [entry for entry in entries if self._verdicts[entry]]
            self._others = [entry for entry in entries if not self._verdicts[entry]]

    def local_names(self, names: dict[str, Any]) -> set[str]:
        """Those of `names` that a folder of the user's might supply."""
        self._look()
        found: set[str] = set()
        for entry in self._others:
            try:
                found.update(file.partition(".")[0] for file in listdir(entry or "."))
            except NotADirectoryError:  # an archive
                return set(names)
            except OSError:
                continue
        return found.intersection(names)

    def suspects(self, batch: Batch) -> set[str]:
        if not batch.lookups:
            return set()
        local = self.local_names(batch.lookups)
        if any(step.installed_path != self._installed for step in batch.steps):
            return set(batch.lookups)
        return local | self._found_outside.intersection(batch.lookups)


def first_moved(names: set[str], lookups: dict[str, list[str] | None]) -> str:
    for name in sorted(names):
        spec = bootstrap._find_spec(name, None)
        if (spec and places_of(spec)) != lookups[name]:
            return name
    return ""


class Revealer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._search_path = SearchPath(graph)
        self._installs = Installs(graph)
        self._cpus = sched_getaffinity(0)
        self._forgotten: set[Node] = set()

    def objection_at_start(self) -> str:
        """A file beside the script that has a preloaded module's name is better found before the first line."""
        name = first_moved(self._search_path.local_names(self.graph.lookups), self.graph.lookups)
        return f"a file of yours now takes the place of the module {name}" if name else ""

    def activate(self, observer: Observer, fallback: Fallback) -> None:
        self._observer, self._fallback = observer, fallback
        Hook(bootstrap, "_find_and_load", self._before_import)

    def _before_import(self, name: str, *_arguments: object) -> tuple[object] | None:
        node = self.graph.nodes.get(name)
        if node is None or not node.is_hidden() or name in sys.modules:
            return None
        parent = name.rpartition(".")[0]
        if parent and parent not in sys.modules:
            bootstrap._gcd_import(parent)
        acquire_lock()
        try:
            if node.is_hidden() and node not in self._forgotten:
                self._reveal(name, node)
        finally:
            release_lock()
        return (sys.modules[name],) if sys.modules.get(name) is not None else None

    def _batch_for(self, node: Node) -> tuple[Batch, bool]:
        """The template worked out the batch for imports that come in the order that it saw."""
        step, batch = node.step, node.step.batch
        if batch and step.name == node.name and not step.is_touched and batch.is_current():
            return batch, True
        return Batch(node, Node.is_hidden), False

    def _reveal(self, name: str, node: Node) -> None:
        batch, is_whole_step = self._batch_for(node)
        objection = self._objection(batch)
        if objection:
            self._fallback.guard_failed(objection, f"stop_at {node.step.name}", lambda: self._forget(batch))
            return
        if self._observer.is_outermost():
            self._observer.note_root(name)
        sys.modules.update(batch.modules)
        if is_whole_step:
            node.step.is_revealed = True
        for each in batch.from_other_steps if is_whole_step else batch.nodes:
            each.is_revealed = each.step.is_touched = True
            each.step.is_revealed |= each.name == each.step.name
        self._observer.enter(True)
        try:
            for effect in batch.effects:
                effect.redo()
        finally:
            self._observer.leave()

    def _objection(self, batch: Batch) -> str:
        for variable, value in batch.variables.items():
            if native.getenv(variable) != value:
                return f"{to_text(variable)} is not what it was when {batch.nodes[-1].name} was preloaded"
        if batch.folders and batch.folders != {current_folder()}:
            return f"{batch.nodes[-1].name} was preloaded in another folder"
        if sched_getaffinity(0) != self._cpus and not all(map(is_standard_library, batch.files)):
            return f"{batch.nodes[-1].name} was preloaded with another CPU set"
        if self._forgotten and not self._forgotten.isdisjoint(batch.nodes):
            return f"{batch.nodes[-1].name} was preloaded with a module that has since been imported afresh"
        for name in sys.modules.keys() & batch.modules.keys():
            if sys.modules[name] is not batch.modules[name]:
                return f"the program has put its own {name} into sys.modules"
        for name, module in batch.modules_relied_on.items():
            if sys.modules.get(name) is not module and name not in self.graph.replaced:
                return f"the program has replaced or removed the module {name}"
        for name in sys.modules.keys() & batch.lookups.keys():
            if batch.lookups[name] is None and sys.modules[name] is not None and name not in self.graph.modules:
                return f"the program has put its own {name} into sys.modules"
        if watched := frameworks.first_watched(batch.files):
            return f"{watched} was preloaded, and its coverage is being measured"
        has_installed = self._installs.have_changed()
        if has_installed and (changed := self._installs.first_changed(batch.files)):
            return f"{changed} has changed since it was preloaded"
        suspects = set(batch.lookups) if has_installed else self._search_path.suspects(batch)
        if moved := first_moved(suspects, batch.lookups):
            return f"the module {moved} is no longer found where it was"
        if claimed := self._first_claimed(batch):
            return f"an import hook of the program's now loads the module {claimed}"
        return next(filter(None, (effect.objection() for effect in batch.guarded_effects)), "")

    def _first_claimed(self, batch: Batch) -> str:
        """Asks the finders that the program has added whether they would have had any of these modules."""
        is_ahead_of_path = True
        for finder in list(sys.meta_path):
            is_ahead_of_path &= finder is not loaders.PathFinder
            if any(finder is known for known in self.graph.finders) or not hasattr(finder, "find_spec"):
                continue
            missing = [name for name, places in batch.lookups.items() if places is None]
            found = [node.name for node in batch.nodes if node.file and is_ahead_of_path]
            for name in frameworks.worth_asking(finder, found + missing):
                parent = self.graph.modules.get(name.rpartition(".")[0])
                spec = finder.find_spec(name, namespace_of(parent).get("__path__"), None)
                if spec is not None and not frameworks.is_harmlessly_claimed(spec):
                    return name
        return ""

    def _forget(self, batch: Batch) -> bool:
        """Lets the import go ahead for real, which is sound unless it would meet native code that is loaded."""
        root = batch.nodes[-1]
        spec = bootstrap._find_spec(root.name, None) if "." not in root.name else None
        is_another_copy = spec is not None and places_of(spec) != [root.file]
        package = root.name.partition(".")[0]
        own = [node for node in batch.nodes if node.name.partition(".")[0] == package]
        if not is_another_copy and any(node.file.endswith(".so") for node in own):
            return False
        self._forgotten.update(own)
        if is_another_copy:
            self._forgotten.update(node for name, node in self.graph.nodes.items() if name.startswith(f"{package}."))
        return True
