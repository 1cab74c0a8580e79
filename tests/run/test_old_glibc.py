"""What goes otherwise with glibc 2.17. tools/test_elsewhere runs all the other tests there too."""

import os
import subprocess

import pytest

from support.machine import REPOSITORY, environment
from support.native import compile_library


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


def test_shared_memory_works_where_python_does_not_load_librt(lab, python):
    source = """
        from multiprocessing.shared_memory import SharedMemory
        memory = SharedMemory(create=True, size=8)
        print(memory.size)
        memory.close()
        memory.unlink()
    """
    lab.cold_then_hot(python, lab.write("main.py", source))
    assert lab.same(python, "main.py", level="fork").stdout == "8\n"


def test_a_traced_program_may_load_libpthread_late(lab):
    root = environment("glibc2.17")
    gcc, libraries = root / "bin/x86_64-conda-linux-gnu-gcc", root / "x86_64-conda-linux-gnu/sysroot/lib64"
    waits = "#include <semaphore.h>\nint wait_once() { sem_t one; sem_init(&one, 0, 1); return sem_wait(&one) + 7; }"
    plugin = compile_library(lab.work / "plugin.so", waits, "-pthread", compiler=(gcc, "-xc"))
    host = f'#include <dlfcn.h>\nint main() {{ return ((int (*)())dlsym(dlopen("{plugin}", 1), "wait_once"))(); }}'
    linking = f"-Wl,--dynamic-linker={libraries}/ld-2.17.so,--disable-new-dtags,-rpath={libraries}"
    subprocess.run([gcc, "-xc", "-", "-o", lab.work / "host", "-ldl", linking], input=host, text=True, check=True)
    traced = subprocess.run([lab.glowplug, "trace", "--", "./host"], **lab.options())
    assert traced.returncode == 7


SPAWNS_A_TEXT = """
import os, sys
for spawn in os.posix_spawn, os.posix_spawnp:
    try:
        child = spawn("./text", ["text"], os.environ)
        print(os.waitpid(child, 0)[1])
    except OSError as error:
        print(error.strerror)
"""


def test_posix_spawn_does_not_hand_a_text_to_the_shell(lab, python):
    """Its first version did, and that is the one which an old loader finds by name alone."""
    lab.write("text", "echo ran").chmod(0o755)
    prepared = lab.cold_then_hot(python, lab.write("main.py", SPAWNS_A_TEXT))
    assert "ran" not in prepared.stdout
    command = [lab.glowplug, "trace", "--", python, "main.py"]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True, **lab.options()).stdout == prepared.stdout
