"""A snapshot may hold modules that a run never imports, or imports in another way than the observed one did."""

import textwrap

import pytest

from support.lab import PYTHON
from support.machine import environment
from support.native import compile_library, install_extension

EFFECT = "open('out/log', 'w').close()\n"
LATE = "import os\nos.system('true')\n"
LAST_WORDS = """
#include <stdio.h>
#include <stdlib.h>
static void handler() { puts("handler"); }
__attribute__((constructor)) static void start() { atexit(handler); }
__attribute__((destructor)) static void end() { puts("destructor"); }
"""


@pytest.mark.parametrize("ending", ["", "import sys\nsys.log = open('out/log', 'w')"], ids=["short", "whole"])
@pytest.mark.parametrize("place", ["extension", "library"])
def test_a_library_that_was_not_asked_for_does_nothing_at_the_exit(lab, place, ending):
    if place == "extension":
        install_extension(lab, "speaker", before=LAST_WORDS)
    else:
        library = compile_library(lab.site / "libwords.so", LAST_WORDS, "-Wl,-soname,libwords.so")
        install_extension(lab, "speaker", flags=("-xnone", "-Wl,--no-as-needed", library, "-Wl,-rpath,$ORIGIN"))
    source = f"import sys\nif sys.argv[1:]:\n    import speaker\n{ending}"
    assert lab.check(source, "on").stdout == "handler\ndestructor\n"
    assert lab.again().stdout == ""
    assert lab.again("on").stdout == "handler\ndestructor\n"


def test_nor_does_it_at_the_end_of_pythons_shutdown(lab):
    for name in "first", "speaker", "last":
        words = f'#include <stdio.h>\nstatic void end() {{ puts("{name}"); }}'
        install_extension(lab, name, "Py_AtExit(end)", before=words)
    assert "speaker" in lab.check("import first, sys\nif sys.argv[1:]:\n    import speaker\nimport last", "on").stdout
    assert lab.again().stdout == "last\nfirst\n"


@pytest.mark.parametrize("version", ["python3.8", "test", "python3.15"])
def test_an_extension_brings_what_it_imports_and_does_not_keep(lab, version):
    python = PYTHON if version == "test" else str(environment(version) / "bin/python")
    lab.install("helper.py", "import os\nos.environ['HELPED'] = '1'")
    install_extension(lab, "library", 'Py_DECREF(PyImport_ImportModuleLevel("helper", 0, 0, 0, 0))', python=python)
    lab.write(
        "main.py",
        EFFECT + "import os, sys\nif sys.argv[1:]:\n    import helper\nimport library\nprint(os.getenv('HELPED'))",
    )
    lab.cold_then_hot(python, "main.py", "on")
    assert lab.same(python, "main.py", level="fork").stdout == "1\n"


def test_an_extension_brings_the_submodule_that_it_takes_from_a_package(lab):
    lab.install("package/__init__.py", "")
    lab.install("package/part.py", "import os\nos.environ['HELPED'] = '1'")
    package = 'PyImport_ImportModuleLevel("package", 0, 0, Py_BuildValue("(s)", "part"), 0)'
    install_extension(lab, "library", f'PyModule_AddObject(module, "part", PyObject_GetAttrString({package}, "part"))')
    source = "import os, sys\nif sys.argv[1:]:\n    import package.part\nimport library\nprint(os.getenv('HELPED'))"
    lab.check(EFFECT + source, "on")
    assert lab.again().stdout == "1\n"


def test_one_that_the_program_opens_itself_does(lab):
    library = compile_library(lab.site / "libwords.so", LAST_WORDS, "-Wl,-soname,libwords.so")
    lab.install("speaker.py", f"import ctypes\nctypes.CDLL({library!r})")
    source = f"import ctypes, sys\nimport_it = sys.argv[1:]\n__import__('speaker') if import_it else ctypes.CDLL({library!r})"
    lab.check(source, "on")
    assert lab.again().stdout == "handler\ndestructor\n"


@pytest.fixture
def plugged_in(lab):
    """A late package imports one that registers itself with a third."""
    lab.install("base.py", "_registry = []")
    lab.install("plugin.py", "import base\nbase._registry.append(1)")
    lab.install("tool.py", LATE + "import plugin")
    assert lab.check("import base, tool\nprint(base._registry)").stdout == "[1]\n"
    return lab


def test_what_a_late_package_brought_goes_with_its_import(plugged_in):
    plugged_in.write("main.py", "import base\nprint(base._registry)")
    assert plugged_in.again(level=None).stdout == "[]\n"


