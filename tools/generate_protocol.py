"""Usage: generate_protocol.py FOLDER. Write the C++ side of the agent's protocol.py into FOLDER.

protocol/messages.hpp and .cpp have every record. probe/protocol.hpp has the constants and, for a library with no C++
runtime, the events and notes that hold no list or record.
"""

from __future__ import annotations

import ast
import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path

SCHEMA = Path(__file__).resolve().parents[1] / "python/glowplug/_agent/protocol.py"
BANNER = "// Made by tools/generate_protocol.py. Edit python/glowplug/_agent/protocol.py instead.\n"
NUMBERS = {"int": "std::int64_t", "float": "double", "bool": "bool"}
PROBE_FAMILIES = ("Event", "Note")


@dataclass
class Kind:
    name: str
    base: str
    fields: dict[str, tuple[str, str]]  # each one's type, and its default in C++
    choices: list[str]


def default_of(value: ast.expr | None) -> str:
    """Other defaults are empty or zero in both languages."""
    return ast.unparse(value).replace(".", "::") if isinstance(value, ast.Attribute) else ""


def read_kinds(schema: ast.Module) -> list[Kind]:
    return [
        Kind(
            node.name,
            ast.unparse(node.bases[0]),
            {
                ast.unparse(line.target): (ast.unparse(line.annotation), default_of(line.value))
                for line in node.body
                if isinstance(line, ast.AnnAssign)
            },
            [ast.unparse(line.targets[0]) for line in node.body if isinstance(line, ast.Assign)],
        )
        for node in schema.body
        if isinstance(node, ast.ClassDef)
    ]


def cpp_type(annotation: str, text: str) -> str:
    if annotation.endswith(" | None"):
        return f"std::optional<{cpp_type(annotation[: -len(' | None')], text)}>"
    if annotation.startswith("list["):
        return f"std::vector<{cpp_type(annotation[len('list[') : -1], text)}>"
    return text if annotation in ("str", "bytes") else NUMBERS.get(annotation, annotation)


def members_of(kind: Kind, text: str) -> str:
    return "".join(f"  {cpp_type(each, text)} {name}{{{default}}};\n" for name, (each, default) in kind.fields.items())


def enumeration(kind: Kind) -> str:
    names = ", ".join(f'"{name}"' for name in kind.choices)
    members = ", ".join(f"{name}_" if name == "template" else name for name in kind.choices)  # a keyword in C++
    return (
        f"enum class {kind.name} {{ {members} }};\n"
        f"inline constexpr std::string_view names_of_{kind.name}[] = {{{names}}};\n"
        f"constexpr std::span<const std::string_view> names_like({kind.name}) {{ return names_of_{kind.name}; }}\n"
        f"constexpr std::string_view name_of({kind.name} it) {{ return names_like(it)[static_cast<int>(it)]; }}\n"
    )


def probe_header(schema: ast.Module, kinds: list[Kind]) -> str:
    text = "#pragma once\n#include <cstdint>\n#include <optional>\n#include <span>\n#include <string_view>\n"
    text += "namespace glowplug::protocol {\n"
    text += f'constexpr const char* schema_digest = "{hashlib.sha256(ast.dump(schema).encode()).hexdigest()[:8]}";\n'
    for line in schema.body:
        if isinstance(line, ast.Assign) and isinstance(line.value, ast.Constant):
            name, value = ast.unparse(line.targets[0]).lower(), line.value.value
            native, literal = ("const char*", f'"{value}"') if isinstance(value, str) else ("int", repr(value))
            text += f"constexpr {native} {name} = {literal};\n"
    text += "".join(enumeration(kind) for kind in kinds if kind.choices)
    text += "}\nnamespace glowplug::probe::entry {\nusing namespace protocol;\n"
    flat = {"str", "bytes", "bytes | None", "int", "bool", *(kind.name for kind in kinds if kind.choices)}
    for kind in kinds:
        if kind.base in PROBE_FAMILIES and all(each in flat for each, _ in kind.fields.values()):
            parts = "".join(f" put({name});" for name in kind.fields)
            text += f"struct {kind.name} {{\n{members_of(kind, 'std::string_view')}"
            text += f'  void write(auto& put) const {{ put(std::string_view("{kind.name}"));{parts} }}\n}};\n'
    return text + "}\n"


def family(name: str, members: list[str]) -> tuple[str, str]:
    """Copying and destroying so large a variant takes seconds to compile, so that is done in one file."""
    special = [f"{name}()", f"~{name}()", f"{name}(const {name}&)", f"{name}({name}&&) noexcept"]
    assignments = [f"operator=(const {name}&)", f"operator=({name}&&) noexcept"]
    own = [*special, *(f"{name}& {each}" for each in assignments), *(f"{name}({each} it)" for each in members)]
    declaration = f"struct {name} : std::variant<{', '.join(members)}> {{\n"
    declaration += "".join(f"  {each};\n" for each in own) + "};\n"
    definition = "".join(f"{name}::{each} = default;\n" for each in special)
    definition += "".join(f"{name}& {name}::{each} = default;\n" for each in assignments)
    for at, each in enumerate(members):
        definition += f"{name}::{name}({each} it) : variant(std::in_place_index<{at}>, std::move(it)) {{}}\n"
    return declaration, definition


def messages(kinds: list[Kind]) -> tuple[str, str]:
    """The header and its source. A family is declared after its last member."""
    header = '#pragma once\n#include <variant>\n#include "protocol/codec.hpp"\nnamespace glowplug::protocol {\n'
    source = '#include "protocol/messages.hpp"\nnamespace glowplug::protocol {\n'
    families = {kind.base: [each.name for each in kinds if each.base == kind.base] for kind in kinds}

    def define(name: str, writing: str, reading: str) -> None:
        nonlocal header, source
        header += f"void put(Writer& out, const {name}& it);\nvoid get(Reader& in, {name}& it);\n"
        source += f"void put([[maybe_unused]] Writer& out, [[maybe_unused]] const {name}& it) {{{writing} }}\n"
        source += f"void get([[maybe_unused]] Reader& in, [[maybe_unused]] {name}& it) {{{reading} }}\n"

    for kind in kinds:
        if kind.choices or kind.name in families:
            continue
        header += f"struct {kind.name} {{\n{members_of(kind, 'std::string')}}};\n"
        writing = "".join(f" put(out, it.{name});" for name in kind.fields)
        define(kind.name, writing, "".join(f" get(in, it.{name});" for name in kind.fields))
        members = families[kind.base]
        if kind.base != "Record" and kind.name == members[-1]:
            declaration, definition = family(kind.base, members)
            header, source = header + declaration, source + definition
            writing = "".join(
                f'\n  if (auto* each = std::get_if<{at}>(&it)) return out.add("{name}"), put(out, *each);'
                for at, name in enumerate(members)
            )
            reading = "".join(
                f'\n  if (name == "{name}") return get(in, it.emplace<{at}>());' for at, name in enumerate(members)
            )
            define(kind.base, writing, f" const auto name = in.next();{reading}\n  in.fail();")
    return header + "}\n", source + "}\n"


def main(folder: Path) -> None:
    schema = ast.parse(SCHEMA.read_text())
    kinds = read_kinds(schema)
    header, source = messages(kinds)
    files = {
        "probe/protocol.hpp": probe_header(schema, kinds),
        "protocol/messages.hpp": header,
        "protocol/messages.cpp": source,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not (folder / name).exists() or (folder / name).read_text() != BANNER + text:  # or all would be rebuilt
            (folder / name).write_text(BANNER + text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
