"""Puts the agent before and after a function, with no frame of its own in between."""

from __future__ import annotations

from typing import Any, Callable

from glowplug._agent import native

# By identity. They are kept, so that no other object comes to have it.
wrappers: dict[int, object] = {}


class Hook:
    """`before(*arguments)` returns None to let the call go on, `(result,)` to answer in its place, or
    `(None, arguments)` to have it made with those.

    `after(arguments, result)` gets None for the result if the call raised.
    """

    def __init__(
        self,
        owner: Any,
        name: str,
        before: Callable[..., tuple[Any] | tuple[None, tuple[Any, ...]] | None] | None = None,
        after: Callable[[tuple[Any, ...], Any], None] | None = None,
    ) -> None:
        self._owner, self._name = owner, name
        self.original = vars(owner)[name]
        self._parts = [self.original, before, after]
        self._wrapper = native.wrap(self._parts, isinstance(owner, type))
        wrappers[id(self._wrapper)] = self._wrapper
        setattr(owner, name, self._wrapper)

    def remove(self) -> None:
        """Whoever has kept the wrapper, or wrapped it in turn, now gets the plain function."""
        self._parts[1:] = None, None
        if vars(self._owner).get(self._name) is self._wrapper:
            setattr(self._owner, self._name, self.original)
