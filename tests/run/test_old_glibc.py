"""What goes otherwise with glibc 2.17. tools/test_elsewhere runs all the other tests there too."""

import os
import subprocess

import pytest

from support.machine import REPOSITORY


@pytest.fixture(scope="module")
def python():
    if "PYTHON_UNDER_TEST" in os.environ:
        pytest.skip("another Python is under test")
    command = [REPOSITORY / "tools/test_elsewhere", "glibc2.17", "printenv", "PYTHON_UNDER_TEST"]
    return subprocess.check_output(command, text=True).strip()


def test_a_thread_keeps_its_id_while_output_is_held(lab, python):
    lab.install("library.py", "import os\nSEEN = os.getenv('LIBRARY_MODE')")
    source = """
        import signal, time
        signal.signal(signal.SIGUSR1, lambda *_: print("signalled"))
        print("early", flush=True)
        time.sleep(0.05)
        import library
        signal.raise_signal(signal.SIGUSR1)
    """
    lab.cold_then_hot(python, lab.write("main.py", source))
    assert lab.same(python, "main.py", "--new", level="fork").stdout == "early\nsignalled\n"


def test_torch_is_preloaded_although_its_openmp_uses_shared_memory(lab, python):
    lab.cold_then_hot(python, lab.write("main.py", "import torch\nprint(torch.ones(3).sum())"))
    assert lab.left_out() == ""
