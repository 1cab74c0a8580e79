"""For each import: the share of its time that is gone, and the state that differs between bare and prepared runs.

What two bare runs agree on must be the same when prepared, and what they do not must be fresh in each prepared run.
The prepared runs have other variables, streams, folder and host name than the run that the snapshot was made after.
Times are the main thread's CPU time. It needs root, or `unshare --map-root-user` in front.
"""

from __future__ import annotations

import argparse
import ast
import ctypes
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CLONE_NEWUTS, CLONE_NEWNET = 0x04000000, 0x40000000
# Each with the reason that it is harmless.
EXCEPTIONS = {
    r"is frozen at \d{14,15}$|0x7[0-9a-f]{11}": "an address, or the id() of an object: a snapshot keeps its layout",
    r"^scipy\.stats\.\S+__doc__ ": "a docstring whose example was drawn at random",
    r"^scipy\.sparse\._data:name |:banned_attrs |:_typ\.__slots__ ": "a set's order, which follows addresses",
    r"^numpy\.f2py\.rules:generationtime ": "it counts whole seconds, and two prepared runs fit into one",
    r"^platform:_uname_cache ": "a cache, which is emptied so that each run asks its own machine",
    r"^fsspec\.asyn:lock ": "its handler for a fork, which a resume runs too, sets a global that nothing reads",
    r"array_api_compat\.numpy:Inf ": "SciPy's private copy of NumPy's names lacks an alias that a late module adds",
    r"^ctypes\.wintypes:\w+\.__(doc|module)__ ": "a pointer type names the module that asked for it first",
    r"^__mp_main__:began ": "this check's own timer, on which two bare runs can agree where the clock is coarse",
    r":HfFileSystem\._latest ": "the key of a cache within the process",
}


def listed_packages() -> list[str]:
    lines = (line.partition("#")[0].strip() for line in (HERE / "packages.txt").read_text().splitlines())
    return [line for line in lines if line]


def differences(bare: list[dict[str, str]], prepared: list[dict[str, str]]) -> list[str]:
    found = []
    absent = "absent or not plain"
    for place in sorted({*bare[0], *prepared[0]}):
        first, second, ours, again = (run.get(place, absent) for run in (*bare, *prepared))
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
        socket.sethostname("first-node" if is_first else "other-node")
        command = [*prefix, python, str(script), name, str(folder / "dump")]
        if is_first:
            with open(folder / "log", "w") as log:
                streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                done = subprocess.run(command, cwd=folder, env=variables, check=True, **streams)
        else:
            changed = {**variables, "UNRELATED": "changed"}
            done = subprocess.run(command, cwd=elsewhere, env=changed, check=True, input=b"", capture_output=True)
        if prefix:
            ask("status", "--wait")
        dumped = ast.literal_eval((folder / "dump").read_text())
        dumped["state"].update({"standard output": repr(done.stdout), "standard error": repr(done.stderr)})
        return dumped

    try:
        dump()  # for bytecode and a warm disk
    except subprocess.CalledProcessError:
        return {"name": name}
    try:
        bare = [dump(), dump()]
        dump(glowplug, is_first=True)
        prepared = [dump(glowplug)]
        moved = ask("why")
        if moved["level"] == "plain":  # a guard has seen the change, which is right too
            prepared = [dump(glowplug)]
        prepared.append(dump(glowplug))
        why = ask("why")
    except subprocess.CalledProcessError as error:
        return {"name": name, "failure": f"status {error.returncode}: {(error.stderr or b'').decode()[-600:]}"}
    finally:
        subprocess.run([glowplug, "stop"], env=variables, check=True)
    found = differences([run["state"] for run in bare], [run["state"] for run in prepared])
    found += [f"only one has the module {module}" for module in set(bare[0]["modules"]) ^ set(prepared[0]["modules"])]
    return {
        "name": name,
        "import_s": [min(run["import_s"] for run in runs) for runs in (bare, prepared)],
        "start_s": [min(run["start_s"] for run in runs) for runs in (bare, prepared)],
        "values": len(bare[0]["state"]),
        "reasons": [
            reason["evidence"] for reason in why["reasons"] + (moved["reasons"] if moved["level"] == "plain" else [])
        ],
        "differences": found,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=listed_packages())
    parser.add_argument("--python", default=os.environ.get("PYTHON_UNDER_TEST", sys.executable))
    parser.add_argument("--glowplug", default="glowplug")
    arguments = parser.parse_args()
    # With no network, no package can check for updates or report its use.
    if ctypes.CDLL(None).unshare(CLONE_NEWUTS | CLONE_NEWNET) != 0:
        parser.error("it needs namespaces of its own: put `unshare --map-root-user` in front")
    print(f"{'':28} {'the import':>20} {'':11} {'with the start':>20}")
    has_differences = False
    for name in arguments.packages:
        with tempfile.TemporaryDirectory() as folder:
            result = check(name, arguments.python, arguments.glowplug, Path(folder))
        if "differences" not in result:
            print(f"{name:28} {result.get('failure', 'cannot be imported here')}", flush=True)
            has_differences |= "failure" in result
            continue
        imports, starts = ("{:7.3f} s {:8.4f} s".format(*result[key]) for key in ("import_s", "start_s"))
        gone = 1 - result["import_s"][1] / result["import_s"][0]
        print(f"{name:28} {imports} {gone:6.1%} gone {starts} {result['values']:7} values")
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
