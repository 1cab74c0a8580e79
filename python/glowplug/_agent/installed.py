"""Tells installed code, which preparation may run, from the user's own, which it never may."""

from __future__ import annotations

import sys
from typing import Any

from glowplug._agent.system import bootstrap, folder_of, loaders, real_path

STANDARD_LIBRARY = real_path(folder_of(sys.modules["encodings"].__path__[0])) + "/"
# An editable install points out of these. "archive-v" is uv's store, and /etc/python holds Debian's sitecustomize.
PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/", "/lib-dynload/", "/archive-v", "/etc/python")
FILE_LOADERS = (loaders.SourceFileLoader, loaders.SourcelessFileLoader, loaders.ExtensionFileLoader)


def is_installed(path: str) -> bool:
    resolved = real_path(path) + "/"
    return resolved.startswith(STANDARD_LIBRARY) or any(folder in resolved for folder in PACKAGE_FOLDERS)


def is_standard_library(path: str) -> bool:
    resolved = real_path(path)
    return "/lib-dynload/" in resolved or (resolved.startswith(STANDARD_LIBRARY) and "-packages/" not in resolved)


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
