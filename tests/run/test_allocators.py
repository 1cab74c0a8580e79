"""The agent must never run inside an allocator, so what an allocator asks of the kernel is no effect."""

import pytest

from support.lab import PYTHON
from support.machine import environment
from support.native import install_extension

HEADERS = "#include <sys/mman.h>\n#include <sys/syscall.h>\n#include <unistd.h>\n"
NEW = "mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)"
CALLS = {
    "madvise": f"madvise({NEW}, 4096, MADV_NORMAL)",
    "mremap": f"mremap({NEW}, 4096, 8192, MREMAP_MAYMOVE)",
    "syscall": "syscall(SYS_mmap, 0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)",
}


def check_it_can_start_again_after(lab, python, work):
    """Only a run that has had no effect survives a variable that nothing hints at."""
    install_extension(lab, "reader", 'getenv("MODE")', python=python)
    hidden = "exec(bytes.fromhex(os.environ['HIDDEN']))"
    lab.write("main.py", f"import os\n{work}\n{hidden}\nimport reader\nprint(os.getenv('MODE'))")
    lab.env["HIDDEN"] = b"pass".hex()
    lab.cold_then_hot(python, "main.py")
    lab.env["HIDDEN"] = b"os.environ['MODE'] = 'new'".hex()
    assert lab.same(python, "main.py", level="plain").stdout == "new\n"


@pytest.mark.parametrize("call", CALLS)
def test_managing_memory_is_no_effect(lab, call):
    function = f"static PyObject* work(PyObject* self, PyObject* none) {{ {CALLS[call]}; Py_RETURN_NONE; }}"
    method = 'static PyMethodDef methods[] = {{"work", work, METH_NOARGS}, {0}};'
    before = f"#include <Python.h>\n{HEADERS}{function}\n{method}\n"
    install_extension(lab, "allocator", "PyModule_AddFunctions(module, methods)", before=before)
    check_it_can_start_again_after(lab, PYTHON, "import allocator\nallocator.work()")


def test_nor_is_giving_back_pages_of_the_snapshot(lab):
    lab.install("pool.py", "import mmap\nMEMORY = mmap.mmap(-1, 8192, mmap.MAP_PRIVATE)\nMEMORY[0] = 1")
    check_it_can_start_again_after(lab, PYTHON, "import mmap, pool\npool.MEMORY.madvise(mmap.MADV_DONTNEED)")


def test_nor_are_the_new_arenas_of_a_python_that_asks_for_huge_pages(lab):
    python = str(environment("python3.15") / "bin/python")
    check_it_can_start_again_after(lab, python, "words = [str(each) for each in range(100_000)]")
