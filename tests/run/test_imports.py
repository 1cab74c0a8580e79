"""Preloaded modules stay hidden, do at the import what they would have done, and are never stale or wrong."""

import shutil

import pytest

from support.lab import PYTHON, native_module

# The module `library` tells a test that it really was preloaded: only a builder has that many descriptors.
MARK = "was_preloaded = __import__('os').path.exists('/proc/self/fd/100')\n"
WAS_PRELOADED = "\nimport os, library\nos.environ.get('ASK') and print(library.was_preloaded)"

DUMP = """
import sys
def dump():
    import _signal, os
    warnings, logging = sys.modules.get("warnings"), sys.modules.get("logging")
    print(sorted(sys.modules), sorted(os.environ.items()), sys.path, warnings and warnings.filters)
    print([type(finder).__name__ for finder in sys.meta_path], len(sys.path_hooks), sys.excepthook.__name__)
    print([getattr(_signal.getsignal(n), "__name__", 0) for n in range(1, 32)])
    print(getattr(sys.modules.get("tempfile"), "tempdir", None))
    for name, each in sorted(logging.root.manager.loggerDict.items()) if logging else ():
        if hasattr(each, "handlers"):
            print(name, each.level, each.propagate, each.parent.name, each.handlers, len(each.filters))
"""

LAZY = """
def __getattr__(name):
    if name != "first": raise AttributeError(name)
    return globals().setdefault(name, object())
"""

# The library's source, what the program does before importing it, and what it does after.
REPLAYED = {
    "environment": ("import os; os.environ['SET'] = '1'; os.environ.pop('HOME')", "", "os.system('echo $SET')"),
    "environment from C": ("import os; os.putenv('SET', '1')", "", "os.system('echo $SET')"),
    "filters": ("import warnings as w; w.simplefilter('error'); w.simplefilter('once', append=True)", "", ""),
    "filters over the program's": (
        "import warnings as w\nwith w.catch_warnings(): w.simplefilter('ignore'); import json\nw.simplefilter('always')",
        "import warnings; warnings.simplefilter('ignore'); warnings.simplefilter('always', UserWarning)",
        "",
    ),
    "warning": ("import warnings; warnings.warn('old')", "", ""),
    "warning that is ignored": ("import warnings; warnings.warn('old')", "import warnings as w; w.simplefilter('ignore')", ""),
    "warning at the importer": ("import warnings; warnings.warn('old', DeprecationWarning, stacklevel=2)", "", ""),
    "logger": (
        "import logging as l; g = l.getLogger('a.b'); g.setLevel(10); g.addHandler(l.StreamHandler()); g.debug('x%s', 1)",
        "import logging",
        "library.g.info('later')",
    ),
    "logger that the program made first": (
        "import logging; log = logging.getLogger('library.part'); log.propagate = True",
        "import logging; logging.getLogger('library.part').setLevel(50); logging.getLogger('library').setLevel(10)",
        "library.log.error('unheard')",
    ),
    "debug record": (
        "import logging; logging.getLogger('library').debug('loading')",
        "import logging; logging.basicConfig(level=10, format='%(name)s %(lineno)s %(message)s')",
        "",
    ),
    "stream": (
        "import logging, sys; out = sys.stderr; log = logging.Logger('x'); log.addHandler(logging.StreamHandler())",
        "import sys; sys.stderr = sys.stdout",
        "library.log.error('here'); print('too', file=library.out)",
    ),
    "atexit": ("import atexit; atexit.register(print, 'library')", "import atexit; atexit.register(print, 'first')", ""),
    "signal handler": ("import signal\ndef on(*a): print('got')\nsignal.signal(10, on)", "", "os.kill(os.getpid(), 10)"),
    "finder": ("import sys\nclass F:\n    def find_spec(*a): pass\nsys.meta_path.insert(0, F())", "", "import csv"),
    "sys.path": ("import sys; sys.path.append('/nowhere'); sys.path.insert(1, '/either')", "", ""),
    "excepthook": ("import sys\ndef hook(*a): print('hooked')\nsys.excepthook = hook", "", ""),
    "tempdir": ("import tempfile; tempfile.gettempdir()", "import tempfile", ""),
    "patch": ("import json; json.dumps = repr; json.extra = 1", "import json; print(json.dumps('a'), dir(json))", "print(json.dumps('a'))"),
    "addition to a lazy module": (
        "import lazy; lazy.extra = lazy.first",
        "import lazy; print(hasattr(lazy, 'extra')); mine = lazy.first",
        "print(lazy.extra is mine is lazy.first)",
    ),
    "setting": ("import base; base.set_mode('new')", "import base; print(base.mode)", "print(base.mode)"),
    "submodule": ("import xml.dom", "import xml; print(hasattr(xml, 'dom'))", "print(xml.dom.__name__)"),
    "audit hook": ("import sys; sys.addaudithook(lambda event, _: event == 'mine' and print('heard'))", "sys.audit('mine')", "sys.audit('mine')"),
    "print": ("import sys; print('hello'); print('too', file=sys.stderr)", "print('first')", ""),
    "recursion limit": ("import sys; sys.setrecursionlimit(5000)", "print(sys.getrecursionlimit())", "print(sys.getrecursionlimit())"),
    "open file": ("_kept = open(__file__); _kept.buffer.raw.read(3)", "", "print(library._kept.read())"),
    "search path for a moment": ("import sys; _old = sys.path; sys.path = _old + ['/x']; import csv; sys.path = _old", "", ""),
    "root logger": ("import logging; logging.basicConfig(level=20)", "import logging", "logging.info('heard')"),
    "root logger that is set up": ("import logging; logging.basicConfig(level=20)", "import logging; logging.basicConfig(format='own %(message)s')", "logging.error('heard')"),
    "copy of the search path": ("import sys; _old = sys.path[:]; import base; sys.path.insert(0, '/x'); import csv; sys.path = _old", "", ""),
    "alias": ("import sys, json; sys.modules['alias'] = json", "", "import alias"),
    "private random id": ("import random as _r; _id = _r.getrandbits(24)", "import random; random.seed(1)", "print(random.random())"),
    "question to a program": ("import subprocess as _s; _answer = _s.check_output(['echo', 'a'])", "", ""),
}  # fmt: skip


