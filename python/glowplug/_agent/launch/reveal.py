"""Gives the program each preloaded module when it imports it, once the guards of that import hold."""

from __future__ import annotations

import sys
from _imp import acquire_lock, release_lock
from posix import sched_getaffinity
from typing import Iterator

from glowplug._agent import frameworks, native
from glowplug._agent.hooks import Hook
from glowplug._agent.installed import places_of
from glowplug._agent.launch.fallback import Fallback
from glowplug._agent.launch.hidden_libraries import HiddenLibraries
from glowplug._agent.launch.new_offers import NewOffers
from glowplug._agent.launch.search_path import Installs, SearchPath, first_moved
from glowplug._agent.observe.observer import Observer
from glowplug._agent.observe.patches import PatchWatch
from glowplug._agent.preload.graph import Batch, Graph, Node
from glowplug._agent.protocol import Reason, ReasonId
from glowplug._agent.system import bootstrap, current_folder, lazy_import_mode, package_of, to_bytes, to_text

# The first of Cython's extensions makes these, and any copy serves as well as another.
MADE_BY_CYTHON = ("cython_runtime", "_cython_")


def moved(name: str) -> Reason:
    return Reason(ReasonId.module_moved, name, detail=f"the module {name} is no longer found where it was")


class Revealer:
    def __init__(self, graph: Graph, patches: PatchWatch) -> None:
        self._graph, self._patches = graph, patches
        self._search_path = SearchPath(graph)
        self._forgotten: set[Node] = set()

    def objection_at_start(self) -> Reason | None:
        """A file beside the script that has a preloaded module's name is better found before the first line."""
        name = first_moved(self._search_path.local_names(self._graph.lookups), self._graph.lookups)
        return moved(name) if name else None

    def activate(self, observer: Observer, fallback: Fallback, offers: NewOffers, libraries: HiddenLibraries) -> None:
        self._observer, self._fallback, self._offers = observer, fallback, offers
        self._libraries = libraries
        self._installs = Installs(self._search_path.installed_folders)
        self._cpus, self._laziness = sched_getaffinity(0), lazy_import_mode()
        Hook(bootstrap, "_find_and_load", self._before_import)

    def _before_import(self, name: str, *_arguments: object, **_options: object) -> tuple[object] | None:
        node = self._graph.nodes.get(name)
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
        self._fallback.note_progress()
        return (sys.modules[name],) if sys.modules.get(name) is not None else None

    def _batch_for(self, node: Node) -> tuple[Batch, bool]:
        """The snapshot worked out the batch for imports that come in the order that it saw."""
        step, batch = node.step, node.step.batch
        if batch and step.name == node.name and not step.is_touched and batch.is_current():
            return batch, True
        return Batch(node, Node.is_hidden), False

    def _reveal(self, name: str, node: Node) -> None:
        batch, is_whole_step = self._batch_for(node)
        if clash := self._offers.first_clash(batch.nodes):
            self._fallback.guard_failed(clash)  # a library that is loaded would not be linked again
        self._libraries.before_revealing(batch)
        if not self._forgotten.isdisjoint(batch.nodes if self._forgotten else ()):
            self._forgotten.add(node)
            return
        self._patches.look()
        for culprit, why in self._objections(batch):
            why.module, why.place = culprit.name or name, self._observer.users_place()
            answer = native.getenv(to_bytes(why.subject)) if why.id == ReasonId.variable_changed else None
            self._fallback.guard_failed(why, answer, lambda: self._forget(culprit, node))  # noqa: B023
            return
        self._observer.note_import(name, "" if node.is_standard else node.file, is_ready=True)
        sys.modules.update(batch.modules)
        if is_whole_step:
            node.step.is_revealed = True
        for each in batch.from_other_steps if is_whole_step else batch.nodes:
            each.is_revealed = each.step.is_touched = True
            each.step.is_revealed |= each.name == each.step.name
        if batch.is_seen_outside:
            native.commit()
        self._observer.enter(True)
        native.excuse_effects(True)
        try:
            for effect in batch.effects:
                effect.redo()
        finally:
            native.excuse_effects(False)
            self._patches.accept()
            self._observer.leave()

    def _objections(self, batch: Batch) -> Iterator[tuple[Node, Reason]]:
        """Each with the module that it concerns."""
        root = batch.nodes[-1]
        for variable, reading in batch.variables.items():
            if native.getenv(variable) != reading[0].value:
                yield reading[1], Reason(ReasonId.variable_changed, to_text(variable))
        for node in batch.folder_users:
            if node.step.folder != current_folder():
                yield node, Reason(ReasonId.folder_changed, detail="the current folder is another")
        for culprit, detail in self._changes_of_state(batch):
            yield culprit, Reason(ReasonId.state_changed, detail=detail)
        has_installed = self._installs.have_changed()
        for node in batch.nodes if has_installed else ():
            if node.file and self._installs.is_new(node.file):
                yield node, Reason(ReasonId.file_changed, node.file)
        suspects = set(batch.lookups) if has_installed else self._search_path.suspects(batch)
        if name := first_moved(suspects, batch.lookups):
            yield self._graph.nodes.get(name) or next((n for n in batch.nodes if name in n.lookups), root), moved(name)

    def _changes_of_state(self, batch: Batch) -> Iterator[tuple[Node, str]]:
        def importer_of(wanted: Node | None) -> Node:
            return next((node for node in batch.nodes if any(each is wanted for each in node.events)), batch.nodes[-1])

        for node in batch.nodes if sched_getaffinity(0) != self._cpus else ():
            if not node.is_standard:
                yield node, "the CPU set is another"
        if lazy_import_mode() != self._laziness:
            yield batch.nodes[-1], "the program has changed which imports are lazy"
        for name in sys.modules.keys() & batch.modules.keys():
            if sys.modules[name] is not batch.modules[name] and not name.startswith(MADE_BY_CYTHON):
                yield importer_of(self._graph.nodes.get(name)), f"the program has put its own {name} into sys.modules"
        for name, module in batch.modules_relied_on.items():
            if sys.modules.get(name) is module or name.startswith(MADE_BY_CYTHON):
                continue
            if name not in self._graph.replaced:
                yield importer_of(self._graph.nodes.get(name)), f"the program has replaced or removed the module {name}"
        for name in sys.modules.keys() & batch.lookups.keys():
            if batch.lookups[name] is None and sys.modules[name] is not None and name not in self._graph.modules:
                yield (
                    next(node for node in batch.nodes if name in node.lookups),
                    f"the program has put its own {name} into sys.modules",
                )
        if watched := frameworks.first_watched(batch.files):
            yield next(node for node in batch.nodes if node.file == watched), "its coverage is being measured"
        if claimed := self._search_path.first_claimed(batch):
            yield self._graph.nodes.get(claimed, batch.nodes[-1]), "an import hook of the program's now loads it"
        for (module, name), identity in self._patches.in_force.items():
            if user := batch.first_user(module, name, identity):
                yield user, f"it uses `{name}` of {module}, which the program has replaced"
        for check, node in batch.checks.items():
            if objection := check.objection():
                yield node, objection

    def _forget(self, culprit: Node, root: Node) -> bool:
        """Lets the import go ahead for real, which is sound unless it would meet native code that is loaded."""
        spec = bootstrap._find_spec(culprit.name, None) if culprit.name and "." not in culprit.name else None
        is_another_copy = spec is not None and places_of(spec) != [culprit.file]
        affected = self._graph.with_importers(culprit) | {root}
        if any(
            node.cannot_be_repeated() and not (is_another_copy and package_of(node.name) == culprit.name)
            for node in affected
        ):
            return False
        self._forgotten |= affected
        return True
