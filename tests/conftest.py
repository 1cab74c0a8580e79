import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.machine import REPOSITORY, has_gpu


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_sessionstart(session):
    folder = Path(session.config.option.basetemp or f"{tempfile.gettempdir()}/pytest").absolute().parent
    disk = shutil.disk_usage(folder)
    if disk.free < disk.total / 10:
        raise pytest.UsageError(
            f"less than a tenth of the disk of {folder} is free, so glowplug would store no snapshot there. "
            "Set TMPDIR to a folder on another."
        )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("takes minutes; add --slow")


@pytest.fixture(scope="session")
def glowplug():
    """The path of the program under test."""
    path = Path(os.environ.get("GLOWPLUG_UNDER_TEST", REPOSITORY / "build/release/glowplug")).resolve()
    assert path.exists(), f"{path} is not built; run tools/build"
    return str(path)