@pytest.mark.parametrize("name", REPLAYED)
def test_what_an_import_does_happens_at_the_import(lab, name):
    source, before, after = REPLAYED[name]
    lab.install("base.py", "mode = 'old'\ndef set_mode(new):\n    global mode\n    mode = new")
    lab.install("lazy.py", LAZY)
    lab.install("library.py", f"_{MARK}{source}")
    ask = "os.environ.get('ASK') and print(library._was_preloaded)"
    lab.check(f"{DUMP}\nimport os\ndump()\n{before}\ndump()\nimport library\ndump()\n{after}\n{ask}")
    assert "True" in lab.run(PYTHON, "main.py", env={"ASK": "1"}).stdout.splitlines()[-3:], lab.left_out()


LEFT_OUT = {
    "prints": "import os; os.write(1, b'hello')",
    "thread": "import threading, time; threading.Thread(target=time.sleep, args=(9,), daemon=True).start()",
    "open": "import socket; keep = socket.socket()",
    "effect outside": "open('out/log', 'a').write('once')",
    "os.system": "import os; os.system('echo once >> out/log')",
    "standard input": "import os; os.read(0, 1)",
    "generator of random": "import random; random.seed(0)",
    "random number": "import random; random.random(); TOKEN = 1",
    "umask": "import os; os.umask(0)",
    "your own code": "import mine",
    "your own file": "import runpy; runpy.run_path('./mine.py')",
}


@pytest.mark.parametrize("why", LEFT_OUT)
def test_a_module_that_cannot_be_preloaded_is_left_out(lab, why):
    lab.install("library.py", MARK)
    lab.install("awkward.py", f"import library\n{LEFT_OUT[why]}")
    lab.write("mine.py", "open('out/log', 'a').write('once')")
    lab.write("main.py", "print('first')\nimport awkward" + WAS_PRELOADED)
    expected = lab.bare(PYTHON, "main.py")
    lab.again(level="plain")
    assert why in lab.left_out()
    assert {path.name: path.read_bytes() for path in (lab.work / "out").iterdir()} == {
        n: f[0] for n, f in expected.files.items()
    }
    lab.again()
    assert lab.run(PYTHON, "main.py", env={"ASK": "1"}).stdout.endswith("True\n")


@pytest.mark.parametrize("how", ["script", "module", "editable", "sitecustomize"])
def test_preparation_never_runs_the_users_code(lab, how):
    marker = lab.folder / "marker"
    mark = f"open({str(marker)!r}, 'a').write('x')\n"
    project = lab.folder / "project"
    lab.write("main.py", {"script": mark, "module": "import helper", "editable": "import project"}.get(how, ""))
    lab.write("helper.py", mark)
    lab.write("project.py", mark, project)
    lab.write("sitecustomize.py", mark if how == "sitecustomize" else "", lab.folder / "custom")
    (lab.site / "project.py").symlink_to(project / "project.py")
    path = {"PYTHONPATH": f"{lab.folder / 'custom'}:{lab.site}"} if how == "sitecustomize" else {}
    for runs in (1, 2, 3):
        result = lab.run(PYTHON, "main.py", env=path)
        lab.wait()
        assert marker.read_text() == "x" * runs
    assert result.level == ("plain" if how == "sitecustomize" else "fork")


