"""Each effect is done exactly once, and no program is stopped. bench/effects.py tries many more programs."""

import pytest

from support.effects import EFFECTS, check_program


@pytest.mark.parametrize("seed", range(len(EFFECTS)))
def test_every_effect_is_done_exactly_once(lab, seed):
    check_program(lab, seed)
