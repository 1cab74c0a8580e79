import os
import shutil
import sys

import pytest

from support.lab import Lab


@pytest.fixture
def lab(glowplug, tmp_path):
    """With glowplug and Python on its PATH, and a home of its own."""
    folder = tmp_path / "it's a \\bin"
    folder.mkdir()
    lab = Lab(shutil.copy(glowplug, folder / "glowplug"), tmp_path)
    lab.env.update(HOME=str(tmp_path), PATH=f"{folder}:{os.path.dirname(sys.executable)}:/usr/bin:/bin")
    yield lab
    lab.glowplug = glowplug
    lab.stop()
