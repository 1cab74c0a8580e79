"""What an import keeps of the process, the clock or entropy is the run's own, and so are the settings that it reads."""

import pytest

from support.lab import PYTHON, first_process
from support.machine import environment
from support.native import install_extension

# Each leaves something in VALUE that no two bare runs share, and the program shows it by the expression.
FRESH = {
    "process id": ("import os\nVALUE = os.getpid()", "library.VALUE"),
    "name with the process id": ("import os\nfor _ in range(1):\n    VALUE = f'job-{os.getpid()}'", "library.VALUE"),
    "process id in a tuple": (
        "import os\nclass State:\n    def __init__(self): self.identity = os.getpid(), (1, 2)\nstate = State()",
        "library.state.identity",
    ),
    "UUID": ("import uuid\nVALUE = uuid.uuid4().hex", "library.VALUE"),
    "start time": ("import time\nVALUE = time.time()", "library.VALUE"),
    "derived from the time": ("import time\n_now = time.time_ns()\nVALUE = _now + 1", "library.VALUE"),
    "date": ("import datetime\nclass Run: began = datetime.datetime.now()", "library.Run.began"),
    "key in an object": (
        "import os\nclass Box:\n    def __init__(self): self.key = os.urandom(16)\nbox = Box()",
        "library.box.key",
    ),
    "generator": ("import random\nVALUE = random.Random()", "library.VALUE.random()"),
    "generator of a class": (
        "import numpy\nclass Transform: R = numpy.random.RandomState()",
        "library.Transform.R.rand()",
    ),
    "key of multiprocessing": ("import multiprocessing as m", "bytes(library.m.current_process().authkey)"),
}


@pytest.mark.parametrize("name", FRESH)
def test_each_run_has_its_own(lab, name):
    source, expression = FRESH[name]
    lab.install("library.py", source)
    lab.write("main.py", f"import library\nprint({expression})")
    results = [(lab.run(PYTHON, "main.py"), lab.wait())[0] for _ in range(3)]
    assert [(result.level, result.stderr) for result in results] == [("plain", ""), ("fork", ""), ("fork", "")]
    assert len({result.stdout for result in results}) == 3
    assert lab.left_out() == ""


def test_so_has_an_extension_that_keeps_the_process_id(lab):
    process_id = 'PyObject_CallMethod(PyImport_ImportModule("os"), "getpid", NULL)'
    install_extension(lab, "library", f'PyModule_AddObject(module, "IMPORTER", {process_id})')
    assert lab.check("import library, os\nprint(library.IMPORTER == os.getpid())").stdout == "True\n"
    assert lab.left_out() == ""


def test_a_constant_is_not_taken_for_a_containers_small_process_id(lab):
    source = """
        import os, types
        SIZES = list(range(1000))
        state = types.SimpleNamespace(owner=os.getpid())
    """
    lab.install("library.py", source)
    lab.write("main.py", "import library, os\nprint(sum(library.SIZES), library.state.owner == os.getpid())")
    lab.bare(lab.glowplug, "warm", "--", PYTHON, "main.py", prefix=first_process())
    assert lab.again().stdout == "499500 True\n"
    assert lab.left_out() == ""


def test_nor_for_the_uptime(lab):
    now = float(lab.bare(PYTHON, "-c", "import time; print(time.monotonic())").stdout)
    table = f"[{now} + step / 99 for step in range(9900)]"
    lab.install("library.py", f"import time\nBEGAN = time.time()\nTABLE = {table}")
    assert lab.check(f"import library\nprint(library.TABLE == {table})").stdout == "True\n"


@pytest.mark.parametrize("shared", ["multiprocessing.Lock()", "multiprocessing.RawValue('i')", "mmap.mmap(-1, 10)"])
def test_a_module_that_keeps_shared_memory_costs_only_itself(lab, shared):
    lab.install("library.py", f"import mmap, multiprocessing, other\nSHARED = {shared}")
    lab.install("other.py", "")
    lab.check("import library")
    assert "library: it" in lab.left_out()
    assert "other" in lab.prepared()[0]["imports"]


