"""How the records of protocol.py reach the agent and leave it."""

from __future__ import annotations

from _io import FileIO

from glowplug._agent import native
from glowplug._agent.protocol import Event, Message, Note
from glowplug._agent.records import decode, encode


def take_order() -> Message:
    """What this process is to do. It can be taken once."""
    with FileIO(native.take_order()[0]) as file:
        file.seek(0)
        return decode(Message, file.readall())


def receive(socket: int) -> tuple[Message | None, list[int]]:
    frame = native.receive(socket)
    return (decode(Message, frame[0]), frame[1]) if frame else (None, [])


def send(socket: int, message: Message, fds: list[int] | None = None) -> None:
    native.send(socket, encode(message), fds or [])


def journal(event: Event) -> None:
    native.journal(encode(event))


def take_notes(go_on: bool) -> list[Note]:
    return [decode(Note, entry) for entry in native.take_notes(go_on)]
