"""Stages causes of a slow run, applies the fix that `why` names, and compares the gain with the seconds that it stated.

Run it with the Python that has torch. It needs no GPU. It exits with 1 if `why` names another cause, or if a fix gains
under half of what was stated.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable

from starts.targets import verdict
from starts.timing import timed

WORK = "print(torch.ones(3).sum().item())\n"
# As an experiment tracker does, it starts a thread and takes a while.
TRACKER = """
import threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
TABLE = sum(number * number for number in range(10_000_000))
"""


class Case:
    """Each run of a cause is one that `why` can be asked about: `before_run` brings the cause back if it passes."""

    def __init__(self, glowplug: str, folder: Path) -> None:
        self.glowplug, self.folder = glowplug, folder
        self.site = folder / "site-packages"
        self.site.mkdir()
        self.command = [sys.executable, "main.py"]
        self.environment = {**os.environ, "GLOWPLUG_HOME": str(folder / "state"), "GLOWPLUG_SPARES": "never"}
        self.environment["PYTHONPATH"] = str(self.site)
        self.before_run: Callable[[], object] = self.wait
        self.write("import torch\n" + WORK)

    def write(self, source: str) -> None:
        (self.folder / "main.py").write_text(source)

    def ask(self, *words: str) -> tuple[float, str]:
        return timed([self.glowplug, *words], self.environment, self.folder)

    def wait(self) -> None:
        self.ask("status", "--wait")

    def forget(self) -> None:
        self.ask("stop")
        shutil.rmtree(self.folder / "state", ignore_errors=True)

    def measure(self, runs: int) -> tuple[float, dict[str, Any]]:
        """The median seconds after a run to learn from, and the costliest reason of the last."""
        seconds = []
        for _ in range(1 + runs):
            self.before_run()
            seconds.append(self.ask(*self.command)[0])
        reasons = json.loads(self.ask("why", "--json")[1])["reasons"]
        return statistics.median(seconds[1:]), reasons[0] if reasons else {"id": "none"}


# Each stages the cause that it is named after, and returns what applies its fix.
Fix = Callable[[], object]


def first_run(case: Case) -> Fix:
    case.before_run = case.forget

    def warm_first() -> None:
        case.forget()
        case.ask("warm", "--", *case.command)

    return lambda: setattr(case, "before_run", warm_first)


def not_built_yet(case: Case) -> Fix:
    def run_first() -> None:
        case.forget()
        case.ask(*case.command)
        case.ask("why")

    case.before_run = run_first
    return lambda: setattr(case, "before_run", case.wait)


def setting(case: Case) -> Fix:
    case.environment["GLOWPLUG_LEVEL"] = "plain"
    return lambda: case.environment.pop("GLOWPLUG_LEVEL")


def start_up_code(case: Case) -> Fix:
    code = "import warnings\nwarnings.simplefilter('ignore')\n"
    (case.folder / "sitecustomize.py").write_text(code)
    case.environment["PYTHONPATH"] = str(case.folder)

    def do_it_in_the_program() -> None:
        (case.folder / "sitecustomize.py").unlink()
        case.write(code + "import torch\n" + WORK)

    return do_it_in_the_program


def snapshot_unsafe(case: Case) -> Fix:
    def open_to_all() -> None:
        case.wait()
        for snapshot in case.folder.rglob("*.snapshot"):
            snapshot.chmod(0o666)

    def clear() -> None:
        case.wait()
        case.ask("cache", "clear")
        case.before_run = case.wait

    case.before_run = open_to_all
    return clear


def late_module(case: Case) -> Fix:
    (case.site / "tracker.py").write_text(TRACKER)
    case.write("import torch\nimport tracker\n" + WORK)
    return lambda: case.write("import sys, torch\nif '--track' in sys.argv:\n    import tracker\n" + WORK)


def slow_exit(case: Case) -> Fix:
    source = "import os, torch\nlog = os.open('run.log', os.O_WRONLY | os.O_CREAT)\n" + WORK
    case.write(source)
    return lambda: case.write(source + "os.close(log)\n")


def risk_open(case: Case) -> Fix:
    effect = "open('log', 'w').close()\n"
    choice = "os.environ['OMP_NUM_THREADS'] = sys.argv[1].rpartition('-')[2]\n"
    case.command.append("threads-1")
    case.write("import os, sys\n" + effect + choice + "import torch\n" + WORK)
    return lambda: case.write("import os, sys\n" + choice + effect + "import torch\n" + WORK)


CAUSES = (first_run, not_built_yet, setting, start_up_code, snapshot_unsafe, late_module, slow_exit, risk_open)


def check(cause: Callable[[Case], Fix], case: Case, runs: int) -> bool:
    fix = cause(case)
    before, reason = case.measure(runs)
    if reason["id"] != cause.__name__ or not reason["seconds"]:
        print(f"{cause.__name__:<16} why said {reason}", flush=True)
        return False
    fix()
    gain = before - case.measure(runs)[0]
    is_met: bool = gain >= reason["seconds"] / 2
    figures = f"stated {reason['seconds']:5.2f} s, gained {gain:5.2f} s"
    print(f"{reason['id']:<16} {figures}  {verdict(is_met)}: {reason['fix']}", flush=True)
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glowplug", default=shutil.which("glowplug") or "build/release/glowplug")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("causes", nargs="*", help="the ids to stage; all by default")
    options = parser.parse_args()
    verdicts = []
    for cause in [each for each in CAUSES if each.__name__ in options.causes or not options.causes]:
        with tempfile.TemporaryDirectory() as scratch:
            case = Case(str(Path(options.glowplug).resolve()), Path(scratch))
            try:
                verdicts.append(check(cause, case, options.runs))
            finally:
                case.ask("stop")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
