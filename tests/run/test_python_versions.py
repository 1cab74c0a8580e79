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


@pytest.mark.parametrize(("source", "level"), [("import multiprocessing", "fork"), ("import asker", "plain")])
def test_only_a_module_that_asks_for_the_folder_ties_the_template_to_it(lab, source, level):
    lab.install("asker.py", "import os\nfolder = os.getcwd()")
    command = [environment("python3.14") / "bin/python", lab.write("main.py", source)]
    lab.bare(*command)
    lab.cold_then_hot(*command)
    lab.same(*command, level=level, cwd=lab.folder)
