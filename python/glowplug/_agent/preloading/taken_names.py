"""Which names a module's top level takes from the builtins and from other modules."""

from __future__ import annotations

import sys
from typing import Any


def load_opcodes() -> dict[int, str]:
    """Leaves no module behind."""
    before = set(sys.modules)
    names = {number: name for name, number in __import__("opcode").opmap.items()}
    for name in sys.modules.keys() - before:
        del sys.modules[name]
    return names


def taken_names(code: Any, opcodes: dict[int, str]) -> tuple[set[str], set[str]]:
    """Bare names, and attributes or members of an import."""
    bare, attributes = set(), set()
    high_bits = 0
    for number, low_bits in zip(code.co_code[::2], code.co_code[1::2]):
        opcode, argument = opcodes.get(number), high_bits | low_bits
        high_bits = argument << 8 if opcode == "EXTENDED_ARG" else 0
        has_flag_bit = (opcode, True) in (
            ("LOAD_ATTR", sys.version_info >= (3, 12)),
            ("LOAD_GLOBAL", sys.version_info >= (3, 11)),
        )
        if opcode in ("LOAD_NAME", "LOAD_GLOBAL"):
            bare.add(code.co_names[argument >> has_flag_bit])
        elif opcode in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"):
            attributes.add(code.co_names[argument >> has_flag_bit])
    return bare, attributes
