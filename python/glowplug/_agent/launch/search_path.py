"""Whether each module would still be found where the snapshot found it."""

from __future__ import annotations

import sys
import time
from posix import listdir, stat
from typing import Any

from glowplug._agent import frameworks
from glowplug._agent.installed import is_installed, places_of
from glowplug._agent.observe.circumstances import FILE_CLOCK_NS
from glowplug._agent.preload.graph import Batch, Graph
from glowplug._agent.system import bootstrap, loaders, namespace_of


def time_of_change(path: str) -> int | None:
    try:
        return stat(path).st_ctime_ns
    except OSError:
        return None


class Installs:
    """The client has checked every file before the run; this notices the run itself installing a package."""

    def __init__(self, folders: set[str]) -> None:
        self._began_ns = time.time_ns() - FILE_CLOCK_NS
        self._folders = {folder: time_of_change(folder) for folder in folders}

    def have_changed(self) -> bool:
        return any(time_of_change(folder) != changed for folder, changed in self._folders.items())

    def is_new(self, file: str) -> bool:
        changed = time_of_change(file)
        return changed is None or changed > self._began_ns


class SearchPath:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._path: list[str] = []
        self._installed: list[str] = []
        self._others: list[str] = []
        self.installed_folders = {entry for step in graph.steps for entry in step.installed_path}
        self._verdicts: dict[object, bool] = dict.fromkeys(self.installed_folders, True)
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

    def first_claimed(self, batch: Batch) -> str:
        """Asks the finders that the program has added whether they would have had any of these modules."""
        is_ahead_of_path = True
        for finder in list(sys.meta_path):
            is_ahead_of_path &= finder is not loaders.PathFinder
            if any(finder is known for known in self._graph.finders) or not hasattr(finder, "find_spec"):
                continue
            missing = [name for name, places in batch.lookups.items() if places is None]
            found = [node.name for node in batch.nodes if node.file and is_ahead_of_path and not node.is_rewritten]
            for name in frameworks.worth_asking(finder, found + missing):
                parent = self._graph.modules.get(name.rpartition(".")[0])
                spec = finder.find_spec(name, namespace_of(parent).get("__path__"), None)
                if spec is not None and not frameworks.is_harmlessly_claimed(spec):
                    return name
        return ""


def first_moved(names: set[str], lookups: dict[str, list[str] | None]) -> str:
    for name in sorted(names):
        spec = bootstrap._find_spec(name, None)
        if (spec and places_of(spec)) != lookups[name]:
            return name
    return ""
