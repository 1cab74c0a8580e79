"""While a program is being edited, many of its runs fail. The run after the mending must still find all ready."""

import pytest

from support.lab import PYTHON

PROGRAM = """
import base, late
# first
import plugin
open("out/log", "w").close()
import library
# last
library.train()
print(base._seen)
"""


@pytest.fixture
def lab(lab):
    lab.install("base.py", "_seen = []")
    lab.install("late.py", "import os\nos.system('true')")
    lab.install("library.py", "import base\ndef train():\n    import compiler")
    for name in "plugin", "compiler":
        lab.install(f"{name}.py", f"import base\nbase._seen.append({name!r})")
    lab.check(PROGRAM)
    return lab


def run_edited(lab, old, new, level):
    lab.write("main.py", PROGRAM.replace(old, new))
    return lab.again(level=level)


def assert_all_is_ready(lab):
    [snapshot] = lab.prepared()
    assert {"base", "plugin", "library", "compiler"} <= set(snapshot["imports"])
    run_edited(lab, "# last", "# mended", "fork")


@pytest.mark.parametrize("place", ["# first", "# last"])
@pytest.mark.parametrize("ending", ["undefined", "raise SystemExit", "import os; os.kill(os.getpid(), 9)", "("])
def test_a_run_that_ends_early_takes_nothing_out_of_the_snapshot(lab, place, ending):
    run_edited(lab, place, ending, "fork")
    assert_all_is_ready(lab)


@pytest.mark.parametrize("name", ["base", "plugin", "library"])
def test_nor_does_a_misspelt_import(lab, name):
    assert "ModuleNotFoundError" in run_edited(lab, f"import {name}", "import nosuch", None).stderr
    assert_all_is_ready(lab)


def test_a_program_that_goes_on_failing_without_an_import_gets_its_snapshot(lab):
    lab.write("main.py", PROGRAM.replace("import plugin", "") + "raise SystemExit(1)")
    for level in "plain", "plain", "fork":
        assert lab.same(PYTHON, "main.py", level=level).stdout == "['compiler']\n"
