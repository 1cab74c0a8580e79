"""Libraries that are opened with RTLD_GLOBAL, and so offer their symbols to every library that is loaded later.

One that a snapshot has loaded without such an offer keeps to another copy than a bare run would give it.
"""

from __future__ import annotations

from posix import stat

from glowplug._agent import native
from glowplug._agent.loader import file_name
from glowplug._agent.symbols import OWN_NAME, LibraryFile
from glowplug._agent.system import to_text

# Compilers for old systems link its newer functions into the libraries that need it, as copies that mean the same.
CPP_RUNTIME = b"libstdc++.so.6"
# Only `new` and `delete` may be replaced by a function that does something else. Their newer forms just follow these.
REPLACEABLE = (b"_Znwm", b"_Znam", b"_ZdlPv", b"_ZdaPv")
# Compilers refer to it weakly. A call ends the process whether or not it was found.
FATAL_EITHER_WAY = b"__cxa_pure_virtual"


def identity_of(path: bytes) -> tuple[bytes, int, int]:
    try:
        status = stat(path)
    except OSError:
        return path, 0, 0
    return native.real_path(path), status.st_size, status.st_mtime_ns


def take_offers() -> list[bytes]:
    """Those since the last call, with all that they need, in the order in which the loader searches them."""
    names = native.take_offers()
    loaded = native.loaded_libraries() if names else []
    by_name = {file_name(path): path for path in reversed(loaded)}
    found: list[bytes] = []
    for name in dict.fromkeys(reversed(names)):
        if b"/" in name and name not in loaded and native.real_path(name) not in map(native.real_path, loaded):
            continue
        unvisited = [name]
        for each in unvisited:
            path = each if b"/" in each else by_name.get(each)
            if path and path not in found:
                found.append(path)
                unvisited += LibraryFile(path).needed()
    return [native.real_path(path) for path in found]


def uses_cpp_runtime(library: bytes, file: LibraryFile) -> bool:
    """Itself or through one that it needs, in contrast to having a whole runtime of its own."""
    thrower = native.provider_of(library, b"__cxa_throw") or b""
    return CPP_RUNTIME in file.needed() or file_name(thrower).startswith(CPP_RUNTIME)


class Offers:
    def __init__(self) -> None:
        # By name: each version, the library that has it, and those that the loader would ask before.
        self._symbols: dict[bytes, list[tuple[bytes, bytes, frozenset[bytes]]]] = {}
        self._added: set[bytes] = set()
        self._runtimes: set[bytes] = set()

    def add(self, offered: bytes, earlier: frozenset[bytes]) -> None:
        if offered not in self._added:
            self._added.add(offered)
            file = LibraryFile(offered)
            if CPP_RUNTIME in file.texts_for_loader()[OWN_NAME]:
                self._runtimes.add(offered)
            for name, version in file.exports():
                self._symbols.setdefault(name, []).append((version, offered, earlier))
            self._symbols.pop(FATAL_EITHER_WAY, None)

    def clash_with(self, library: bytes) -> str:
        """In words, a symbol that it would have taken from an offer, and has not."""
        if not self._symbols:
            return ""
        file, path = LibraryFile(library), native.real_path(library)
        with_copies = self._runtimes if self._runtimes and uses_cpp_runtime(library, file) else ()
        for name, wanted in file.references():
            for version, offered, earlier in self._symbols.get(name, ()):
                if wanted and version and version != wanted:
                    continue
                if offered == path or (offered in with_copies and name not in REPLACEABLE):
                    break
                first = native.provider_of(None, name)
                if first == b"" or first in earlier:
                    break
                own = native.provider_of(library, name) or first
                if own and native.real_path(own) == offered:
                    break
                return f"{to_text(file_name(library))} must take {to_text(name)} from {to_text(file_name(offered))}"
        return ""
