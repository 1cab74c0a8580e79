"""glowplug's own Python code must not let go of the GIL where native code counts on keeping it."""

import pytest

from support.lab import PYTHON
from support.native import compile_library, install_extension

CALLS = {"dlopen": "dlopen(name, RTLD_NOW)", "setenv": 'setenv("COUNT", name, 1)'}
EACH_TIME_ANOTHER = """
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static int count;
static void call() { char name[32]; sprintf(name, "libabsent%d.so", count++); CALL; }
"""
# The hidden library is what makes glowplug look at each dlopen.
PROGRAM = """
import os, signal, sys, threading
import library
if sys.argv[1:]:
    import hidden
signal.alarm(20)
sys.setswitchinterval(1e-4)
def compete():
    while True:
        COMPETE
threading.Thread(target=compete, daemon=True).start()
for _ in range(20):
    STEP
print("done")
"""


def check(lab, compete, step):
    hidden = compile_library(lab.site / "libhidden.so", "", "-Wl,-soname,libhidden.so")
    lab.install("hidden.py", f"import ctypes\nctypes.CDLL({hidden!r})")
    lab.env["PYTHONWARNINGS"] = "ignore"
    lab.check("open('out/log', 'w').close()\n" + PROGRAM.replace("COMPETE", compete).replace("STEP", step), "on")
    assert lab.again().stdout == "done\n"


@pytest.mark.parametrize("call", CALLS)
def test_a_fork_handler_calls_libc_while_another_thread_wanted_the_gil(lab, call):
    """As LLVM's OpenMP does in each worker of a DataLoader."""
    handlers = "static void slow() { usleep(2000); }\nstatic void in_child() { alarm(5); call(); }"
    source = EACH_TIME_ANOTHER.replace("CALL", CALLS[call]) + handlers
    install_extension(lab, "library", "pthread_atfork(slow, 0, in_child)", source)
    check(lab, "pass", "assert os.waitpid(os.fork() or os._exit(0), 0)[1] == 0")


@pytest.mark.parametrize("call", CALLS)
def test_native_code_calls_libc_under_a_lock_that_another_thread_takes_with_the_gil(lab, call):
    locked = """
        #include <Python.h>
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static PyObject* work(PyObject* module, PyObject* nothing) {
          pthread_mutex_lock(&lock), usleep(1000), call(), pthread_mutex_unlock(&lock);
          Py_RETURN_NONE;
        }
        static PyMethodDef functions[] = {{"work", work, METH_NOARGS}, {}};
    """
    source = EACH_TIME_ANOTHER.replace("CALL", CALLS[call]) + locked
    install_extension(lab, "library", "PyModule_AddFunctions(module, functions)", source)
    check(lab, "library.work()", "library.work()")


def test_a_thread_opens_and_closes_files_all_through_the_exit(lab):
    restless = """
        #include <fcntl.h>
        #include <pthread.h>
        #include <unistd.h>
        static void* reopen(void* nothing) {
          for (int files[50];;) {
            for (int index = 0; index < 50; ++index) files[index] = open("/dev/null", O_RDONLY);
            usleep(200);
            for (int index = 0; index < 50; ++index) close(files[index]);
            usleep(200);
          }
        }
        void start() { pthread_t thread; pthread_create(&thread, 0, reopen, 0); }
    """
    library = compile_library(lab.work / "librestless.so", restless, "-pthread")
    lab.check(f"import ctypes\nctypes.CDLL({library!r}).start()")
    assert {lab.run(PYTHON, "main.py").stderr for _ in range(20)} == {""}


def test_a_second_interpreter_sets_variables(lab):
    lab.install("library.py", "import os\nSEEN = os.getenv('LIBRARY_MODE')")
    source = """
        import _testcapi
        for number in range(20):
            assert _testcapi.run_in_subinterp(f"import os; os.environ['NAME_{number}'] = 'x' * 100") == 0
        import library
    """
    if lab.bare(PYTHON, "-c", "import _testcapi").status:
        pytest.skip("needs _testcapi")
    assert lab.check(source).status == 0
    lab.again("--new")
