"""Usage: batch_sources.py FILE... Print the C++ files that can be compiled as one, a tabbed line for each batch.

Most of a small file's time goes on the templates that every file instantiates, so a batch takes a quarter as long.
Files share a batch only if neither mentions a name that is private to the other, so each means what it does alone.
"""

from __future__ import annotations

import functools
import re
import sys
from pathlib import Path

INCLUDE_ROOT = Path(__file__).resolve().parents[1] / "src"
MOST_FILES = 48
NOT_CODE = re.compile(r"""//.*|R"(\w*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
PRIVATE_PART = re.compile(r"(?<=^namespace \{\n)(?s:.*?)^\}  // namespace$|^static .*", re.MULTILINE)
BRACKETED = re.compile(r"<[^<>=;{\n]*>|\[\[\w+\]\] ")
DECLARED = re.compile(
    r"^(?:(?:struct|class|enum class|enum|namespace) (\w+)(?: final)? ?[{:;=]|\w[^(={[;\n]*?(\w+) ?[(={[;])",
    re.MULTILINE,
)
BORROWED = re.compile(r"^using [\w:]*::(\w+);", re.MULTILINE)
WITHIN_DECLARATIONS = re.compile(r"^ .*|\([^()]*\)", re.MULTILINE)
# What would reach the files after it.
LEAKS = re.compile(r"^(#define|#undef|#pragma|using namespace|enum (?!class))", re.MULTILINE)


@functools.lru_cache(maxsize=None)
def code_of(path: Path) -> str:
    return NOT_CODE.sub("", path.read_text())


@functools.lru_cache(maxsize=None)
def private_names(path: Path) -> frozenset[str]:
    code = NOT_CODE.sub("", "\n".join(PRIVATE_PART.findall(path.read_text())))
    while BRACKETED.search(code):
        code = BRACKETED.sub("", code)
    return frozenset([tag or name for tag, name in DECLARED.findall(code)] + BORROWED.findall(code_of(path)))


@functools.lru_cache(maxsize=None)
def mentioned_names(path: Path) -> frozenset[str]:
    """With what the project's headers that it includes declare, but not members or the names of other libraries."""
    code = code_of(path) if path.suffix == ".cpp" else WITHIN_DECLARATIONS.sub("", code_of(path))
    names = set(re.findall(r"(?<![\w.])(?<!->)(?<!std::)(?<!fmt::)(?<!ranges::)\w+", code))
    for header in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
        places = [place for place in (path.parent / header, INCLUDE_ROOT / header) if place.exists()]
        names.update(*map(mentioned_names, places[:1]))
    return frozenset(names)


@functools.lru_cache(maxsize=None)
def leaks(path: Path) -> bool:
    return LEAKS.search(code_of(path)) is not None


def can_share(one: Path, other: Path) -> bool:
    if leaks(one) or leaks(other):
        return False
    return not (private_names(one) & mentioned_names(other) or private_names(other) & mentioned_names(one))


def batches(paths: list[Path]) -> list[list[Path]]:
    found: list[list[Path]] = []
    clashes = {path: sum(not can_share(path, other) for other in paths) for path in paths}
    # The hardest to place go first, and the users of JSON before all, since its templates cost the most.
    for path in sorted(paths, key=lambda path: ("Json" not in mentioned_names(path), -clashes[path], path)):
        open_ones = (each for each in found if len(each) < MOST_FILES and all(can_share(path, old) for old in each))
        if batch := next(open_ones, None):
            batch.append(path)
        else:
            found.append([path])
    return found


if __name__ == "__main__":
    for each in batches([Path(name) for name in sys.argv[1:]]):
        print(*each, sep="\t")