def test_an_edit_costs_nothing(lab):
    lab.write("helper.py", "VALUE = 1")
    lab.check("import json, helper\nprint(helper.VALUE)")
    lab.write("helper.py", "VALUE = 2")
    assert lab.again().stdout == "2\n"
    lab.write("main.py", "import json, helper\nprint(helper.VALUE * 2)")
    assert lab.again().stdout == "4\n"


def test_the_profile_follows_an_added_import(lab):
    lab.install("library.py", MARK)
    lab.bare(PYTHON, "-c", "import library")  # its bytecode folder would count as a change to the install
    lab.check("import json")
    lab.write("main.py", "import json" + WAS_PRELOADED)
    lab.again()
    assert len(lab.prepared()) == 1
    assert lab.run(PYTHON, "main.py", env={"ASK": "1"}).stdout == "True\n"


def test_imports_in_another_order_bring_only_what_they_need(lab):
    lab.install("library.py", "import json.tool, logging, decimal")
    lab.check(
        DUMP + "if sys.argv[1:]:\n    import json\n    dump()\n    print(hasattr(json, 'tool'))\nimport library\ndump()"
    )
    lab.again("other way")


def test_a_module_that_a_later_one_imports_afresh(lab):
    lab.install("base.py", "")
    lab.install("library.py", "import sys\nfirst = sys.modules.pop('base')\nimport base\nsys.modules['base'] = first")
    lab.check("import sys, base\nprint('library' in sys.modules)\nimport library\nprint(library.first is base)")


def test_a_removed_import_leaves_nothing_behind(lab):
    lab.install("base.py", "plugins = []")
    lab.install("plugin.py", "import base; base.plugins.append(1)")
    lab.check("import base\nimport plugin\nprint(base.plugins)")
    lab.write("main.py", "import base\nprint(base.plugins)")
    lab.again(level="plain")
    assert lab.again().stdout == "[]\n"


def test_programs_with_the_same_imports_share_a_snapshot(lab):
    lab.check("import json")
    lab.cold_then_hot(PYTHON, lab.write("other/two.py", "import json; print(2)"))
    assert len(lab.prepared()) == 1


