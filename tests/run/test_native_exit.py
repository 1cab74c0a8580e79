"""What native libraries do at exit, in a run that cuts Python's shutdown short."""

import shutil
import subprocess

import pytest

from support.machine import environment
from support.native import install_extension

FAREWELLS = """
#include <cstdio>
#include <cstdlib>
struct Static { ~Static() { std::puts("NAME static"); } } object;
__attribute__((constructor)) static void start() { std::atexit([] { std::puts("NAME handler"); }); }
__attribute__((destructor)) static void end() { std::puts("NAME destructor"); }
"""
UNSYNCHRONISED = """
#include <iostream>
extern "C" void speak() { std::ios::sync_with_stdio(false); std::cout << "said\\n"; }
"""
WIDE = UNSYNCHRONISED.replace("std::cout", "std::wcout")
GFORTRAN = ("gfortran", "-ffree-form", "-xf95")
needs_gfortran = pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
# The internal write makes the runtime allocate a table that its destructor frees.
PRINTING_FORTRAN = """
subroutine prepare() bind(c)
  character(9) text
  write(text, *) "x"
end subroutine
subroutine speak() bind(c)
  character(9) text
  write(text, "(a)") "said"
  print "(a)", trim(text)
end subroutine
"""
FORTRAN = """
subroutine speak() bind(c)
  open(10, file="out/said")
  write(10, "(a)") "said"
end subroutine
"""


def build(lab, library, source, compiler=("g++", "-xc++")):
    command = [*compiler, "-", "-shared", "-fPIC", "-o", library]
    subprocess.run(command, input=source, text=True, cwd=lab.folder, check=True)
    return f"ctypes.CDLL({str(library)!r})"


@pytest.mark.parametrize("place", ["work", "site"])
@pytest.mark.parametrize("names", [["one"], ["one", "two"], ["libcustom_ops"], ["libtorch_mine"]])
def test_libraries_that_the_run_loads_are_finalised(lab, place, names):
    loads = [build(lab, getattr(lab, place) / f"{name}.so", FAREWELLS.replace("NAME", name)) for name in names]
    source = ["import ctypes, logging", "logging.getLogger().addHandler(logging.StreamHandler())", *loads, "exit(3)"]
    result = lab.check("\n".join(source))
    assert (result.status, len(result.stdout.splitlines())) == (3, 3 * len(names))


@pytest.mark.parametrize("place", ["work", "site"])
def test_preloaded_libraries_are_finalised_too(lab, place):
    lab.install(
        "early.py", "import ctypes\n" + build(lab, lab.site / "libearly.so", FAREWELLS.replace("NAME", "early"))
    )
    late = build(lab, getattr(lab, place) / "late.so", FAREWELLS.replace("NAME", "late"))
    result = lab.check(f"import ctypes, early\n{late}")
    assert (result.stdout.count("late"), result.stdout.count("early"), lab.left_out()) == (3, 3, "")


@pytest.mark.parametrize("is_preloaded", [True, False])
@pytest.mark.parametrize(
    "recipe",
    [(UNSYNCHRONISED,), (WIDE,), pytest.param((FORTRAN, GFORTRAN), marks=needs_gfortran)],
    ids=["C++", "wide C++", "Fortran"],
)
def test_what_a_language_buffers_is_written(lab, recipe, is_preloaded):
    load = build(lab, lab.site / "speaker.so", *recipe)
    lab.install("speaker_library.py", "import ctypes\n" + (f"held = {load}" if is_preloaded else ""))
    result = lab.check(f"import ctypes, speaker_library\n{load}.speak()")
    assert "said" in result.stdout or result.files["said"][0] == b"said\n"


@needs_gfortran
def test_fortran_buffers_its_output_only_for_a_file(lab):
    load = build(lab, lab.site / "speaker.so", PRINTING_FORTRAN, GFORTRAN)
    lab.install("speaker_library.py", f"import ctypes\nheld = {load}\nheld.prepare()")
    source = "import speaker_library\nspeaker_library.held.speak()\nprint('after', flush=True)"
    assert lab.check(source).stdout == "said\nafter\n"
    assert lab.again(prefix=["sh", "-c", '"$@" > out/log', "sh"]).files["log"][0] == b"after\nsaid\n"
    assert lab.left_out() == ""


@pytest.mark.parametrize(
    "recipe",
    [(UNSYNCHRONISED,), pytest.param((PRINTING_FORTRAN, GFORTRAN), marks=needs_gfortran)],
    ids=["C++", "Fortran"],
)
def test_an_import_that_prints_into_a_language_s_buffer_is_left_out(lab, recipe):
    lab.install("speaker_library.py", f"import ctypes\n{build(lab, lab.site / 'speaker.so', *recipe)}.speak()")
    assert lab.check("import speaker_library").stdout == "said\n"
    assert "it prints" in lab.left_out()


def test_the_resource_tracker_has_its_say_before_the_exit(lab):
    source = """
        import multiprocessing.resource_tracker as tracker
        tracker.register("/glowplug-test-absent", "semaphore")
    """
    assert "leaked semaphore" in lab.check(source).stderr


def test_a_file_that_a_late_extension_keeps_open_needs_no_whole_shutdown(lab):
    body = """
        log_file.open("out/log");
        log_file << "loaded";
        PyModule_AddObject(module, "held", PyCapsule_New(&log_file, nullptr, [](PyObject*) { log_file << ", freed"; }))
    """
    install_extension(lab, "keeper", body, "#include <fstream>\nstd::ofstream log_file;", compiler=("g++", "-xc++"))
    lab.install("watcher.py", "import keeper, sys\nsys.kept = keeper")
    lab.install("large.py", "heap = [[] for _ in range(10**6)]")  # enough for a whole shutdown to be named
    result = lab.check("import large, watcher")
    assert result.files["log"][0].startswith(b"loaded")
    assert "slow_exit" not in result.reason_ids


@pytest.mark.parametrize("is_late", [False, True])
def test_neither_nanobind_nor_a_module_that_keeps_main_needs_the_whole_shutdown(lab, is_late):
    """nanobind's report is of what is still there, so the call would print only after a short exit."""
    last_call = """
        #include <Python.h>
        static void end() {
          if (PyInterpreterState_Main()) fputs("nanobind: leaked 1 types!", stderr);
          FILE* file = fopen("out/result", "a");
          fputs("whole", file);
          fclose(file);
          fputs(PyInterpreterState_Main() ? "short" : "long", file = fopen("exit", "w"));
          fclose(file);
        }
        static void own() { fputs("its own words", stderr); }
    """
    install_extension(lab, "bound", "Py_AtExit(own); Py_AtExit(end)" + '; system("true")' * is_late, before=last_call)
    lab.install("keeps_main.py", "import __main__, multiprocessing\ndef function(): pass")  # as dill does
    last_words = "class Last:\n    def __del__(self): print('gone', NAME)\nNAME = 'at last'\nlast = Last()"
    result = lab.check(f"import bound, keeps_main\n{last_words}")
    assert (result.stdout, result.stderr) == ("gone at last\n", "its own words")
    assert (result.files["result"][0], (lab.work / "exit").read_text()) == (b"whole", "short")
    assert ("bound" in lab.left_out()) == is_late


@pytest.mark.slow
def test_code_that_numba_has_compiled_needs_no_whole_shutdown(lab):
    lab.write("main.py", "import numba\nsquare = numba.njit(lambda x: x * x)\nprint(square(3))")
    result = lab.cold_then_hot(environment("numba") / "bin/python", "main.py")
    assert (result.stdout, "slow_exit" in result.reason_ids) == ("9\n", False), result.reason
