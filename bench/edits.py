"""Applies ordinary changes to prepared projects. None may differ from bare, and it counts those that stay fast.

A change stays fast if the next run saves at least four fifths of the seconds that an unchanged rerun saves.
The projects need torch, python-dotenv, hydra-core, transformers and accelerate, and the everyday programs what they
import. One that cannot run is named and skipped.
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.edits import EDITS, EVERYDAY, PROJECTS, apply, edits_of, project
from support.lab import PYTHON, Lab, differences


def cpu_time_of_children():
    return os.times().children_user + os.times().children_system


def try_edits(glowplug, style, names, clock):
    """For each: whether it was the same as bare, and whether it stayed fast."""

    def timed(setup, *prefix):
        arguments, options = apply(lab, setup)
        lab.wait()
        began = clock()
        result = lab.bare(*prefix, PYTHON, *arguments, **options)
        return result, clock() - began

    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        lab, base = Lab(glowplug, Path(folder)), project(style, "torch")
        if timed(base)[0].status != 0:
            print(f"{style}: cannot run here")
            return []
        for name in names:
            timed(base, glowplug)
            unchanged_s = timed(base, glowplug)[1]
            edited = EDITS[name](base)
            ours, ours_s = timed(edited, glowplug)
            reasons = [reason["evidence"] for reason in lab.why()["reasons"]]
            bare, bare_s = timed(edited)
            # Where a rerun saves next to nothing, keeping up with it does not count.
            is_same, is_fast = ours == bare, bare_s - ours_s >= 0.8 * (bare_s - unchanged_s) > 0.4 * bare_s
            note = differences(bare, ours) if not is_same else "" if is_fast else "slow: " + "; ".join(reasons)
            print(f"{style:12} {name:34} {bare_s:6.2f} s {unchanged_s:6.2f} s {ours_s:6.2f} s  {note}", flush=True)
            outcomes.append((is_same, is_fast))
        lab.stop()
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("projects", nargs="*", default=[*PROJECTS, *EVERYDAY])
    parser.add_argument("--glowplug", default="glowplug")
    parser.add_argument("--only", default="", help="the changes whose names hold this")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="the projects take turns, each at every Nth")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, for a busy machine")
    options = parser.parse_args()
    glowplug = str(Path(shutil.which(options.glowplug)).resolve())
    clock = cpu_time_of_children if options.cpu_time else time.perf_counter
    print(f"{'':47} {'bare':>8} {'rerun':>8} {'changed':>8}")
    outcomes = []
    for turn, style in enumerate(options.projects):
        names = [name for name in edits_of(style) if options.only in name][turn % options.every :: options.every]
        outcomes += try_edits(glowplug, style, names, clock)
    same, fast = (sum(column) for column in zip(*outcomes))
    print(f"Of {len(outcomes)} changes, {same} are the same as bare, and {fast} stay fast.")
    return int(same < len(outcomes))


if __name__ == "__main__":
    sys.exit(main())
