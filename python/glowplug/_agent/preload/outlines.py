"""Takes the hints from the user's code ahead of the runs, which then parse only what has been edited."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING

from glowplug._agent.launch.hints import Source
from glowplug._agent.preload.forks import answer_of_a_fork

if TYPE_CHECKING:
    from glowplug._agent.launch.hints import Outline


def outlines_of(paths: list[str], names: frozenset[str], modules: set[str]) -> list[tuple[int, Outline]]:
    """Each with the hash of its text. The code may hold secrets, so a fork reads it."""

    def outline(source: Source) -> tuple[int, Outline]:
        patches = {patch for patch in source.patches() if patch[0] in modules and patch[1].isidentifier()}
        return hash(source.text), (bool(source.writes()), source.always_imported(), patches, source.mentions(names))

    def outline_all() -> list[tuple[int, Outline]]:
        gc.disable()
        return [outline(Source.of_file(path)) for path in paths]

    found: list[tuple[int, Outline]] = answer_of_a_fork(outline_all, list)
    return found