def test_nor_does_another_script_borrow_it(plugged_in):
    plugged_in.write("other.py", "import base\nprint(base._registry)")
    assert plugged_in.same(PYTHON, "other.py", level="plain").stdout == "[]\n"


def test_an_import_of_a_late_package_is_not_kept_without_its_setting(lab):
    install_extension(lab, "engine", 'getenv("ENGINE_MODE")')
    lab.install("tool.py", LATE + "os.environ['ENGINE_MODE'] = '1'\nimport engine")
    lab.install("other.py", "")
    lab.check(EFFECT + "import sys\n__import__(sys.argv[1])", "tool")
    lab.again("other")
    lab.again("tool")


def test_cythons_shared_modules_may_come_from_a_late_extension(lab):
    install_extension(lab, "late", 'PyImport_AddModule("cython_runtime"); system("true")')
    install_extension(lab, "ready", 'PyImport_AddModule("cython_runtime")')
    lab.check(EFFECT + "import late, ready")
    assert "ready" in lab.prepared()[0]["imports"]


@pytest.mark.parametrize("shim", ["typing_extensions", "torch"])
def test_a_new_import_that_only_teaches_the_standard_library_stops_no_run(lab, shim):
    install_extension(lab, "library/_C")
    source = """
        import inspect, typing
        from . import _C
        class Box(typing.Generic[typing.TypeVar("T")]): pass
        FILE = inspect.getfile(Box)
    """
    lab.install("library/__init__.py", source)
    lab.check("import inspect, typing\n" + EFFECT + "import library")
    lab.write("main.py", "import inspect, typing\n" + EFFECT + f"import {shim}, library")
    lab.again()


def test_extensions_of_one_name_are_no_copies_of_each_other(lab):
    for package in "first", "second":
        install_extension(lab, f"{package}/_C")
        lab.install(f"{package}/__init__.py", "from . import _C")
    lab.check("import first")
    lab.write("other.py", "import first, second")
    lab.cold_then_hot(PYTHON, "other.py")
    assert lab.left_out() == ""


def test_a_lazy_global_that_a_hidden_module_asked_for_still_brings_its_module(lab):
    """Without the exit handler of concurrent.futures.thread, an idle worker would keep the program from ending."""
    use = "import concurrent.futures\nPool = concurrent.futures.ThreadPoolExecutor\n"
    lab.install("late.py", "import os\nos.write(1, b'late')\n" + use)
    lab.install("hidden.py", use)
    source = """
        import signal, sys, late
        signal.alarm(10)
        print("concurrent.futures.thread" in sys.modules)
        pool = late.Pool()
        print(pool.submit(int).result())
        if sys.argv[1:]:
            import hidden
    """
    lab.check(source, "--all")
    lab.again()


LAZY = """
def __getattr__(name):
    if name not in {"function", "CONSTANT"}:
        raise AttributeError(name)
    import importlib
    globals()[name] = getattr(importlib.import_module("behind"), name)
    return globals()[name]
"""
BEHIND = "import atexit\natexit.register(print, 'goodbye')\nCONSTANT = [1]\ndef function(): pass"


@pytest.mark.parametrize("name", ["function", "CONSTANT"])
@pytest.mark.parametrize("askers", ["first, second", "both"])
def test_whoever_finds_a_lazy_global_cached_brings_its_module(lab, name, askers):
    lab.install("lazy.py", LAZY)
    lab.install("behind.py", BEHIND)
    for each in "first", "second":
        lab.install(f"{each}.py", f"import lazy\nKEPT = lazy.{name}")
    lab.install("both.py", "import first, second")
    source = f"""
        import sys, lazy
        if sys.argv[1] == "all":
            import {askers}
        elif sys.argv[1] == "second":
            import second
        elif sys.argv[1] == "itself":
            lazy.{name}
    """
    lab.check(EFFECT + textwrap.dedent(source), "all")
    assert lab.again("second").stdout == "goodbye\n"
    assert lab.again("itself").stdout == "goodbye\n"
    assert lab.again("nobody").stdout == ""


def test_a_lazy_global_that_can_be_fetched_only_once_stays(lab):
    lab.install(
        "lazy.py", "_left = {'function'}\n" + LAZY.replace("import importlib", "import importlib; _left.remove(name)")
    )
    lab.install("behind.py", "def function(): return 1")
    lab.install("first.py", "from lazy import function")
    lab.check(EFFECT + "import sys, lazy\nif sys.argv[1:]:\n    import first\nprint(lazy.function())", "all")
    assert lab.again().stdout == "1\n"
