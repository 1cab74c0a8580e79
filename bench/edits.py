"""Applies ordinary changes to prepared projects. None may differ from bare, and it counts those that stay fast.

A change stays fast if the next run saves at least four fifths of the seconds that an unchanged rerun saves.
It needs torch, python-dotenv, hydra-core, transformers and accelerate; a project that cannot run is named and skipped.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.edits import EDITS, PROJECTS, apply, project
from support.lab import PYTHON, Lab, differences


def timed(lab, setup, *glowplug):
    arguments, options = apply(lab, setup)
    lab.wait()
    began = time.perf_counter()
    result = lab.bare(*glowplug, PYTHON, *arguments, **options)
    return result, time.perf_counter() - began


def try_edits(glowplug, style, names):
    """For each: whether it was the same as bare, and whether it stayed fast."""
    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        lab, base = Lab(glowplug, Path(folder)), project(style, "torch")
        if timed(lab, base)[0].status != 0:
            print(f"{style}: cannot run here")
            return []
        timed(lab, base, glowplug)
        for name in names:
            unchanged_s = timed(lab, base, glowplug)[1]
            edited = EDITS[name](base)
            ours, ours_s = timed(lab, edited, glowplug)
            reasons = [reason["evidence"] for reason in lab.why()["reasons"]]
            bare, bare_s = timed(lab, edited)
            is_same, is_fast = ours == bare, bare_s - ours_s >= 0.8 * (bare_s - unchanged_s) > 0.4 * bare_s
            note = differences(bare, ours) if not is_same else "" if is_fast else "slow: " + "; ".join(reasons)
            print(f"{style:8} {name:34} {bare_s:6.2f} s {unchanged_s:6.2f} s {ours_s:6.2f} s  {note}", flush=True)
            outcomes.append((is_same, is_fast))
            timed(lab, base, glowplug)
        lab.stop()
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("projects", nargs="*", default=list(PROJECTS))
    parser.add_argument("--glowplug", default="glowplug")
    parser.add_argument("--jobs", type=int, default=1, help="copies of each project that share its changes")
    parser.add_argument("--only", default="", help="the changes whose names hold this")
    options = parser.parse_args()
    glowplug, names = (
        str(Path(shutil.which(options.glowplug)).resolve()),
        [name for name in EDITS if options.only in name],
    )
    shares = [(style, names[part :: options.jobs]) for style in options.projects for part in range(options.jobs)]
    print(f"{'':43} {'bare':>8} {'rerun':>8} {'changed':>8}")
    with ThreadPoolExecutor(len(shares) if options.jobs > 1 else 1) as pool:
        outcomes = [each for found in pool.map(lambda share: try_edits(glowplug, *share), shares) for each in found]
    same, fast = (sum(column) for column in zip(*outcomes))
    print(f"Of {len(outcomes)} changes, {same} are the same as bare, and {fast} stay fast.")
    return int(same < len(outcomes))


if __name__ == "__main__":
    sys.exit(main())
