"""Messages to and from glowplug: "key=value" entries, each ended by a zero byte, in which keys may repeat."""

from __future__ import annotations

from glowplug._agent import native
from glowplug._agent.system import to_bytes, to_text


class Message:
    def __init__(self, data: bytes, fds: list[int] | None = None) -> None:
        self.fds = fds or []
        self.entries = [entry.partition(b"=")[::2] for entry in data.split(b"\0")[:-1]]
        self._by_key: dict[bytes, list[bytes]] = {}
        for key, value in self.entries:
            self._by_key.setdefault(key, []).append(value)

    def raw(self, key: str) -> list[bytes]:
        return self._by_key.get(key.encode(), [])

    def texts(self, key: str) -> list[str]:
        return [to_text(value) for value in self.raw(key)]

    def text(self, key: str) -> str:
        """The last value, or ""."""
        values = self.raw(key)
        return to_text(values[-1]) if values else ""

    def number(self, key: str) -> int:
        return int(self.text(key) or 0)


def receive(socket: int) -> Message | None:
    frame = native.receive(socket)
    return Message(*frame) if frame else None


def send(socket: int, kind: str, **fields: object) -> None:
    """A list or a set becomes one entry for each of its items."""
    data = [b"kind=" + kind.encode()]
    for key, value in fields.items():
        for item in value if isinstance(value, (list, set)) else [value]:
            data.append(key.encode() + b"=" + to_bytes(item if isinstance(item, bytes) else str(item)))
    native.send(socket, b"\0".join(data) + b"\0")
