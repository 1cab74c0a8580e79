"""The user's own files, as far as this run may come to them."""

from __future__ import annotations

import sys
from posix import access
from typing import Callable, Iterator

from glowplug._agent.installed import is_installed
from glowplug._agent.launch.hints import OutlinedSource, Source, holds_word
from glowplug._agent.preload.graph import Graph
from glowplug._agent.protocol import Form, Launch
from glowplug._agent.system import folder_of, real_path, to_bytes

# To follow imports means to parse, and an editable install can be vast.
MOST_FOLLOWED_BYTES = 1 << 20


def files_on_the_way(folder: str, name: str) -> Iterator[str]:
    """Those that an import of this dotted name from this folder would run."""
    for part in name.split("."):
        folder = f"{folder}/{part}"
        is_package = access(folder, 0)
        if access(file := f"{folder}.py", 0) or (is_package and access(file := f"{folder}/__init__.py", 0)):
            yield real_path(file)
        if not is_package:
            return


def imported_files(importers: dict[str, set[str]]) -> set[str]:
    """Given the names that each file imports: the user's files among them."""
    roots = [entry or "." for entry in sys.path if isinstance(entry, str) and not is_installed(entry or ".")]
    places = set()
    for importer, names in importers.items():
        home = folder_of(importer) if "/" in importer else "."
        for name in names:
            dots = len(name) - len(name.lstrip("."))
            # A script may yet put its own folder on the path.
            places |= {(folder, name[dots:]) for folder in ([home + "/.." * (dots - 1)] if dots else [*roots, home])}
    return {path for path in {path for place in places for path in files_on_the_way(*place)} if not is_installed(path)}


def follow_imports(
    importers: dict[str, set[str]], known: set[str], read: Callable[[str], Source | None]
) -> dict[str, Source]:
    """It leaves out a file for which `read` gives None, and stops once it is past the limit."""
    found: dict[str, Source] = {}
    seen, size = set(known), 0
    while importers:
        paths, importers = imported_files(importers) - seen, {}
        seen |= paths
        for path in sorted(paths):
            if source := read(path):
                found[path], size = source, size + len(source.text)
                if size > MOST_FOLLOWED_BYTES:
                    return found
                importers[path] = source.imports()
    return found


class Project:
    def __init__(self, graph: Graph, launch: Launch) -> None:
        self._graph, self._launch = graph, launch
        self._sources: dict[str, Source] = {}
        self._expected: dict[str, Source] | None = None
        self._is_cut_short = False
        self._others: list[bytes] | None = None

    def source_at(self, path: str) -> Source:
        """The path "" stands for the code of `-c`."""
        if path not in self._sources:
            source = Source.of_file(path) if path else Source(to_bytes(self._launch.invocation.target))
            outline = self._graph.outlines.get(hash(source.text))
            self._sources[path] = OutlinedSource(source.text, outline) if outline else source
        return self._sources[path]

    def _read_if_new(self, path: str) -> Source | None:
        source = self.source_at(path)
        return None if hash(source.text) in self._graph.passed_by else source

    def expected(self) -> dict[str, Source]:
        """By path: those that the last run ran, and those that an edit has brought in."""
        if self._expected is None:
            code = [""] if self._launch.invocation.form == Form.code else []
            files = {path: self.source_at(path) for path in [*code, *self._launch.sources]}
            edited = {path: source for path, source in files.items() if not isinstance(source, OutlinedSource)}
            if edited and not self._launch.is_repeat:
                certain = {path: source.imports(is_certain=True) for path, source in edited.items()}
                new = follow_imports(certain, set(files), self.source_at)
                self._is_cut_short = sum(len(source.text) for source in new.values()) > MOST_FOLLOWED_BYTES
                files.update(new)
                possible = {path: source.imports() for path, source in edited.items()}
                files.update(follow_imports(possible, set(files), self._read_if_new))
            self._expected = files
        return self._expected

    def has_too_much_new_code(self) -> bool:
        """Whether an edit has brought in more than could be read."""
        return bool(self.expected()) and self._is_cut_short

    def may_name_in_passing(self, name: bytes) -> bool:
        """Whether a file may have this word that is imported only in a branch which the last run did not take."""
        if self._others is None:
            importers = {path: source.imports() for path, source in self.expected().items()}
            self._others = [
                source.text for source in follow_imports(importers, set(importers), self.source_at).values()
            ]
        return sum(map(len, self._others)) > MOST_FOLLOWED_BYTES or any(holds_word(text, name) for text in self._others)
