import os
import subprocess
import sys

from support.machine import REPOSITORY


def test_it_shows_the_same_loss_bare_and_prepared(glowplug):
    variables = {**os.environ, "GLOWPLUG": glowplug, "PYTHON": sys.executable}
    done = subprocess.run([REPOSITORY / "tools/demo"], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    losses = [line for line in done.stdout.splitlines() if line.startswith("loss on ")]
    assert (len(losses), len(set(losses))) == (3, 1)
    assert "Its imports" in done.stdout
