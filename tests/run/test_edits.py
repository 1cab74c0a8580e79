"""An ordinary change never makes a run differ from bare, and most leave it fast. bench/edits.py has the whole table."""

import random

import pytest

from support.edits import EDITS, apply, project
from support.lab import PYTHON

SAMPLE = random.Random(1).sample(sorted(EDITS), len(EDITS))


@pytest.mark.parametrize("part", range(2))
def test_changes_to_a_script(lab, part):
    base = project("script", "numpy")
    lab.cold_then_hot(PYTHON, *apply(lab, base)[0])
    for name in SAMPLE[part::2]:
        arguments, options = apply(lab, EDITS[name](base))
        result = lab.same(PYTHON, *arguments, level=None, **options)
        assert result.status == 0, name
        assert result.level == "fork" or name.startswith("a thread count"), (name, result.reason)
        lab.wait()
        lab.run(PYTHON, *apply(lab, base)[0])
