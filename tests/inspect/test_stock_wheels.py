"""What `pip install` gives today, on every GPU that its makers support. Each case downloads some gigabytes."""

import json
import shutil
import subprocess
import sys
import venv

import pytest

from support.cuda_builds import call, inspect_json

pytestmark = pytest.mark.slow
FROM_TURING = "75,80,86,89,90,100,103,120,121"
# The name that imports it, its GPUs, and the oldest driver for them all.
STOCK = {
    "torch==2.16.0": ("torch", FROM_TURING, "580"),
    "jax[cuda13]==0.12.1": ("jax", FROM_TURING, "580"),
    "cupy-cuda13x[ctk]==14.2.0": ("cupy", FROM_TURING, "580"),
    "tensorflow[and-cuda]==2.22.1": ("tensorflow", "75,80,86,89,90", "525"),
}


@pytest.mark.parametrize("requirement", STOCK)
def test_a_stock_install_is_native(glowplug, tmp_path, request, requirement):
    name, gpus, oldest_driver = STOCK[requirement]
    request.addfinalizer(lambda: shutil.rmtree(tmp_path))
    venv.create(tmp_path, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "bin/python"]
    call(*pip, "install", "--no-compile", "--no-cache-dir", requirement)
    variables = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}

    def causes(*options):
        done = subprocess.run([glowplug, "doctor", "--json", *options], env=variables, capture_output=True)
        found = {each["id"] for each in json.loads(done.stdout)["findings"] if each["severity"] != "note"}
        return found & {"ptx-jit", "no-kernel-image", "driver-too-old"}

    for driver in ([], ["--driver", oldest_driver]):
        inspect_json(glowplug, name, "--gpu", gpus, *driver, "--require", "native", env=variables)
        assert causes("--gpu", gpus, *driver) == set()
    assert inspect_json(glowplug, name, "--gpu", "K80", env=variables)["verdicts"] == {"sm_37": "fails"}
    assert causes("--gpu", "K80") == {"no-kernel-image"}
    if name == "tensorflow":
        assert inspect_json(glowplug, name, "--gpu", "B200", env=variables)["verdicts"] == {"sm_100": "jit"}
        assert causes("--gpu", "B200") == {"ptx-jit"}
