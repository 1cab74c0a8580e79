"""Whether the program has ceased to import a package that may have left its mark on others in the snapshot."""

from __future__ import annotations

import sys

from glowplug._agent.launch.hints import Source
from glowplug._agent.launch.import_map import ImportMap, packages_in
from glowplug._agent.launch.project import Project
from glowplug._agent.preload.graph import Graph
from glowplug._agent.protocol import Form, Launch, Reason, ReasonId
from glowplug._agent.system import package_of, real_path


class DroppedImports:
    def __init__(self, graph: Graph, launch: Launch, project: Project) -> None:
        self._graph, self._launch, self._project = graph, launch, project
        self._has_all_imports: bool | None = None
        self._in_sight: dict[bool, set[str]] = {}

    def first(self) -> Reason | None:
        missing = self._graph.entangled.difference(sys.modules)
        if overdue := self._not_coming(missing & self._due(), is_certain=True):
            return Reason(ReasonId.import_skipped, module=min(overdue))
        named = missing & self._graph.named_packages
        if named and self._may_have_lost_an_import() and (deleted := self._not_coming(named, is_certain=False)):
            # With no module to blame it is never a false alarm, so the next snapshot is built from the edited code.
            return Reason(ReasonId.import_skipped, min(deleted))
        return None

    def _due(self) -> set[str]:
        """Those that should be there by the first effect, which an import may bring about sooner than it does bare."""
        steps = self._graph.steps
        with_effect = (
            at for at, step in enumerate(steps) if step.is_revealed and step.batch and step.batch.is_seen_outside
        )
        count = next(with_effect, len(steps))
        sooner, later = ({package_of(step.name) for step in part} for part in (steps[:count], steps[count:]))
        return set(self._launch.due) - (later - sooner)

    def _may_have_lost_an_import(self) -> bool:
        """Most edits take none away, and to follow all those of a large project takes tens of milliseconds."""
        if self._has_all_imports is None:
            pairs = ((self._project.source_at(path).imports(), then) for path, then in self._graph.imports.items())
            self._has_all_imports = self._is_own_snapshot() and all(now is then or now >= then for now, then in pairs)
        return not self._has_all_imports

    def _not_coming(self, packages: set[str], is_certain: bool) -> set[str]:
        if not packages:
            return packages
        if is_certain not in self._in_sight:
            certain = self._sources_in_reach(is_certain=True)
            # A run that must end in a SyntaxError says nothing of what the program needs. One elsewhere may be caught.
            is_broken = any(source.is_broken() for source in certain)
            sources = certain if is_certain else self._sources_in_reach(is_certain=False)
            self._in_sight[is_certain] = self._graph.entangled if is_broken else packages_in(sources, is_certain)
        in_sight = self._in_sight[is_certain]
        packages = packages - in_sight
        for step in self._graph.steps if packages else ():
            if step.batch and step.name in in_sight:
                packages -= {node.name for node in step.batch.relies_on}
        return packages

    def _sources_in_reach(self, is_certain: bool) -> list[Source]:
        """A file that no statement imported may be run in some other way, but that is not certain."""
        # The last run may have ended before it came to all its files.
        paths = {*self._project.expected(), *(self._graph.sources if self._is_own_snapshot() else ())}
        roots = self._first_files().union(() if is_certain else paths - self._graph.imported_sources)
        return ImportMap(paths, self._project.source_at).reached_from(roots, is_certain)

    def _is_own_snapshot(self) -> bool:
        return self._first_files().issubset(self._graph.sources)

    def _first_files(self) -> set[str]:
        invocation, paths = self._launch.invocation, set(self._launch.sources)
        if invocation.form == Form.module:
            return set(ImportMap(paths, self._project.source_at).files_run_by(f"{invocation.target}.__main__"))
        if invocation.form == Form.code:
            return {""}
        folder = "" if invocation.target.startswith("/") else f"{invocation.folder}/"
        return paths & {invocation.target, real_path(folder + invocation.target)}
