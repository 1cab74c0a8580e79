"""A package's fork handlers run at the program's forks after its import, although saving a snapshot is a fork too."""

import pytest

from support.lab import PYTHON
from support.machine import environment
from support.native import install_extension

COUNTER = """
    import os
    calls = []
    for moment in "before", "after_in_parent", "after_in_child":
        os.register_at_fork(**{moment: lambda moment=moment: calls.append(moment)})
"""
FORK = "os.wait() if os.fork() else os._exit(0)"
RESEEDED = """
    #include <Python.h>
    #include <sys/random.h>
    static long seed;
    static PyObject* reseed(PyObject* self, PyObject* none) { getrandom(&seed, sizeof seed, 0); Py_RETURN_NONE; }
    static PyObject* draw(PyObject* self, PyObject* none) { return PyLong_FromLong(seed); }
    static PyMethodDef functions[] = {{"reseed", reseed, METH_NOARGS}, {"draw", draw, METH_NOARGS}, {0}};
"""


def test_none_runs_without_a_fork_or_before_the_import(lab):
    lab.install("library.py", COUNTER)
    source = f"import os\n{FORK}\nimport library\nprint(library.calls)\n{FORK}\nprint(library.calls)"
    assert lab.check(source).stdout == "[]\n['before', 'after_in_parent']\n"
    assert lab.left_out() == ""


@pytest.mark.parametrize("is_native", [False, True])
def test_one_may_import(lab, is_native):
    handler = "def tidy():\n    from library import part\nos.register_at_fork(before=tidy, after_in_child=tidy)"
    lab.install("library/part.py", "import json")
    lab.install("library/__init__.py", f"import os\nfrom . import part{', native' * is_native}\n{handler}")
    install_extension(lab, "library/native")
    lab.check(f"import os, sys\nprint('json' in sys.modules)\nimport library\n{FORK}")
    assert lab.left_out() == ""


def test_one_may_use_a_lazy_import(lab):
    lab.install("library/part.py", "def tidy(): pass")
    source = "import os\nlazy from .part import tidy\nos.register_at_fork(before=lambda: tidy())"
    lab.install("library/__init__.py", source)
    lab.write("main.py", "import library, sys\nprint('library.part' in sys.modules)")
    assert lab.cold_then_hot(environment("python3.15") / "bin/python", "main.py").stdout == "False\n"


def test_a_native_generator_is_reseeded_by_its_handler(lab):
    source = "import os\nfrom .native import *\nreseed()\nos.register_at_fork(after_in_child=lambda: reseed())"
    lab.install("library/__init__.py", source)
    install_extension(lab, "library/native", "PyModule_AddFunctions(module, functions)", before=RESEEDED)
    lab.write("main.py", "import library\nprint(library.draw())")
    results = [(lab.run(PYTHON, "main.py"), lab.wait())[0] for _ in range(3)]
    assert [result.level for result in results] == ["plain", "fork", "fork"]
    assert len({result.stdout for result in results}) == 3
