import pytest

from support.lab import Lab


@pytest.fixture
def lab(glowplug, tmp_path):
    lab = Lab(glowplug, tmp_path)
    yield lab
    lab.stop()