CHANGES = {
    "upgraded": lambda lab: lab.install("package/part.py", "VALUE = 2"),
    "removed": lambda lab: (lab.site / "package/part.py").unlink(),
    "installed": lambda lab: lab.install("optional.py", ""),
    "data file": lambda lab: lab.install("package/data.txt", "new"),
    "settings file": lambda lab: lab.write("packagerc", ""),
    "shadowed": lambda lab: lab.write("package.py", "print('mine')"),
    "optional module beside the script": lambda lab: lab.write("optional.py", ""),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_stale_snapshot_goes(lab, name):
    lab.install("package/part.py", "VALUE = 1")
    lab.install("package/data.txt", "old")
    source = """
        import importlib.util, os
        from package.part import VALUE
        SEEN = VALUE, open(__path__[0] + "/data.txt").read(), os.path.exists("packagerc"), bool(importlib.util.find_spec("optional"))
    """
    lab.install("package/__init__.py", source)
    before = lab.check("import package; print(getattr(package, 'SEEN', None))")
    CHANGES[name](lab)
    assert lab.again(level="plain").stdout != before.stdout
    lab.again()


READERS = {
    "os.environ": "import os; VALUE = os.environ.get('SETTING')",
    "getenv in C": "import ctypes; _c = ctypes.CDLL(None); _c.getenv.restype = ctypes.c_char_p; VALUE = _c.getenv(b'SETTING')",
    "scan for a prefix": "import os; VALUE = [v for k, v in os.environ.items() if k.startswith('SETT')]",
}


@pytest.mark.parametrize("how", READERS)
def test_a_variable_that_is_read_at_import_must_match(lab, how):
    lab.install("library.py", READERS[how])
    lab.check("import library; print(library.VALUE)")
    lab.again(env={"UNRELATED": "1"})
    assert lab.again(level="plain", env={"SETTING": "1"}).reason_ids == ("variable_changed",)
    lab.again(env={"SETTING": "1"})
    lab.again()


@pytest.mark.parametrize(
    ("source", "change"),
    [("import os; VALUE = os.getcwd()", {"cwd": "/"}), ("import sys; VALUE = sys.argv[1:]", {})],
    ids=["folder", "arguments"],
)
def test_other_things_that_are_read_at_import_must_match(lab, source, change):
    lab.install("library.py", source)
    script = lab.write("main.py", "import library; print(library.VALUE)")
    lab.cold_then_hot(PYTHON, script)
    lab.cold_then_hot(PYTHON, script, "argument", **change)


def test_a_module_sees_the_arguments_as_the_program_has_left_them(lab):
    lab.install("library.py", "import sys; VALUE = list(sys.argv)")
    lab.write("main.py", "import sys; sys.argv.append('added')\nimport library; print(library.VALUE)")
    assert lab.cold_then_hot(PYTHON, "-m", "main").stdout.endswith("main.py', 'added']\n")


def test_a_variable_that_the_program_sets_is_built_into_the_snapshot(lab):
    lab.install("library.py", MARK + READERS["os.environ"])
    program = "import os\nos.environ['SETTING'] = '%s'\nimport library\nprint(library.VALUE, %d)" + WAS_PRELOADED
    lab.check(program % ("hunter2", 1))
    assert lab.run(PYTHON, "main.py", env={"ASK": "1"}).stdout == "hunter2 1\nTrue\n"
    lab.write("main.py", program % ("hunter2", 2))
    lab.again()
    assert not any(b"hunter2" in path.read_bytes() for path in lab.home.rglob("*") if path.is_file())
    lab.write("main.py", program % ("other", 2))
    lab.again(level="plain")
    lab.again()


def test_a_variable_that_is_set_from_the_arguments(lab):
    lab.install("library.py", READERS["os.environ"])
    lab.check(
        "import os, sys\nprint(1, flush=True)\nos.environ['SETTING'] = sys.argv[1]\nimport library\nprint(library.VALUE)",
        "a",
    )
    lab.again("b", level="plain")
    lab.again("b")
    lab.again("a", level=None)


def test_a_patched_copy_on_the_search_path(lab):
    lab.install("library.py", "NAME = 'installed'")
    lab.write("patched/library.py", "NAME = 'patched'")
    lab.check("import library; print(library.NAME)")
    lab.write("main.py", "import sys; sys.path.insert(0, 'patched')\nimport library; print(library.NAME)")
    lab.again(level="plain")
    assert lab.again().stdout == "patched\n"


def test_a_module_that_copies_what_the_program_has_patched(lab):
    lab.install("library.py", "from json import dumps")
    assert lab.check("import json\njson.dumps = repr\nimport library\nprint(library.dumps('a'))").stdout == "'a'\n"


# Nothing that glowplug can see before the run says that `choice` has changed.
UNFORESEEN = {
    "variable": "os.environ['SETTING'] = choice",
    "search path": "sys.path.insert(0, choice)",
    "stub": "choice == 'second' and sys.modules.update(library=type('Stub', (), {'VALUE': 0}))",
    "stubbed dependency": "choice == 'second' and sys.modules.update(json=sys)",
}


def stage_unforeseen(lab, how, effect="", library=""):
    lab.install("library.py", f"import json, os; VALUE = os.environ.get('SETTING'), json.__name__\n{library}")
    lab.write("second/library.py", "VALUE = 'mine'")
    lab.write("choice", "first")
    program = f"import os, sys\nchoice = open('choice').read()\nprint('buffered')\n{effect}\n{UNFORESEEN[how]}\n"
    lab.check(program + "import library\nprint(library.VALUE)", input="text\n")
    lab.write("choice", "second")


@pytest.mark.parametrize("how", ["variable", "search path", "stubbed dependency"])
def test_a_guard_that_fails_before_any_effect_restarts_the_command(lab, how):
    stage_unforeseen(lab, how)
    lab.again(level="plain")
    lab.write("choice", "first")
    lab.again()


@pytest.mark.parametrize(
    "effect", ["sys.stdout.flush()", "open('out/a', 'a').write('x')", "print(input())", "os.mkdir('out/d')"]
)
@pytest.mark.parametrize("how", UNFORESEEN)
def test_after_an_effect_a_pure_module_is_imported_afresh(lab, how, effect):
    stage_unforeseen(lab, how, effect)
    lab.again(input="text\n", level=None if "flush" in effect else "fork")  # output is held back, for a restart


@pytest.mark.parametrize("effect", ["print('once', flush=True)", "open('out/log', 'a').write('once')"])
def test_a_value_from_a_file_never_stops_the_program(lab, effect):
    lab.install("native/__init__.py", "import os; VALUE = os.environ.get('SETTING')\nfrom native import _queue")
    shutil.copy(native_module(), lab.site / "native/_queue.so")
    lab.write("choice", "first")
    lab.check(f"import os\n{effect}\nos.environ['SETTING'] = open('choice').read()\nimport native\nprint(native.VALUE)")
    for choice in "second", "third", "first":
        lab.write("choice", choice)
        lab.again(level=None)
    lab.again()


def test_bytecode_is_supplied_where_the_install_has_none(lab):
    source = "".join(f"def f{n}(): return {n}\n" for n in range(50))
    lab.install("library.py", source)
    lab.install("noisy.py", "1 is 1")
    program = """
        import sys
        compiled = []
        sys.addaudithook(lambda event, arguments: event == "compile" and compiled.append(str(arguments[1])))
        import library, noisy
        print(any("library" in name for name in compiled), library.f7())
    """
    lab.write("main.py", program)
    options = {"flags": ["--level", "plain"], "env": {"PYTHONDONTWRITEBYTECODE": "1"}}
    first = lab.run(PYTHON, "main.py", **options)
    assert lab.prepared() == []
    second = lab.run(PYTHON, "main.py", **options)
    assert (first.stdout, second.stdout, second.stderr) == ("True 7\n", "False 7\n", first.stderr)
    assert "SyntaxWarning" in second.stderr
    assert not (lab.site / "__pycache__").exists()
    lab.install("library.py", source.replace("return 7", "return 8"))
    assert lab.run(PYTHON, "main.py", **options).stdout == "True 8\n"


@pytest.mark.parametrize(
    "line", ["ask = input", "from builtins import input as ask", "import builtins; ask = builtins.input"]
)
def test_a_module_that_copies_a_patched_builtin(lab, line):
    lab.install("library.py", line)
    assert lab.check("import builtins\nbuiltins.input = repr\nimport library\nprint(library.ask(1))").stdout == "1\n"


def test_a_module_that_does_not_use_a_patch_is_preloaded(lab):
    lab.install(
        "library.py", "import json\ndumps_of_mine = 0\n" + "".join(f"a{n} = 0\n" for n in range(300)) + "json.loads"
    )
    lab.check("import json\njson.dumps = repr\nimport library")
    assert lab.left_out() == ""
    lab.check("import json\njson.loads = repr\nimport library")
    assert "`loads`" in lab.left_out()


def test_builtins_that_the_program_adds(lab):
    lab.install("keeper.py", "kept = translate")
    lab.install("caller.py", "text = translate('a')")
    source = (
        "import builtins\nbuiltins.translate = str.upper\nimport keeper, caller\nprint(keeper.kept('b'), caller.text)"
    )
    assert lab.check(source).stdout == "B A\n"
    assert lab.left_out().startswith("caller: it uses builtins.translate")


def test_a_few_draws_from_numpy_keep_a_seeded_sequence_in_step(lab):
    lab.install("library.py", "import numpy\n_jitter = numpy.random.rand(5)")
    lab.check("import numpy.random\nnumpy.random.seed(0)\nimport library\nprint(numpy.random.rand())")
    assert lab.left_out() == ""


@pytest.mark.parametrize("name", ["part", "optional"])
def test_a_package_that_the_run_itself_installs(lab, name):
    lab.install("part.py", "VALUE = 'old'")
    lab.install("library.py", "from part import *\ntry:\n    from optional import *\nexcept ImportError:\n    pass")
    source = f"""
        import os
        if os.path.exists("new.py"):
            os.rename("new.py", "{lab.site}/{name}.py")
        import library
        print(library.VALUE)
    """
    lab.check(source)
    lab.write("new.py", "VALUE = 'newer'")
    result = lab.run(PYTHON, "main.py")
    assert (result.level, result.stdout) == ("fork", "newer\n")


def test_linking_a_file_into_another_environment_changes_nothing(lab):
    library = lab.install("library.py", "")
    lab.check("import library")
    (lab.folder / "elsewhere.py").hardlink_to(library)
    lab.again()


def test_garbage_can_use_preloaded_modules_in_a_full_shutdown(lab):
    """A native library of the program's own rules out the short exit."""
    shutil.copy(native_module(), lab.work / "own.so")
    source = """
        import ctypes, fractions, pickle
        ctypes.CDLL("./own.so")
        class Saver:
            def __del__(self): print(len(pickle.dumps(fractions.Fraction(1, 3))))
        saver = Saver()
        saver.itself = saver
        del saver
    """
    assert lab.check(source).stdout.strip().isdigit()


def test_the_dynamic_loader_names_the_program_in_its_errors(lab):
    source = "import ctypes\ntry: ctypes.CDLL(None).no_such_symbol\nexcept AttributeError as error: print(error)"
    assert lab.check(source).stdout.startswith(PYTHON)
