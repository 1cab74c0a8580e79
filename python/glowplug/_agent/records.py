"""The base of protocol.py's records, and their encoding. src/protocol/codec.hpp has the grammar."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Iterator, TypeVar

from glowplug._agent.system import to_bytes, to_text

if TYPE_CHECKING:
    from enum import Enum as Choice

    from typing_extensions import dataclass_transform

    Kind = TypeVar("Kind", bound="Record")
else:
    Choice = object  # each member is its own name, as text

    def dataclass_transform():
        return lambda kind: kind


__all__ = ["Choice", "Record", "decode", "encode"]

KINDS: dict[str, type[Record]] = {}
SCALARS: dict[str, Callable[[bytes], object]] = {"int": int, "float": float, "bytes": bytes, "bool": b"1".__eq__}


@dataclass_transform()
class Record:
    """A class with no fields that others derive from is a family, and any of its members can stand for it."""

    def __init_subclass__(cls) -> None:
        KINDS[cls.__name__] = cls

    def __init__(self, *values: object, **named: object) -> None:
        vars(self).update(zip(fields_of(type(self)), values), **named)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)


def fields_of(kind: type[Record]) -> dict[str, str]:
    fields: dict[str, str] = vars(kind).get("__annotations__", {})
    return fields


def write(kind: str, value: Any, words: list[bytes]) -> None:
    if kind.endswith(" | None"):
        words.append(b"0" if value is None else b"1")
        if value is not None:
            write(kind[: -len(" | None")], value, words)
    elif kind.startswith("list["):
        words.append(b"%d" % len(value))
        for item in value:
            write(kind[len("list[") : -1], item, words)
    elif kind in KINDS:
        if type(value) is not KINDS[kind]:
            words.append(type(value).__name__.encode())
        for name, field_kind in fields_of(type(value)).items():
            write(field_kind, getattr(value, name), words)
    elif kind in ("int", "bool", "float"):
        words.append(b"%r" % value if kind == "float" else b"%d" % value)
    else:
        words.append(to_bytes(value).replace(b"\0", b""))


def read(kind: str, words: Iterator[bytes]) -> Any:
    if kind.endswith(" | None"):
        return read(kind[: -len(" | None")], words) if next(words) == b"1" else None
    if kind.startswith("list["):
        return [read(kind[len("list[") : -1], words) for _ in range(int(next(words)))]
    if kind not in KINDS:
        return SCALARS.get(kind, to_text)(next(words))
    found = KINDS[to_text(next(words))] if KINDS[kind].__subclasses__() else KINDS[kind]
    return found(*[read(field_kind, words) for field_kind in fields_of(found).values()])


def encode(member: Record) -> bytes:
    """As a member of its family."""
    words: list[bytes] = []
    write(type(member).__mro__[1].__name__, member, words)
    return b"\0".join(words) + b"\0"


def decode(family: type[Kind], data: bytes) -> Kind:
    member: Kind = read(family.__name__, iter(data.split(b"\0")))
    return member
