"""Notes how the user's code speaks of the functions that change what imports have seen, so that an edit shows."""

from __future__ import annotations

from glowplug._agent.launch.hints import Source
from glowplug._agent.preload.forks import answer_of_a_fork


def mentions_in(paths: list[str], names: frozenset[str]) -> list[str]:
    """The code may hold secrets, so a fork reads it, and gives back nothing but identifiers."""
    found: list[str] = answer_of_a_fork(
        lambda: [mention for path in paths for mention in Source.of_file(path).mentions(names)], list
    )
    return found
