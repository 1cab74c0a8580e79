"""Which of the user's files import which, by their names alone, so that it costs no system call."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator

from glowplug._agent.launch.hints import Source
from glowplug._agent.system import package_of


def packages_in(sources: Iterable[Source], is_certain: bool = False) -> set[str]:
    return {package_of(name) for source in sources for name in source.imports(is_certain)}


class ImportMap:
    def __init__(self, paths: Iterable[str], read: Callable[[str], Source]) -> None:
        self._read = read
        # By each ending of the path that the module's dotted name could stand for.
        self._files: dict[str, list[str]] = {}
        for path in paths:
            parts = path.rpartition("/" if path.endswith("/__init__.py") else ".")[0].split("/")
            for start in range(len(parts)):
                self._files.setdefault("/".join(parts[start:]), []).append(path)

    def files_run_by(self, name: str, importer: str = "") -> Iterator[str]:
        dots = len(name) - len(name.lstrip("."))
        folder = importer.rsplit("/", dots)[0] + "/" if dots else ""
        for part in name[dots:].split("."):
            yield from self._files.get(folder + part, ())
            folder += part + "/"

    def imported_by(self, files: dict[str, Source], is_certain: bool = False) -> set[str]:
        names = ((name, path) for path, source in files.items() for name in source.imports(is_certain))
        return {file for name, path in names for file in self.files_run_by(name, path) if file != path}

    def reached_from(self, paths: set[str], is_certain: bool = False) -> list[Source]:
        reached: dict[str, Source] = {}
        while paths:
            new = {path: self._read(path) for path in paths}
            reached.update(new)
            paths = self.imported_by(new, is_certain).difference(reached)
        return list(reached.values())
