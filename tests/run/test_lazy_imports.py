"""The `lazy import` of CPython 3.15, in the program and in what is preloaded."""

import pytest

from support.machine import environment

SHOW = "import sys\ndef show(): print([name for name in ('heavy', 'library', 'user', 'suite.two') if name in sys.modules])\n"
PROGRAMS = {
    "used": "lazy import heavy\nshow()\nprint(heavy.VALUE)",
    "unused": "lazy import heavy",
    "from": "lazy from heavy import VALUE\nshow()\nprint(VALUE)",
    "listed": "__lazy_modules__ = ['heavy']\nimport heavy\nshow()\nprint(heavy.VALUE)",
    "set before its use": "import os\nlazy import heavy\nos.environ['OMP_NUM_THREADS'] = '3'\nprint(heavy.VALUE)",
    "unused in a library": "import library\nprint(type(vars(library)['heavy']).__name__)",
    "used in a library": "import library\nshow()\nprint(library.get())",
    "used by another library": "import library\nshow()\nprint(type(vars(library)['heavy']).__name__)\nimport user",
    "used before another library": "import library\nsys.argv[1:] and print(library.get())\nshow()\nimport user",
    "missing": "import library\ntry: library.absent\nexcept ImportError as error: print(error)",
    "a submodule": "lazy import suite.one\nshow()\nprint(suite.one.VALUE)",
    "two submodules": "lazy import suite.one\nlazy import suite.two\nprint(suite.one.VALUE)\nshow()\nprint(suite.two.VALUE)",
    "a submodule of an imported package": "lazy import suite.one\nimport suite\nshow()\nprint(suite.one.VALUE)",
    "a submodule by name": "lazy from suite import one\nimport suite\nshow()\nprint(one.VALUE, suite.one.VALUE)",
    "a missing submodule": "lazy import suite.none\nimport suite\nprint(hasattr(suite, 'none'))",
    "a library's submodules": "import suites_user\nshow()\nprint(suites_user.get())",
    "before a library that names the submodule": "import suite\nprint(hasattr(suite, 'one'))\nimport suites_user",
    "a library's other submodule": "import other_user\nshow()\nprint(other_user.get(), other_user.two.VALUE)",
    "a package's own submodule": "import promising\nshow()\nprint(promising.part.VALUE, promising.VALUE)",
    "made lazy everywhere": "sys.set_lazy_imports('all')\nimport user\nshow()\nprint(user.VALUE)",
    "made lazy, and the library's too": "sys.set_lazy_imports('all')\nimport eager\nprint(eager.VALUE)",
    "made lazy by a library": "import switch\nimport eager\nprint(eager.VALUE)",
    "made lazy by an argument": "sys.argv[1:] and sys.set_lazy_imports('all')\nimport eager\nprint(eager.VALUE)",
}


@pytest.fixture
def python(lab):
    lab.install("heavy.py", "import os\nprint('importing heavy')\nVALUE = os.environ.get('OMP_NUM_THREADS')")
    lab.install("library.py", "lazy import heavy\nlazy import absent\ndef get(): return heavy.VALUE")
    lab.install("user.py", "import library\nVALUE = library.get()")
    lab.install("suite/__init__.py", "")
    lab.install("suite/one.py", "VALUE = 1")
    lab.install("suite/two.py", "VALUE = 2")
    source = "lazy import suite.one\nlazy import suite.two\nONE = suite.one.VALUE\ndef get(): return suite.two.VALUE"
    lab.install("suites_user.py", source)
    source = "lazy import suite.one\nlazy import suite.two\nlazy import suite.two as two\nTWO = suite.two.VALUE"
    lab.install("other_user.py", f"{source}\ndef get(): return suite.one.VALUE")
    lab.install("promising/__init__.py", "lazy from .part import VALUE")
    lab.install("promising/part.py", "VALUE = 3")
    lab.install("eager.py", "import heavy\nVALUE = 1")
    lab.install("switch.py", "import sys\nsys.set_lazy_imports('all')")
    return environment("python3.15") / "bin/python"


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_import_happens_when_it_does_bare(lab, python, name):
    lab.write("main.py", f"{SHOW}{PROGRAMS[name]}\nshow()")
    assert lab.cold_then_hot(python, "main.py", level=None).status == 0
    lab.same(python, "main.py", level=None)
    lab.same(python, "main.py", "other", level=None)
    lab.same(python, "main.py", level="fork")


def test_a_lazy_import_that_was_used_is_preloaded(lab, python):
    lab.write("main.py", "import library\nlibrary.get()")
    lab.cold_then_hot(python, "main.py")
    assert "heavy" in lab.prepared()[0]["imports"]


@pytest.mark.parametrize(("flags", "env"), [(["-X", "lazy_imports=all"], {}), ([], {"PYTHON_LAZY_IMPORTS": "all"})])
def test_lazy_from_the_start(lab, python, flags, env):
    lab.write("main.py", f"{SHOW}import eager\nshow()\nprint(eager.VALUE)\nshow()")
    assert lab.cold_then_hot(python, *flags, "main.py", level=None, env=env).status == 0
