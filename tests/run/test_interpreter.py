"""A prepared interpreter starts, runs and ends a program as a fresh one does."""

import os
import subprocess
import zipfile

import pytest

from support.lab import PYTHON

STATE = """
import sys
main = sys.modules["__main__"]
print(sys.argv, getattr(sys, "orig_argv", None), sys.path, sys.flags, sys.executable, sys.warnoptions, sys._xoptions)
print(list(vars(main)), __name__, __package__, __spec__ and __spec__.name, globals().get("__file__"), type(__loader__))
print(list(sys.modules), sys.meta_path[1:], sys.getrecursionlimit(), sys.gettrace(), sys.dont_write_bytecode)
frame, frames = sys._getframe(), []
while frame:
    frames.append(frame.f_code.co_name)
    frame = frame.f_back
print(frames)
"""
ZIP = 'import zipfile; z = zipfile.ZipFile("out/a.zip", "w"); z.writestr(zipfile.ZipInfo("a"), "text" * 99)\n'
NOISY = "class Noisy:\n    def __init__(self, name): self.name = name\n    def __del__(self): print('del', self.name)\n"

PROGRAMS = {
    "traceback": "import json\ndef f():\n    json.loads('{')\nf()",
    "chained traceback": "try:\n    1 / 0\nexcept Exception as e:\n    raise ValueError('x') from e",
    "import error": "import json\nimport no_such_module",
    "import_module error": "import importlib; importlib.import_module('json.no_such_module')",
    "syntax error": "import json\ndef (:",
    "print_stack": "import traceback; traceback.print_stack()",
    "recursion depth": "def f(n):\n    try: return f(n + 1)\n    except RecursionError: return n\nprint(f(0))",
    "excepthook": "import sys; sys.excepthook = lambda *a: print('hook', a[0]); raise KeyError",
    "excepthook that exits": "import sys; sys.excepthook = lambda *a: sys.exit(9); raise KeyError",
    "KeyboardInterrupt": "import atexit; atexit.register(print, 'bye'); raise KeyboardInterrupt",
    "exit None": "import sys; sys.exit()",
    "exit 3": "import sys; sys.exit(3)",
    "exit 256": "raise SystemExit(256)",
    "exit -1": "raise SystemExit(-1)",
    "exit True": "raise SystemExit(True)",
    "exit text": "print('out'); raise SystemExit('why')",
    "exit tuple": "raise SystemExit(1, 2)",
    "exit builtin": "exit(4)",
    "atexit order": "import atexit\nfor n in range(3): atexit.register(print, n)\nimport logging",
    "atexit that raises": "import atexit; atexit.register(int, 'x')",
    "atexit and __file__": "import atexit; atexit.register(lambda: print('__file__' in globals()))",
    "atexit cleared": "import atexit; atexit.register(print, 1); atexit._clear(); f = open('out/a', 'w'); f.write('x')",
    "weakref.finalize": "import weakref\nclass A: pass\na = A(); weakref.finalize(a, print, 'finalized')",
    "thread": "import threading, time\nthreading.Thread(target=lambda: (time.sleep(0.1), print('late'))).start()",
    "daemon thread": "import threading, time; threading.Thread(target=time.sleep, args=(60,), daemon=True).start()",
    "executor": "from concurrent.futures import ThreadPoolExecutor as T; T().submit(print, 'work')",
    "main thread": "import threading as t, os; print(t.current_thread().name, t.main_thread().native_id == os.getpid())",
    "unclosed file": "f = open('out/a', 'w'); f.write('text')",
    "unclosed file in a cycle": "f = open('out/a', 'w'); f.write('text')\ndef keep(): f",
    "unclosed file held by a module": "import json; json.f = open('out/a', 'w'); json.f.write('text')",
    "unclosed ZipFile": ZIP,
    "unclosed ZipFile held by a cache": ZIP + "import copyreg\nclass A: pass\ncopyreg.pickle(A, lambda a: z)",
    "unclosed database": "import dbm.dumb; d = dbm.dumb.open('out/db'); d['k'] = 'v'",
    "__del__": NOISY + "a = Noisy(1); b = Noisy(2); b.cycle = b",
    "__del__ after an error": NOISY + "def f():\n    a = Noisy(1)\n    1 / 0\nf()",
    "__del__ sees finalisation": "import sys\nclass A:\n    def __del__(s, f=sys.is_finalizing): print(f())\na = A()",
    "generator finally": "def g():\n    try: yield\n    finally: print('closed')\nx = g(); next(x)",
    "NamedTemporaryFile": "import tempfile; f = tempfile.NamedTemporaryFile(dir='out')",
    "logging": "import logging as l; l.basicConfig(filename='out/log', format='%(lineno)s %(message)s'); l.error('x')",
    "logging's clock": "import logging, time; print(logging.makeLogRecord({}).relativeCreated < 5000); logging.error(1)",
    "warnings": "import warnings\nfor _ in 'ab': warnings.warn('x'); warnings.warn('y', DeprecationWarning, 2)",
    "stream settings": "import sys\nfor s in sys.stdin, sys.stdout, sys.stderr:\n"
    "    print(s, s.line_buffering, s.write_through, s.errors, s.seekable(), s.isatty(), s.buffer)",
    "buffering": "import os, sys; print('buffered'); os.write(1, b'direct\\n'); print('\\xe9\\u20ac')",
    "replaced stdout": "import sys; sys.stdout = open('out/a', 'w'); print('text')",
    "closed stdout": "import sys; print(1); sys.stdout.close()",
    "printf": "import ctypes; ctypes.CDLL(None).printf(b'from C\\n'); print('from Python')",
    "descriptors": "import os; print(sorted(os.listdir('/proc/self/fd')), os.open('main.py', 0))",
    "exec": "import os; print('lost'); os.execvp('sh', ['sh', '-c', 'echo new; exit 5'])",
    "_exit": "import os; print('lost'); os._exit(6)",
    "crash": "import ctypes, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); ctypes.string_at(0)",
    "killed": "import os; os.kill(os.getpid(), 15)",
    "alarm": "import signal, time; signal.setitimer(0, 0.01); time.sleep(9)",
    "fork": "import os, sys\nif os.fork() == 0: sys.exit(7)\nprint(os.wait()[1])",
    "no children": "import os\ntry: os.wait()\nexcept ChildProcessError: print('none')",
    "setsid": "import os; os.setsid(); print(os.getsid(0) == os.getpid())",
    "child's environment": "import subprocess; subprocess.run(['env'])",
    "asyncio": "import asyncio\nasync def f(): return 1\nprint(asyncio.run(f()))",
    "pickle of __main__": "import pickle\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))))",
    "gc": "import gc\nclass A: pass\na = A(); a.a = a; gc.collect(); del a; print(gc.collect() > 0, gc.isenabled())",
    "seeded random": "import random; random.seed(1); import uuid, tempfile; print(random.random())",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(lab, name):
    lab.check(PROGRAMS[name])


FORMS = {
    "script": ["main.py", "a", "-c", "--level"],
    "relative": ["../work/./main.py"],
    "link": ["elsewhere/link.py"],
    "module": ["-m", "main", "a"],
    "package": ["-mpackage"],
    "folder": ["package"],
    "archive": ["app.zip"],
    "code": ["-c", "import library\n" + STATE, "a"],
    "dashes": ["--", "main.py"],
    **{flags: [*flags.split(), "main.py"] for flags in ["-u", "-OO", "-B", "-I", "-S", "-Es", "-P", "-bb", "-X dev"]},
    "-W and -X": ["-Werror", "-W", "ignore::UserWarning", "-Xutf8", "-um", "main"],
}


@pytest.mark.parametrize("name", FORMS)
def test_form_of_command(lab, name):
    lab.install("library.py", "")  # one-liners that import only the standard library get no snapshot
    lab.write("main.py", STATE)
    lab.write("package/__main__.py", STATE)
    lab.write("elsewhere/other.py", "")
    (lab.work / "elsewhere/link.py").symlink_to("../main.py")
    with zipfile.ZipFile(lab.work / "app.zip", "w") as archive:
        archive.writestr("__main__.py", STATE)
    assert lab.cold_then_hot(PYTHON, *FORMS[name]).status == 0


@pytest.mark.parametrize("command", [["-c", "import json; 1 / 0"], ["-m", "no_such_module"], ["-m", "json.tool"]])
def test_errors_of_other_forms(lab, command):
    lab.env["GLOWPLUG_SNAPSHOTS"] = "always"
    assert lab.cold_then_hot(PYTHON, *command).status == 1


@pytest.mark.parametrize("command", [["missing.py"], ["-c", "def (:"], ["--version"], ["-"], ["-Z"], ["-ic", "1"]])
def test_what_only_python_can_answer_is_left_to_it(lab, command):
    lab.cold_then_hot(PYTHON, *command, level="plain")


def test_standard_input(lab):
    lab.check("import sys; print(input(), sys.stdin.read())", input="one\ntwo\n")
    assert lab.again(input="three\n" + "x" * 200_000).stdout.startswith("three xxx")


@pytest.mark.parametrize("redirection", ["<&-", ">&-", "2>&-", "3>out/three 9<main.py 222>out/high", ">/dev/full"])
def test_extra_and_closed_descriptors(lab, redirection):
    source = """
        import os, sys
        state = repr([sys.stdin, sys.stdout, sys.stderr, sorted(os.listdir("/proc/self/fd"))])
        print(state)
        open("out/state", "w").write(state)
        for fd in {3, 222} if os.path.exists("out/three") else ():
            os.write(fd, b"text")
    """
    lab.check(source, prefix=["bash", "-c", f'"$@" {redirection}; exit $?', "bash"])


def test_a_lock_and_a_port_are_free_as_soon_as_the_run_returns(lab):
    source = """
        import fcntl, os, socket
        fcntl.flock(os.open("main.py", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind("\\0" + os.getcwd())
        listener.detach()
        ballast = bytearray(200 << 20)
    """
    lab.check(source)
    loop = 'for n in 1 2 3 4 5 6 7 8; do "$@" || exit; done'
    assert lab.run(PYTHON, "main.py", prefix=["bash", "-c", loop, "bash"]).status == 0


def test_a_reader_sees_the_end_when_the_program_closes_its_output(lab):
    lab.check("import os, sys; os.close(1); sys.stdin.read()")
    client = lab.start(PYTHON, "main.py", stdin=subprocess.PIPE)
    assert client.stdout.read() == ""
    assert client.poll() is None
    client.stdin.close()
    assert client.wait() == 0


def test_unseeded_numbers_are_fresh_in_every_run(lab):
    lab.install("dice.py", "import random\n_own = random.Random()\nroll = _own.random")
    lab.write("main.py", "import random, dice, multiprocessing as m\n"
              "print(random.random(), dice.roll(), bytes(m.current_process().authkey).hex())")  # fmt: skip
    lab.run(PYTHON, "main.py")
    lab.wait()
    first, second = lab.run(PYTHON, "main.py"), lab.run(PYTHON, "main.py")
    assert (first.level, second.level, lab.left_out()) == ("fork", "fork", "")
    assert len({*first.stdout.split(), *second.stdout.split()}) == 6


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(lab, method):
    source = f"""
        import multiprocessing, os
        def work(n):
            return n * n, os.getcwd(), __name__
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                print(pool.map(work, range(3)))
    """
    lab.check(source)
    lab.same(PYTHON, lab.work / "main.py", level="fork", cwd=lab.folder)


def test_a_console_script_and_a_script_with_a_first_line(lab):
    lab.write("direct.py", f"#!{PYTHON} -u\n{STATE}")
    lab.write("by_env.py", f"#!/usr/bin/env python3\n{STATE}")
    lab.write("relocatable", f"#!/bin/sh\n'''exec' {PYTHON} \"$0\" \"$@\"\n' '''\n{STATE}")
    lab.env["PATH"] = f"{os.path.dirname(PYTHON)}:{lab.work}:{lab.env['PATH']}"
    for command in ["./direct.py", "by_env.py", "relocatable"]:
        assert lab.cold_then_hot(command, "argument").status == 0


def test_a_shim_runs_as_it_is_and_its_python_is_prepared(lab):
    lab.write("shims/python", f'#!/usr/bin/env bash\nexport CHOSEN=$(echo yes)\nexec {PYTHON} "$@"')
    lab.write("shims/other", "#!/bin/sh\nexec env -u _")
    lab.write("main.py", "import os; print(sorted(os.environ.items()), os.listdir('/proc/self/fd'))")
    assert "CHOSEN" in lab.cold_then_hot("shims/python", "main.py").stdout
    lab.cold_then_hot(lab.work / "shims/other", level="plain")


def test_a_shim_of_a_console_script(lab):
    script = lab.write("bin/tool", f"#!{PYTHON}\nimport json, sys; print(sys.argv, sys.executable)")
    lab.write("shims/tool", f'#!/usr/bin/env bash\nexec {script} "$@"')
    lab.cold_then_hot(lab.work / "shims/tool", "argument")


def test_pytest(lab):
    lab.write("test_it.py", "import json\ndef test_it():\n    assert json.dumps(1) == '2'")
    command = [os.path.join(os.path.dirname(PYTHON), "pytest"), "-qq", "-p", "no:cacheprovider"]
    result = lab.cold_then_hot(*command, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert "assert '1' == '2'" in result.stdout
