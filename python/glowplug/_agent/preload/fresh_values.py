"""Finds the process id, a time or entropy inside a module's objects, and knows how to make each afresh."""

from __future__ import annotations

import sys
import time
from posix import getpid, urandom
from typing import Any, Callable

from glowplug._agent.preload.graph import Obstacle
from glowplug._agent.system import namespace_of

PLAIN = (int, float, str, bytes, bool, type(None))
PLAIN_ELSEWHERE = ("datetime", "date", "timedelta", "struct_time", "UUID", "PosixPath", "SmallId")
CLOCKS = (time.time, time.monotonic, time.time_ns, time.monotonic_ns)
DEEPEST = 4
MOST_VALUES = 50_000
SHORTEST_KEY = 8
LONGEST_RECORD = 8
LARGEST_SHARED_INT = 1024


def is_plain(value: Any) -> bool:
    """Nothing can have been put into such a value since it was made."""
    if type(value) in (tuple, frozenset):
        return all(map(is_plain, value))
    return type(value) in PLAIN or any(kind.__name__ in PLAIN_ELSEWHERE for kind in type(value).__mro__)


class SmallId(int):
    """Python has one object for each small number, and a container's process ids are small."""


class Asked:
    """Process ids and uptimes look like any constant, so they are sought only in a module that has asked for one."""

    def __init__(self) -> None:
        self.process_id = False
        self.uptime_since = float("inf")


class Answers:
    def __init__(self) -> None:
        self.entropy: list[bytes] = []
        self._process_ids: dict[int, int] = {}
        self._began = [clock() for clock in CLOCKS]

    def process_id(self) -> int:
        """An object that is known again by its identity."""
        number = getpid()
        answer = number if number > LARGEST_SHARED_INT else SmallId(number)
        self._process_ids[id(answer)] = answer
        return answer

    def _maker_of(self, value: Any, asked: Asked) -> Callable[[], object] | None:
        kind = type(value)
        if id(value) in self._process_ids:
            return getpid
        if kind is tuple and len(value) <= LONGEST_RECORD and is_plain(value):
            return self._maker_of_record(value, asked)
        for clock, began in zip(CLOCKS, self._began) if kind in (int, float) else ():
            is_exact = kind is type(began) and value != round(value, 3) if kind is float else began > 1e9
            if is_exact and (asked.uptime_since if clock is time.monotonic else int(began)) <= value <= clock():
                return lambda: kind(clock())
        if issubclass(kind, bytes) and len(value) >= SHORTEST_KEY and bytes(value) in self.entropy:
            return lambda: kind(urandom(len(value)))
        if kind.__name__ == "UUID" and any(data[:6] == value.bytes[:6] for data in self.entropy):
            return lambda: kind(bytes=urandom(16), version=4)
        if "datetime" in [base.__name__ for base in kind.__mro__] and self._is_recent(value):
            made = time.time()
            return lambda: value + type(value - value)(seconds=time.time() - made)
        return None

    def _maker_of_record(self, values: tuple[Any, ...], asked: Asked) -> Callable[[], object] | None:
        makers = [self._maker_of(value, asked) for value in values]
        others = [value for value, maker in zip(values, makers) if not maker]
        if not any(makers) or any(self._may_hold_answer(value, asked) for value in others):
            return None
        return lambda: tuple(maker() if maker else value for value, maker in zip(values, makers))

    def _is_recent(self, moment: Any) -> bool:
        """In whatever time zone it was taken."""
        a_day = 86400
        return bool(
            moment.year > 2000
            and moment.microsecond > 0
            and self._began[0] - a_day < moment.timestamp() < time.time() + a_day
        )

    def _may_hold_answer(self, value: Any, asked: Asked) -> bool:
        if type(value) is tuple and len(value) <= LONGEST_RECORD:
            return any(self._may_hold_answer(each, asked) for each in value if id(each) not in self._process_ids)
        if type(value) is int:
            return asked.process_id and value == getpid() > LARGEST_SHARED_INT
        if type(value) is not str or len(value) >= 256:
            return False
        digits = value.replace("-", "")
        numbers = "".join(letter if letter.isdigit() else " " for letter in value).split() if asked.process_id else []
        return str(getpid()) in numbers or any(data[:4].hex() in digits for data in self.entropy if len(data) >= 4)

    def renewals_in(self, module: Any, renewed: set[tuple[int, str]], asked: Asked) -> list[Callable[[], None]]:
        """`renewed` has the owners and names that are seen to already."""
        renewals: list[Callable[[], None]] = []
        name = namespace_of(module).get("__name__")
        seen: set[int] = set()
        unvisited: list[tuple[Any, int]] = [(namespace_of(module), 0)]
        while unvisited and len(seen) < MOST_VALUES:
            holder, depth = unvisited.pop()
            for key, value in members_of(holder):
                if (id(holder), key) in renewed or (depth == 0 and str(key).startswith("__")):
                    continue
                maker = self._maker_of(value, asked)
                if type(holder) is tuple if maker else self._may_hold_answer(value, asked):
                    raise Obstacle("it keeps a time, an id or a random number where it cannot be made afresh")
                if maker:
                    renewals.append(renewal_of(holder, key, maker))
                elif depth < DEEPEST and id(value) not in seen and type(value) not in PLAIN:
                    seen.add(id(value))
                    unvisited += [(inner, depth + 1) for inner in holders_in(value, name)]
        return renewals


def members_of(holder: Any) -> list[tuple[Any, Any]]:
    if isinstance(holder, type):
        return list(vars(holder).items())
    return list(holder.items() if type(holder) is dict else enumerate(holder))


def holders_in(value: Any, module: object) -> list[Any]:
    kind = type(value)
    if kind in (dict, list, tuple):
        return [value] if value is not sys.modules else []
    if issubclass(kind, type):
        return [value] if vars(value).get("__module__") == module else []
    if kind is type(is_plain):
        return [value.__defaults__] if value.__module__ == module and value.__defaults__ else []
    if issubclass(kind, type(sys)):
        return []
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return []
    return [attributes] if type(attributes) is dict else []


def renewal_of(holder: Any, key: Any, maker: Callable[[], object]) -> Callable[[], None]:
    if isinstance(holder, type):
        return lambda: type.__setattr__(holder, key, maker())
    return lambda: holder.__setitem__(key, maker())
