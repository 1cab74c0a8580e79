"""A process that makes a journal for a program that has never run, from its script and its local modules."""

from __future__ import annotations

import sys
from posix import _exit
from typing import Any

from glowplug._agent.installed import ADDS_TO_PATH, file_of, is_standard_library, is_users
from glowplug._agent.launch.hints import variable_writes
from glowplug._agent.messages import take_order
from glowplug._agent.observe.ordinary import why_start_up_cannot_be_repeated
from glowplug._agent.protocol import (
    Event,
    Form,
    Import,
    Journal,
    RanSource,
    ReadProgram,
    SetSearchPath,
    SetVariable,
    Unrepeatable,
)
from glowplug._agent.records import encode
from glowplug._agent.syntax import kind_of, last_name, parse, walk
from glowplug._agent.system import bootstrap, folder_of, loaders, package_of, read_file, real_path, to_bytes, write_all

# What a library imports once the program calls into one of its parts.
IMPORTED_ON_USE = {"torch": {"optim": "torch._dynamo", "compile": "torch._dynamo", "Trainer": "torch._dynamo"}}


def statements_that_run(body: list[Any]) -> list[Any]:
    """Those of the top level, and of its `try` blocks."""
    found = []
    for statement in body:
        found += statements_that_run(statement.body) if kind_of(statement) in ("Try", "With") else [statement]
    return found


class ScriptReader:
    def __init__(self) -> None:
        self.events: list[Event] = [SetSearchPath(list(sys.path))]
        self._sources: list[str] = []
        self._names: set[str] = set()

    def read_program(self, source: bytes, path: str) -> None:
        self._read(source, path, "")
        packages = {package_of(event.name) for event in self.events if isinstance(event, Import)}
        for package in packages.intersection(IMPORTED_ON_USE):
            later = {module for name, module in IMPORTED_ON_USE[package].items() if name in self._names}
            self.events += [Import(module, 0) for module in sorted(later)]

    def _read(self, source: bytes, path: str, package: str) -> None:
        tree = parse(source)
        if tree is None or path in self._sources:
            return
        self._sources.append(path)
        self.events.append(RanSource(path))
        self._names.update(last_name(node) or getattr(node, "name", "") for node in walk(tree))
        for statement in statements_that_run(tree.body):
            place = f"{path}:{statement.lineno}"
            if kind_of(statement) == "Import":
                for alias in statement.names:
                    self._follow(alias.name, [], place)
            elif kind_of(statement) == "ImportFrom":
                base = package.rsplit(".", statement.level - 1)[0] if statement.level else ""
                name = ".".join(filter(None, [base, statement.module]))
                self._follow(name, [alias.name for alias in statement.names], place)
            elif kind_of(statement) in ("Assign", "Expr"):
                for write in variable_writes(statement):
                    if write.name and write.value is not None:
                        self.events.append(SetVariable(write.name, write.value, 0, place))

    def _follow(self, name: str, members: list[str], place: str) -> None:
        """The user's modules are found by their files, since importing a parent would run it."""
        spec = bootstrap._find_spec(package_of(name), None) if name else None
        if spec is None:
            return
        if not is_users(spec):
            is_standard = not file_of(spec) or is_standard_library(file_of(spec))
            self.events.append(Import(name, 0, is_standard=is_standard, place=place, members=members))
            return
        for dotted in [name, *(f"{name}.{member}" for member in members)]:
            folders, parts = None, dotted.split(".")
            for end in range(1, len(parts) + 1):
                found = loaders.PathFinder.find_spec(parts[end - 1], folders)
                if found is None:
                    break
                folders = list(found.submodule_search_locations or ())
                if file_of(found).endswith(".py"):
                    self._read(read_file(file_of(found)), file_of(found), ".".join(parts[: end - (not folders)]))


def start() -> None:
    order = take_order()
    if isinstance(order, ReadProgram):
        form, target = order.invocation.form, order.invocation.target
        if ADDS_TO_PATH and form != Form.code:
            sys.path[0] = folder_of(real_path(target)) if form == Form.script else order.invocation.folder
        reader = ScriptReader()
        if obstacle := why_start_up_cannot_be_repeated():
            reader.events.append(Unrepeatable(obstacle))
        if form == Form.script:
            reader.read_program(read_file(target), real_path(target))
        else:
            reader.read_program(to_bytes(target if form == Form.code else f"import {target}"), "<string>")
        write_all(1, encode(Journal(reader.events)))
    _exit(0)