def test_generators_are_fresh_where_pythons_start_has_imported_random(lab):
    lab.install("sitecustomize.py", "import random, threading")
    lab.install("library.py", "import random\nVALUE = random.Random()")
    lab.write("main.py", "import library, random\nprint(library.VALUE.random(), random.random())")
    results = [(lab.run(PYTHON, "main.py"), lab.wait())[0] for _ in range(3)]
    assert results[2].level == "fork"
    assert len({number for result in results for number in result.stdout.split()}) == 6


def test_a_setting_that_is_made_before_an_import(lab):
    lab.install("library.py", "import numpy\nVALUE = numpy.geterr()['divide']")
    lab.write("mode", "raise")
    source = "import numpy\nnumpy.seterr(divide=open('mode').read())\nimport library\nprint(library.VALUE)"
    assert lab.check(source).stdout == "raise\n"
    lab.write("mode", "ignore")
    assert lab.again(level=None).stdout == "ignore\n"


def test_a_native_setting_comes_only_with_its_import(lab):
    lab.install("strict.py", "import numpy\nnumpy.seterr(all='raise')")
    lab.check("import sys, numpy\nif sys.argv[1:]: import strict\nprint(numpy.geterr())", "on")
    assert "raise" not in lab.again(level=None).stdout


def test_a_patch_whose_call_imports_its_victim(lab):
    lab.install("victim.py", "def answer(): return 'original'")
    lab.install("library.py", "from victim import answer")
    source = "from unittest import mock\nmock.patch('victim.answer', lambda: 'patched').start()\nimport library\nprint(library.answer())"
    assert lab.check(source).stdout == "patched\n"


def test_a_library_that_walks_the_environment_itself(lab):
    """As the toolchain's libgomp does."""
    lab.install("solver.py", f"import ctypes\nomp = ctypes.CDLL('{environment('toolchain')}/lib/libgomp.so.1')")
    lab.check("import solver\nprint(solver.omp.omp_get_max_threads())", env={"OMP_NUM_THREADS": "3"})
    assert lab.left_out() == ""
    assert lab.again(level="plain", env={"OMP_NUM_THREADS": "7"}).stdout == "7\n"


def test_a_folders_listing(lab):
    lab.install("library/__init__.py", "import os\nPLUGINS = sorted(os.listdir(__path__[0] + '/plugins'))")
    lab.install("library/plugins/one.txt", "")
    lab.check("import library\nprint(library.PLUGINS)")
    lab.install("library/plugins/two.txt", "")
    assert "two" in lab.again(level="plain").stdout


@pytest.mark.parametrize("body", ["yield", "try: yield\n    finally: print('closed')"])
def test_a_generator_that_an_import_has_left_waiting(lab, body):
    lab.install("library.py", f"def work():\n    {body}\nkept = work()\nnext(kept)")
    assert lab.check("import library").stdout == ("closed\n" if "finally" in body else "")


@pytest.mark.parametrize("steps", [0, 1, 2], ids=["never awaited", "waiting", "finished"])
def test_a_coroutine_that_an_import_has_kept(lab, steps):
    source = f"""
        import types
        pause = types.coroutine(lambda: (yield))
        async def work():
            try: await pause()
            finally: print("closed")
        kept = work()
        for _ in range({steps}):
            try: kept.send(None)
            except StopIteration: pass
    """
    lab.install("library.py", source)
    result = lab.check("import library")
    assert (result.stdout, "never awaited" in result.stderr) == ("closed\n" if steps else "", not steps)


@pytest.mark.parametrize("more", ["", "PATH = KEPT.name + '/file'"])
def test_a_temporary_folder_that_an_import_keeps(lab, more):
    lab.env["TMPDIR"] = str(lab.folder / "temporary")
    (lab.folder / "temporary").mkdir()
    lab.install("library.py", f"import tempfile\nKEPT = tempfile.TemporaryDirectory('-media')\n{more}")
    lab.install("reader.py", "import os; VALUE = os.environ.get('SETTING')")
    lab.write("choice", "first")
    source = """
        import library, os
        os.environ["SETTING"] = open("choice").read()
        import reader
        print(os.listdir(library.KEPT.name), library.KEPT.name in getattr(library, "PATH", library.KEPT.name))
    """
    assert lab.check(source).stdout == "[] True\n"
    assert ("temporary" in lab.left_out()) == bool(more)
    lab.write("choice", "second")
    lab.again(level=None)
    lab.wait()
    assert list((lab.folder / "temporary").glob("*-media")) == []
