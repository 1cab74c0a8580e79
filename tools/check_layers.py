"""Check that each folder of src/ includes only from rows below its own in the table of docs/architecture.md."""

from __future__ import annotations

import re
import sys
from pathlib import Path


def rows_of_folders(root: Path) -> dict[str, int]:
    lines = (root / "docs/architecture.md").read_text().splitlines()
    cells = [line.split("|")[1] for line in lines if line.startswith("| `src/")]
    return {folder: row for row, cell in enumerate(cells) for folder in re.findall(r"`src/(\w+)`", cell)}


def breaches(root: Path) -> list[str]:
    rows = rows_of_folders(root)
    source = (root / "src").resolve()
    folders = sorted(folder.name for folder in source.iterdir() if folder.is_dir())
    found = [f"src/{folder} has no row in docs/architecture.md" for folder in folders if folder not in rows]
    for path in sorted(source.glob("*/**/*")):
        own = path.relative_to(source).parts[0]
        if path.suffix not in (".c", ".cpp", ".h", ".hpp", ".inc") or own not in rows:
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            included = re.match(r'\s*#\s*include\s*["<]([^">]+)', line)
            places = [(base / included[1]).resolve() for base in (path.parent, source)] if included else []
            target = next((place for place in places if place.is_file() and source in place.parents), None)
            other = target.relative_to(source).parts[0] if target else own
            if other != own and rows.get(other, len(rows)) <= rows[own]:
                found.append(f"src/{path.relative_to(source)}:{number}: src/{own} may not depend on src/{other}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(breaches(Path(sys.argv[1] if len(sys.argv) > 1 else "."))) or None)
