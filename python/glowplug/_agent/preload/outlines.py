"""Takes the hints from the user's code ahead of the runs, which then parse only what has been edited."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING

from glowplug._agent.launch.hints import OutlinedSource, Source
from glowplug._agent.launch.import_map import ImportMap, packages_in
from glowplug._agent.launch.project import imported_files
from glowplug._agent.preload.forks import answer_of_a_fork
from glowplug._agent.preload.graph import Graph

if TYPE_CHECKING:
    from glowplug._agent.launch.hints import Outline


def add_outlines(graph: Graph, modules: set[str]) -> None:
    """The code may hold secrets, so a fork reads it."""
    names = frozenset().union(*(step.upset_by for step in graph.steps))

    def outline(source: Source) -> tuple[int, Outline]:
        patches = {patch for patch in source.patches() if patch[0] in modules and patch[1].isidentifier()}
        imports = source.imports(), source.imports(is_certain=True)
        return hash(source.text), (bool(source.writes()), *imports, patches, source.mentions(names))

    def outline_all() -> tuple[list[tuple[int, Outline]], set[int], set[str], set[str]]:
        gc.disable()
        outlines = [outline(Source.of_file(path)) for path in graph.sources]
        files: dict[str, Source] = {path: OutlinedSource(b"", each) for path, (_, each) in zip(graph.sources, outlines)}
        others = imported_files({path: source.imports() for path, source in files.items()}).difference(files)
        import_map = ImportMap(files, files.__getitem__)
        imported = import_map.imported_by(files)
        named = packages_in(import_map.reached_from(files.keys() - imported))
        return outlines, {hash(Source.of_file(path).text) for path in others}, imported, named

    outlines, graph.passed_by, graph.imported_sources, graph.named_packages = answer_of_a_fork(
        outline_all, lambda: ([], set(), set(), set())
    )
    graph.outlines = dict(outlines)
    graph.imports = {path: imports for path, (_, (_, imports, *_)) in zip(graph.sources, outlines)}
    graph.mentions = [mention for _, (*_, mentions) in outlines for mention in mentions]
