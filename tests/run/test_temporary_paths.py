"""A path that an import derives from the temporary folder is the run's own, wherever it has been kept."""

import pytest

from support.lab import PYTHON

IMPORTS = "import os, pathlib, tempfile\nfrom pathlib import Path\nfrom tempfile import gettempdir\n"
ASKED = "ROOT = tempfile.gettempdir()\n"
# The library, what `user` does with it, and the level of a run with another TMPDIR.
KEPT = {
    "a pure path": ("VALUE = pathlib.PurePath(tempfile.gettempdir())", "", "fork"),
    "joined": ("VALUE: str = os.path.join(gettempdir(), 'cache')", "", "fork"),
    "in steps": (ASKED + "import json\nPLACE = f'{ROOT}/a'\nVALUE = Path(PLACE) / 'b'", "", "fork"),
    "used by a function later": (ASKED + "def get(): return ROOT\nVALUE = ROOT + '/a'", "", "fork"),
    "copied by a star": ("VALUE = Path(gettempdir())", "from library import *", "fork"),
    "beside code that the compiler warns of": ("VALUE = gettempdir()\nos.sep is 1", "", "fork"),
    "in a list": (ASKED + "VALUE = [ROOT]", "", "plain"),
    "a default": (ASKED + "def get(at=ROOT): return at\nVALUE = get()", "", "plain"),
    "in a class": (ASKED + "class Box: at = ROOT\nVALUE = Box.at", "", "plain"),
    "used by a function now": (ASKED + "def get(): return ROOT\nVALUE = get()", "", "plain"),
    "in a branch": ("if os.sep:\n    VALUE = gettempdir()", "", "plain"),
    "with a name that changes": ("n = 'a'\nVALUE = os.path.join(gettempdir(), n)\nn = 'b'", "", "plain"),
    "with a separator that changes": ("n = '/'\n" + ASKED + "n = ':'\nVALUE = n.join(ROOT)", "", "plain"),
    "beside another use on its line": ("ROOT = gettempdir(); VALUE = [gettempdir()]", "", "plain"),
    "used by another module": (ASKED + "VALUE = 1", "import library\nVALUE = library.ROOT + '/a'", "plain"),
}


@pytest.mark.parametrize("name", KEPT)
def test_it_follows_tmpdir(lab, name):
    library, user, level = KEPT[name]
    lab.install("library.py", IMPORTS + library)
    lab.install("user.py", user or "import library\nOWN = None")
    lab.bare(PYTHON, "-c", "import library")
    first = lab.check("import library, user\nprint(repr(library.VALUE), vars(user).get('VALUE'))")
    other = lab.again(level=None, env={"TMPDIR": str(lab.site)})
    assert (other.stdout != first.stdout, other.level) == (True, level)


def test_also_one_that_the_program_sets_after_its_first_effect(lab):
    lab.install("library.py", IMPORTS + "VALUE = Path(gettempdir())")
    source = (
        "import os, sys\nos.system('true')\nos.environ['TMPDIR'] = sys.argv[-1]\nimport library\nprint(library.VALUE)"
    )
    lab.check(source)
    assert lab.again(str(lab.site)).stdout == f"{lab.site}\n"
