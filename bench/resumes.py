"""Resume saved Pythons many times, each growing its heap and starting a thread, and count the failures.

Usage: python bench/resumes.py [--count N] [PYTHON...]

What goes wrong in one address layout of thousands shows only here. Give a Python that is position-independent, such as
conda's, and one that is not, such as Debian's. The count is shared among them, and each saves afresh now and then.
"""

from __future__ import annotations

import argparse
import collections
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from support.snapshot_engine import Engine, build_harness  # noqa: E402

RESUMES_PER_SAVE = 250
IMPORTS = "import threading, time; kept = [bytes([n % 256]) * 1000 for n in range(2000)]"
WORK = """
grow = lambda: kept.extend([b"x" * n for n in range(600, 1600)])
thread = threading.Thread(target=grow)
thread.start(); grow(); thread.join()
assert len(kept) == 4000 and kept[1999][999] == 1999 % 256 and time.time() > 1e9
print("after a collision" if harness.getenv(b"COLLIDED") else "at once")
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("pythons", nargs="*", default=[sys.executable])
    options = parser.parse_args()
    toolchain = subprocess.check_output([sys.executable, REPOSITORY / "tools/provision.py", "toolchain"], text=True)
    outcomes: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        engine = Engine(build_harness(Path(toolchain.strip()), Path(folder)), Path(folder))
        for number in range(options.count):
            python = options.pythons[number // RESUMES_PER_SAVE % len(options.pythons)]
            if number % RESUMES_PER_SAVE == 0:
                engine.save_python(python, IMPORTS)
            done = engine.resume(python, "-c", WORK)
            if done.returncode == 0 and not done.stderr:
                outcomes[f"resumed {done.stdout.strip()}"] += 1
            else:
                outcomes["failed"] += 1
                print(f"{python}: status {done.returncode}: {done.stderr}", file=sys.stderr)
    print(f"{outcomes['failed']} of {options.count} failed: {dict(+outcomes)}")
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
