"""Modules print to sys.stdout and sys.stderr, and keep them. The program may have replaced those by the import."""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.hooks import Hook
from glowplug._agent.preload.graph import Effect, Node, Obstacle, Step
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import Event, ReplacedStreams
from glowplug._agent.system import frames

NAMES = frozenset({"stdin", "stdout", "stderr", "__stdin__", "__stdout__", "__stderr__"})
# What Python has found out about a stream as it started, and can tell without asking the system.
OF_ITS_KIND = frozenset({"line_buffering", "seekable"})


class Print(Effect):
    def __init__(self, stream: str, method: str, *arguments: object) -> None:
        self._stream, self._method, self._arguments = stream, method, arguments

    def redo(self) -> None:
        if vars(sys)[self._stream] is not None:
            getattr(vars(sys)[self._stream], self._method)(*self._arguments)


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
    def __init__(self, record: Callable[[Effect], None], current: Callable[[], Node]) -> None:
        super().__init__(record)
        self._current = current
        self._replaced: list[str] = []
        self._real = {name: getattr(sys, name) for name in ("stdout", "stderr")}
        for name, stream in self._real.items():
            for method in "write", "flush":
                vars(stream)[method] = getattr(stream, method)
                self.hooks.append(Hook(stream, method, self._holding_back(name, method)))

    def _holding_back(self, name: str, method: str) -> Callable[..., tuple[object] | None]:
        def hold_back(*text: str) -> tuple[object] | None:
            # A log record has its time in it. Such a line is written, and then the module is left out.
            if any(type(each) is not str for each in text) or any(f.f_code.co_name == "emit" for f in frames()):
                return None
            self.record(Print(name, method, *text))
            self._current().prints |= bool(text)
            return (len(text[0]) if text else None,)

        return hold_back

    def replay(self, event: Event) -> None:
        if isinstance(event, ReplacedStreams):
            self._replaced = event.names

    def begin(self, step: Step) -> None:
        step.proxied = self._replaced
        self._proxies = {name: StreamProxy(name) for name in self._replaced}
        vars(sys).update(self._proxies)

    def changes(self, node: Node) -> list[Effect]:
        for stream in self._real.values():
            type(stream).flush(stream)
        return []

    def leftovers(self, step: Step) -> list[Effect]:
        for name, proxy in self._proxies.items():
            if getattr(sys, name) is proxy:
                setattr(sys, name, proxy._glowplug_target)
        for node in step.nodes:
            if any(not OF_ITS_KIND.isdisjoint(names) and not NAMES.isdisjoint(names) for names, _ in node.ran):
                raise Obstacle("it looks at what kind of file a standard stream is", node.name)
        return [FollowStream(vars(proxy), "_glowplug_target", name) for name, proxy in self._proxies.items()]

    def finish(self) -> None:
        super().finish()
        for stream in self._real.values():
            del stream.write, stream.flush
