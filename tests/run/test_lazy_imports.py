"""The `lazy import` of CPython 3.15, in the program and in what is preloaded."""

import pytest

from support.machine import environment

SHOW = "import sys\ndef show(): print([name for name in ('heavy', 'library', 'user') if name in sys.modules])\n"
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
