"""pytest as the command, with its assertion rewriting, plug-ins and coverage."""

import re

import pytest

from support.lab import PYTHON

TESTS = """
import library, model

def test_passes(answer):
    assert model.double(answer) == 84

def test_fails():
    library.check([1, 2], [1, 3])

def test_fails_too():
    assert model.double(2) == library.base
"""


@pytest.fixture
def lab(lab):
    lab.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    lab.install("library.py", "import checks\nbase = 5\ncheck = checks.check\ndef unused():\n    return 1\n")
    lab.install("checks.py", "def check(one, other):\n    assert one == other\n")
    lab.install(
        "plugin.py", "import pytest\npytest.register_assert_rewrite('checks')\n@pytest.fixture\ndef answer(): return 42"
    )
    lab.install("measured.py", "base = 5\ndef unused():\n    return 1\n")
    lab.write("model.py", "def double(x):\n    return 2 * x\ndef unused():\n    return 1\n")
    lab.write("test_model.py", TESTS)
    return lab


def same(lab, *arguments, level):
    """Returns the output, which must be bare pytest's but for addresses and seconds."""
    command = [PYTHON, "-m", "pytest", "-p", "plugin", "-p", "pytest_cov", *arguments]
    results = [lab.bare(*command), (lab.wait(), lab.run(*command))[1]]
    bare, ours = ((each.status, re.sub(r"0x\w+|in [\d.]+s|={3,}", "", each.stdout), each.stderr) for each in results)
    assert ours == bare
    assert results[1].level == level, results[1].reason
    return ours[1]


def test_assertions_are_rewritten_and_plugins_work(lab):
    same(lab, level="plain")
    output = same(lab, level="fork")
    assert "At index 1 diff: 2 != 3" in output
    assert "assert 4 == 5" in output
    assert "test_fails" not in same(lab, "-k", "passes", level="fork")
    lab.write("model.py", "def double(x):\n    return 3 * x\n")
    assert "assert 126 == 84" in same(lab, level="fork")


@pytest.mark.parametrize("change", ["python_files = test_*.py chec*.py", "addopts = -p marker"])
def test_a_preloaded_module_that_pytest_now_rewrites_is_noticed(lab, change):
    lab.install("plugin.py", "import pytest\n@pytest.fixture\ndef answer(): return 42")
    lab.install("marker.py", "import pytest\npytest.register_assert_rewrite('checks')")
    for level in ("plain", "fork"):
        assert "At index 1 diff" not in same(lab, level=level)
    lab.write("pytest.ini", f"[pytest]\n{change}")
    assert "At index 1 diff" in same(lab, level="fork")


def test_an_option_that_changes_what_is_rewritten_is_observed_first(lab):
    for options in [], ["-o", "python_files=test_*.py libr*.py"], ["--assert=plain"]:
        for level in ("plain", "fork"):
            assert "2 failed, 1 passed" in same(lab, *options, level=level)


def test_coverage_sees_the_import_of_an_installed_module(lab):
    lab.write("test_model.py", "import measured, model, json\ndef test_it(): assert model.double(measured.base) == 10")
    for level in ("plain", "fork"):
        same(lab, level=level)
    for level in ("plain", "fork"):
        assert re.search(r"measured.py +3 +1 +67%", same(lab, "--cov=measured", "--cov=model", level=level))


def test_coverage_that_a_settings_file_turns_on(lab):
    lab.write("test_model.py", "import measured\ndef test_it(): assert measured.base == 5")
    lab.write("pytest.ini", "[pytest]\naddopts = --cov=model")
    same(lab, level="plain")
    lab.write("pytest.ini", "[pytest]\naddopts = --cov=measured")
    assert re.search(r"measured.py +3 +1 +67%", same(lab, level="fork"))


def test_each_test_file_is_observed_before_it_is_trusted(lab):
    lab.install("reader.py", "import os\nvalue = os.environ.get('CHOICE')")
    lab.write("test_one.py", "import reader\ndef test_it(): assert reader.value is None")
    lab.write(
        "test_other.py", "import os\nos.environ['CHOICE'] = 'x'\nimport reader\ndef test_it(): assert reader.value"
    )
    for level in ("plain", "fork"):
        for name in ("test_one.py", "test_other.py::test_it"):
            assert "1 passed" in lab.bare(PYTHON, "-m", "pytest", name).stdout
            same(lab, name, level=level)


def test_a_plugins_package_is_preloaded_with_its_assertions_rewritten(lab):
    lab.install("marked/__init__.py", "from marked.part import check")
    lab.install("marked/part.py", "def check(one, other):\n    assert one == other\n")
    lab.install("user.py", "import marked")
    lab.write("pytest.ini", "[pytest]\naddopts = -p marked")
    lab.write(
        "test_model.py",
        "import importlib.resources as r, user\ndef test_it():\n"
        "    print(type(user.marked.__loader__), r.files('marked').name); user.marked.check([1, 2], [1, 3])",
    )
    for level in ("plain", "fork"):
        assert "At index 1 diff" in same(lab, level=level)
    assert {"marked", "user"} <= set(lab.prepared()[0]["imports"])
    lab.write("pytest.ini", "[pytest]")
    assert "At index 1 diff" not in same(lab, level="fork")
