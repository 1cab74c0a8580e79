"""Makes up programs of effects, imports and failing guards. Each effect must be done exactly once, as it is bare."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.effects import check_program
from support.lab import Lab


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glowplug", default="glowplug")
    parser.add_argument("--programs", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    glowplug = str(Path(shutil.which(options.glowplug) or options.glowplug).resolve())
    failures, levels = 0, Counter[str]()
    for seed in range(options.first_seed, options.first_seed + options.programs):
        with tempfile.TemporaryDirectory() as folder:
            lab = Lab(glowplug, Path(folder))
            try:
                levels.update(check_program(lab, seed))
            except AssertionError as error:
                failures += 1
                print(f"Seed {seed}: {error}\n", flush=True)
            finally:
                lab.stop()
    print(f"Of {options.programs} programs, {options.programs - failures} did what they do bare.", end=" ")
    print(f"{levels['fork']} of their {sum(levels.values())} runs ended in a snapshot.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
