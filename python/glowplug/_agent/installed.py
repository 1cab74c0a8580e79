"""Tells installed code, which preparation may run, from the user's own, which it never may."""

from __future__ import annotations

import sys
from posix import access
from typing import Any

from glowplug._agent.system import bootstrap, folder_of, loaders, namespace_of, real_path

FILE_LOADERS = (loaders.SourceFileLoader, loaders.SourcelessFileLoader, loaders.ExtensionFileLoader)
PYTHON = "python{}.{}".format(*sys.version_info)
# Python has put the script's folder, or the current one, in front.
ADDS_TO_PATH = not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))


def folders(paths: list[str]) -> tuple[str, ...]:
    return tuple({real_path(path) + "/" for path in paths if path})


def site_folders() -> list[str]:
    """Clusters' module systems put theirs on PYTHONPATH. An editable install points out of all these."""
    site = namespace_of(sys.modules.get("site"))
    reported = [*site.get("getsitepackages", list)(), site.get("USER_SITE") or ""]
    named = ("site-packages", "dist-packages")
    return reported + [entry for entry in sys.path[ADDS_TO_PATH:] if entry.rstrip("/").rpartition("/")[2] in named]


SITE = folders(site_folders())
STANDARD = folders(
    [folder_of(sys.modules["encodings"].__path__[0]), *(entry for entry in sys.path if entry.endswith("/lib-dynload"))]
)
# Debian keeps its sitecustomize in /etc.
OWN = (*SITE, *STANDARD, f"/etc/{PYTHON}/")
# Where the links of a Spack view or a Nix profile lead.
IN_ANOTHER_PREFIX = f"/lib/{PYTHON}/site-packages/"


def is_in_uvs_store(path: str) -> bool:
    cache, found, rest = path.partition("/archive-v")
    return bool(found) and rest.partition("/")[0].isdigit() and access(f"{cache}/CACHEDIR.TAG", 0)


def is_installed(path: str) -> bool:
    resolved = real_path(path) + "/"
    is_linked_in = IN_ANOTHER_PREFIX in resolved and path.startswith(SITE)
    return resolved.startswith(OWN) or is_linked_in or is_in_uvs_store(resolved)


def is_standard_library(path: str) -> bool:
    resolved = real_path(path)
    return resolved.startswith(STANDARD) and not resolved.startswith(SITE) and "-packages/" not in resolved


def file_of(spec: Any) -> str:
    """The module's file, or "" if it has none."""
    return spec.origin if getattr(spec, "has_location", False) and isinstance(spec.origin, str) else ""


def places_of(spec: Any) -> list[str]:
    """The module's file, or the folders of a namespace package."""
    file = file_of(spec)
    return [file] if file else list(getattr(spec, "submodule_search_locations", None) or ())


def is_users(spec: Any) -> bool:
    return not all(map(is_installed, places_of(spec)))


def has_usual_loader(spec: Any) -> bool:
    """False where the program has put its own machinery in, as pytest does."""
    loader = spec.loader
    return (
        loader is None
        or loader is bootstrap.BuiltinImporter
        or loader is bootstrap.FrozenImporter
        or type(loader) in FILE_LOADERS
    )
