"""A spare, on a stand-in driver, in the oldest and the newest Python that glowplug supports."""

import pytest

from support.machine import environment
from support.shared_gpus import add_gpus, contexts


@pytest.mark.parametrize("version", ["3.8", "3.14"])
def test_a_spare_serves_the_run(lab, driver, version):
    add_gpus(lab, driver)
    command = [environment(f"python{version}") / "bin/python", "main.py"]
    lab.write("main.py", "import json, sys, cuda\ncuda.use_gpu()\nprint(json.dumps(sys.version_info[:2]))")
    lab.bare(*command)  # the first run of a Python may compile its own library
    assert lab.cold_then_hot(*command, level="context").stdout.endswith(f"[{version.replace('.', ', ')}]\n")
    assert "CUDA_VISIBLE_DEVICES" in lab.same(*command, level="fork", env={"CUDA_VISIBLE_DEVICES": "1"}).reason
    lab.wait()
    assert contexts(lab) == [1]
