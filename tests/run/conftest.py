import pytest

from support.lab import Lab
from support.shared_gpus import build_driver


@pytest.fixture
def lab(glowplug, tmp_path):
    lab = Lab(glowplug, tmp_path)
    yield lab
    lab.stop()


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))
