"""Compares an output with those of bare runs, to the digits on which they agree."""

from __future__ import annotations

import math
import re

NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


def has_agreed_digits(number: str, bare: tuple[str, ...]) -> bool:
    values = [float(each) for each in bare]
    spread = max(values) - min(values)
    if spread == 0:
        return number in bare
    last_agreed_place = 10 ** (math.floor(math.log10(spread) + 1e-9) + 1)
    return abs(float(number) - values[0]) < last_agreed_place


def agrees(output: str, bare_outputs: list[str]) -> bool:
    alike = [NUMBER.findall(bare) for bare in bare_outputs if NUMBER.split(bare) == NUMBER.split(output)]
    return bool(alike) and all(map(has_agreed_digits, NUMBER.findall(output), zip(*alike)))
