"""Which files the dynamic loader would take for a library and for those that it needs, if it had none of them yet.

It loads a name only once, so a snapshot's copy would also serve a library that is meant to get another.
"""

from __future__ import annotations

from _io import FileIO
from posix import access, stat
from typing import Callable, Iterator

from glowplug._agent import native
from glowplug._agent.symbols import NEEDED, OWN_NAME, RPATH, RUNPATH, LibraryFile
from glowplug._agent.system import read_file

LOADERS_CACHE = "/etc/ld.so.cache"
SYSTEM_FOLDERS = [b"/lib/x86_64-linux-gnu", b"/usr/lib/x86_64-linux-gnu", b"/lib64", b"/usr/lib64", b"/usr/lib"]
COMPARED_AT_ONCE = 1 << 20


def file_name(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]


def is_named_by_content(path: bytes) -> bool:
    """auditwheel puts a digest into the name of each library that it adds to a wheel."""
    digest = file_name(path).partition(b".so")[0].rpartition(b"-")[2].partition(b".")[0]
    return len(digest) == 8 and not digest.strip(b"0123456789abcdef")


def are_same(first: bytes, second: bytes) -> bool:
    try:
        one, other = stat(first), stat(second)
        if (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino) or is_named_by_content(first):
            return True
        with FileIO(first) as file, FileIO(second) as other_file:
            parts = range(0, one.st_size, COMPARED_AT_ONCE)
            return one.st_size == other.st_size and all(
                file.read(COMPARED_AT_ONCE) == other_file.read(COMPARED_AT_ONCE) for _ in parts
            )
    except OSError:
        return False


class Library:
    def __init__(self, path: bytes) -> None:
        texts = LibraryFile(path).texts_for_loader()
        self.path, self.needed, self.name = path, texts[NEEDED], b"".join(texts[OWN_NAME])
        self.last_folders = self._folders(texts[RUNPATH])
        # These also count for the libraries that it loads, and for theirs.
        self.first_folders = [] if self.last_folders else self._folders(texts[RPATH])

    def _folders(self, lists: list[bytes]) -> list[bytes]:
        origin = self.path.rpartition(b"/")[0]
        texts = (text.replace(b"${ORIGIN}", origin).replace(b"$ORIGIN", origin) for text in lists)
        return [folder or b"." for text in texts for folder in text.split(b":")]


class Choice:
    """The file that `asker` would get for a name. Empty if there is none."""

    def __init__(self, name: bytes, path: bytes, asker: bytes) -> None:
        self.name, self.path, self.asker = name, path, asker


class Loader:
    def __init__(self, search_path: bytes) -> None:
        """`search_path` is LD_LIBRARY_PATH as it was at the start, which is when the loader reads it."""
        self._folders = [folder or b"." for folder in search_path.split(b":")] if search_path else []
        self._libraries: dict[bytes, Library] = {}
        self._in_system: dict[bytes, list[bytes]] = {}

    def library(self, path: bytes) -> Library:
        """An empty path stands for the program."""
        if path not in self._libraries:
            self._libraries[path] = Library(path or native.real_path(b"/proc/self/exe"))
        return self._libraries[path]

    def _system_copies(self, name: bytes) -> list[bytes]:
        if name not in self._in_system:
            cached = [before.rpartition(b"\0")[2] for before in read_file(LOADERS_CACHE).split(b"/%s\0" % name)[:-1]]
            self._in_system[name] = [folder + b"/" + name for folder in cached + SYSTEM_FOLDERS]
        return self._in_system[name]

    def _find(self, name: bytes, askers: list[Library], loaded: bytes) -> bytes:
        first = [] if askers[0].last_folders else [folder for asker in askers for folder in asker.first_folders]
        for folder in first + self._folders + askers[0].last_folders:
            if access(path := folder + b"/" + name, 0) and LibraryFile(path).is_library():
                return path
        # The cache may have one for each kind of CPU.
        copies = [path for path in self._system_copies(name) if access(path, 0) and LibraryFile(path).is_library()]
        return loaded if loaded in copies else next(iter(copies), b"")

    def choices(self, opened: bytes, caller: bytes, open_copy: Callable[[bytes], bytes | None]) -> Iterator[Choice]:
        """For dlopen(). `open_copy` gives the file that is loaded under a name, if any, or None for a settled name."""
        unvisited = [(opened, [self.library(caller), self.library(b"")])]
        seen = {opened}
        for wanted, askers in unvisited:
            name = self.library(wanted).name if b"/" in wanted else wanted
            loaded = open_copy(name)
            if loaded is None and b"/" not in wanted:
                continue
            path = wanted if b"/" in wanted else self._find(name, askers, loaded or b"")
            if loaded:
                yield Choice(name, path, b"" if b"/" in wanted else askers[0].path)
            if path:
                library = self.library(path)
                unvisited += [(each, [library, *askers]) for each in library.needed if each not in seen]
                seen.update(library.needed, [name])
