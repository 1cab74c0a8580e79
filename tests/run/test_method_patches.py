"""What an import does to the methods of another package's class comes with that import, and not before."""

import pytest

from support.lab import PYTHON

VICTIM = """
    class Shape:
        def name(self): return "plain"
        @classmethod
        def make(cls): return "made"
"""
SHOWS = "print(sorted(vars(victim.Shape)), victim.Shape().name(), str(victim.Shape())[:5])\n"
WRAPS = "import victim\nold = victim.Shape.name\nvictim.Shape.name = lambda self: old(self) + ' {}'\n"


@pytest.mark.parametrize(
    "patch",
    [
        "victim.Shape.name = lambda self: 'patched'",
        "victim.Shape.__str__ = lambda self: 'shown'",
        "setattr(victim.Shape, 'ar' + 'ea', property(lambda self: 1))",
        "del victim.Shape.make",
    ],
)
def test_a_patch_comes_with_its_import(lab, patch):
    lab.install("victim.py", VICTIM)
    lab.install("patcher.py", f"import victim\n{patch}")
    before, after = lab.check(f"import victim\n{SHOWS}import patcher\n{SHOWS}").stdout.splitlines()
    assert before != after
    assert lab.left_out() == ""


def test_versions_are_found_before_the_import_that_takes_that_over(lab):
    """As importlib_metadata does."""
    lab.install("backport.py", "import importlib.machinery\ndel importlib.machinery.PathFinder.find_distributions")
    lab.install("thing-1.5.dist-info/METADATA", "Name: thing\nVersion: 1.5\n")
    assert lab.check("import importlib.metadata as m\nprint(m.version('thing'))\nimport backport").stdout == "1.5\n"


@pytest.mark.parametrize("start", ["", "open('out/log', 'w').close()\n"], ids=["at once", "after an effect"])
def test_an_imports_patch_wraps_the_programs(lab, start):
    lab.install("victim.py", VICTIM)
    lab.install("patcher.py", WRAPS.format("theirs"))
    lab.write("main.py", start + WRAPS.format("ours") + "import patcher\nprint(victim.Shape().name())")
    assert lab.cold_then_hot(PYTHON, "main.py", level=None).stdout == "plain ours theirs\n"
    lab.again(level=None)
    lab.again()
