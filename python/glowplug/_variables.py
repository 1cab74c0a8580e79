"""Notices changes to variables that CUDA has read already and will not read again."""

from __future__ import annotations

import os
import warnings
from typing import Any, Callable, Iterable

DRIVER_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")

_as_read: dict[str, str | None] = {}


def remember(names: Iterable[str]) -> None:
    # An audit hook would see the changes too, but would slow every id() and open() for the rest of the run.
    if not _as_read:
        for owner in (os, os.environ):  # Python 3.8's os.environ keeps functions of its own
            for function in ("putenv", "unsetenv"):
                if hasattr(owner, function):
                    setattr(owner, function, _warning_of_changes(getattr(owner, function)))
    for name in names:
        _as_read.setdefault(name, os.environ.get(name))


def late_change() -> str:
    """A message about the first variable that is no longer as it was read, or ""."""
    return next((_message(name) for name, value in list(_as_read.items()) if os.environ.get(name) != value), "")


def _message(name: str) -> str:
    return f"{name} was changed after glowplug.start(), too late for this process. Set it before that call."


def _warning_of_changes(change: Callable[..., None]) -> Callable[..., None]:
    def changing(key: Any, *value: Any) -> None:
        name = os.fsdecode(key)
        if name in _as_read and _as_read[name] != (os.fsdecode(value[0]) if value else None):
            warnings.warn(_message(name), RuntimeWarning, stacklevel=3)
        change(key, *value)

    return changing
