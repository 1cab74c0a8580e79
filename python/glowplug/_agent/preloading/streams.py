"""Modules keep sys.stdout and sys.stderr, and the program may have replaced those by the time of the import."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.preloading.graph import Effect, Step
from glowplug._agent.preloading.tracker import Tracker


class FollowStream(Effect):
    """A real import would have copied the stream that the program has by then, such as pytest's."""

    def __init__(self, holder: dict[str, Any], key: str, stream: str) -> None:
        self._holder, self._key, self._stream = holder, key, stream

    def redo(self) -> None:
        self._holder[self._key] = getattr(sys, self._stream)


class StreamProxy:
    """For a copy that cannot be found again, as in a default argument or a private object."""

    def __init__(self, name: str) -> None:
        self._glowplug_name, self._glowplug_target = name, getattr(sys, name)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_glowplug_target"), name)

    def write(self, text: str) -> Any:
        return self._glowplug_target.write(text)

    def flush(self) -> Any:
        return self._glowplug_target.flush()


def stream_name(value: object) -> str:
    if type(value) is StreamProxy:
        return value._glowplug_name
    return "stdout" if value is sys.__stdout__ else "stderr" if value is sys.__stderr__ else ""


class Streams(Tracker):
    def __init__(self, record: Callable[[Effect], None]) -> None:
        super().__init__(record)
        self.replaced: list[str] = []

    def begin(self, step: Step) -> None:
        self._proxies = {name: StreamProxy(name) for name in self.replaced}
        vars(sys).update(self._proxies)

    def leftovers(self, step: Step) -> list[Effect]:
        for name, proxy in self._proxies.items():
            if getattr(sys, name) is proxy:
                setattr(sys, name, proxy._glowplug_target)
        return [FollowStream(vars(proxy), "_glowplug_target", name) for name, proxy in self._proxies.items()]
