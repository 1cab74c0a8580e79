"""For each import: the share of its time that is gone, and the state that differs between bare and prepared runs.

What two bare runs agree on must be the same when prepared, and what they do not must be fresh in each prepared run.
The prepared runs have other variables, another folder and other streams than the run that the snapshot was made after.
"""

from __future__ import annotations

import argparse
import ast
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# Each with the reason that it is harmless.
EXCEPTIONS = {
    r"is frozen at \d{14,15}$|0x7f[0-9a-f]{10}": "an address, or the id() of an object: a snapshot keeps its layout",
    r"^scipy\.stats\.\S+__doc__ ": "a docstring whose example was drawn at random",
    r"^scipy\.sparse\._data:name |:banned_attrs |:_typ\.__slots__ ": "a set's order, which follows addresses",
    r"^numpy\.f2py\.rules:generationtime ": "it counts whole seconds, and two prepared runs fit into one",
    r":HfFileSystem\._latest ": "the key of a cache within the process",
}


def listed_packages() -> list[str]:
    lines = (line.partition("#")[0].strip() for line in (HERE / "packages.txt").read_text().splitlines())
    return [line for line in lines if line]


def differences(bare: list[dict[str, str]], prepared: list[dict[str, str]]) -> list[str]:
    found = []
    for place in sorted({*bare[0], *prepared[0]}):
        first, second, ours, again = (run.get(place) for run in (*bare, *prepared))
        if first == second and (ours, again) != (first, first):
            found.append(f"{place} is {ours if ours != first else again}, and bare {first}")
        elif first != second and ours == again:
            found.append(f"{place} is frozen at {ours}")
    return [line for line in found if not re.search("|".join(EXCEPTIONS), line)]


def check(name: str, python: str, glowplug: str, folder: Path) -> dict[str, Any]:
    # A snapshot keeps its hash seed, so the order of a set may not count.
    variables = {**os.environ, "PYTHONHASHSEED": "1", "GLOWPLUG_HOME": str(folder / "state")}
    elsewhere = folder / "elsewhere"
    elsewhere.mkdir()
    script = folder / "program.py"
    script.write_text((HERE / "state_dump.py").read_text().replace("__import__(sys.argv[1])", f"import {name} as _"))

    def ask(*command: str) -> Any:
        return json.loads(subprocess.check_output([glowplug, *command, "--json"], env=variables))

    def dump(*prefix: str, is_first: bool = False) -> Any:
        options: dict[str, Any] = {"cwd": elsewhere, "env": {**variables, "UNRELATED": "changed"}, "input": b""}
        if is_first:
            options = {"cwd": folder, "env": variables, "stdin": subprocess.DEVNULL}
        subprocess.run(
            [*prefix, python, str(script), name, str(folder / "dump")], capture_output=True, check=True, **options
        )
        if prefix:
            ask("status", "--wait")
        return ast.literal_eval((folder / "dump").read_text())

    try:
        dump()  # for bytecode and a warm disk
    except subprocess.CalledProcessError:
        return {"name": name, "is_installed": False}
    try:
        bare = [dump(), dump()]
        dump(glowplug, is_first=True)
        prepared = [dump(glowplug)]
        moved = ask("why")
        if moved["level"] == "plain":  # a guard has seen the change, which is right too
            prepared = [dump(glowplug)]
        prepared.append(dump(glowplug))
        why = ask("why")
    finally:
        subprocess.run([glowplug, "stop"], env=variables, check=True)
    found = differences([run["state"] for run in bare], [run["state"] for run in prepared])
    found += [f"only one has the module {module}" for module in set(bare[0]["modules"]) ^ set(prepared[0]["modules"])]
    return {
        "name": name,
        "is_installed": True,
        "bare_s": min(run["seconds"] for run in bare),
        "prepared_s": min(run["seconds"] for run in prepared),
        "reasons": [
            reason["evidence"] for reason in why["reasons"] + (moved["reasons"] if moved["level"] == "plain" else [])
        ],
        "differences": found,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=listed_packages())
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--glowplug", default="glowplug")
    arguments = parser.parse_args()
    has_differences = False
    for name in arguments.packages:
        with tempfile.TemporaryDirectory() as folder:
            result = check(name, arguments.python, arguments.glowplug, Path(folder))
        if not result["is_installed"]:
            print(f"{name:28} not installed", flush=True)
            continue
        gone = 1 - result["prepared_s"] / result["bare_s"]
        print(f"{name:28} {result['bare_s']:6.2f} s {result['prepared_s']:6.3f} s {gone:6.1%} gone")
        print(
            *(f"    {line[:400]}\n" for line in result["reasons"] + result["differences"][:20]),
            sep="",
            end="",
            flush=True,
        )
        has_differences |= bool(result["differences"])
    return int(has_differences)


if __name__ == "__main__":
    sys.exit(main())
