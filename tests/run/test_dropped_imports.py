"""A preloaded package may have left its mark on another, so a run that no longer imports it needs another snapshot."""

import pytest

from support.lab import PYTHON

EFFECT = "open('out/log', 'w').close()\n"
SHOW = "\nprint(base._seen)"


@pytest.fixture
def lab(lab):
    lab.install("base.py", "_seen = []")
    lab.install("extra.py", "import base\nbase._seen.append(1)")
    lab.write("helper.py", "import extra")
    return lab


def test_a_false_alarm_about_a_dropped_import_is_not_repeated(lab):
    load = "def load():\n    import extra\n"
    lab.check(load + "load()", "--data=/mnt/corpus/train")
    built = len(lab.prepared())
    lab.write("main.py", load + "open('out/log', 'wb').close()\nload()")
    assert lab.again("--data=/mnt/corpus/train", level="plain").reason_ids[0] == "import_skipped"
    lab.again()
    assert len(lab.prepared()) == built


@pytest.mark.parametrize("otherwise", ["else", "if WANTED"])
def test_an_effect_in_a_branch_may_stand_for_a_skipped_import(lab, otherwise):
    script = f"if not WANTED:\n    open('out/log', 'w').close()\n{otherwise}:\n    import extra\nprint(base._seen)"
    lab.check("import base\nWANTED = True\n" + script)
    lab.write("main.py", "import base\nWANTED = False\n" + script)
    assert lab.again(level="plain").stdout == "[]\n"


@pytest.mark.parametrize(
    "script",
    [
        "EDIT\nif WANTED:\n    import extra",
        "EDIT\nif not WANTED:\n    pass\nelse:\n    import extra",
        "ON = True\nEDIT\nON = WANTED\nif ON:\n    import extra",
        "EDIT\nfor _ in range(WANTED):\n    import extra",
        "EDIT\ndef load():\n    import extra\nWANTED and load()",
        "def main():\n    EDIT\n    if not WANTED:\n        return\n    import extra\nmain()",
        "try:\n    EDIT\n    1 / WANTED\n    import extra\nexcept ArithmeticError:\n    pass",
        "import contextlib\nwith contextlib.suppress(ArithmeticError):\n    EDIT\n    1 / WANTED\n    import extra",
        "def load():\n    EDIT\n    1 / WANTED\n    import extra\ntry:\n    load()\nexcept ArithmeticError:\n    pass",
        "EDIT\nif WANTED:\n    import helper",
    ],
    ids=["if", "else", "set again", "loop", "function", "return", "error", "suppressed", "caller", "other file"],
)
def test_one_edit_may_add_an_effect_and_drop_the_import_below_it(lab, script):
    lab.check(f"import base\nWANTED = True\n{script.replace('EDIT', 'pass')}\nprint(base._seen)")
    edited = script.replace("EDIT", "open('out/log', 'w').close()")
    lab.write("main.py", f"import base\nWANTED = False\n{edited}\nprint(base._seen)")
    assert lab.again(level="plain").stdout == "[]\n"


@pytest.mark.parametrize("start", [["main.py"], ["./../work/main.py"], ["-m", "main"]], ids=" ".join)
@pytest.mark.parametrize("line", ["import extra", "import helper", "from parts import first"])
def test_a_new_effect_above_an_import_that_is_certain_costs_nothing(lab, line, start):
    lab.write("parts/first.py", "from .second import *")
    lab.write("parts/second.py", "import extra")
    lab.write("main.py", f"import base\n{line}{SHOW}")
    lab.cold_then_hot(PYTHON, *start)
    lab.write("main.py", f"import base\n{EFFECT}{line}{SHOW}")
    assert lab.same(PYTHON, *start, level="fork").stdout == "[1]\n"


@pytest.mark.parametrize("above", [EFFECT, "print('begun')\n", "import late\n"], ids=["write", "print", "late import"])
@pytest.mark.parametrize("line", ["import extra", "import helper", "def load():\n    import helper\nload()"])
def test_an_edit_may_delete_an_import_that_came_after_the_first_effect(lab, above, line):
    lab.install("late.py", "import os\nos.system('true')")
    lab.check(f"import base\n{above}{line}{SHOW}")
    lab.write("main.py", f"import base\n{above}{SHOW}")
    result = lab.again(level="plain")
    assert (result.stdout.splitlines()[-1], "did not import extra" in result.reason) == ("[]", True)
    lab.write("main.py", f"import base\n{above}{SHOW}  # edited")
    lab.again()


def test_so_may_one_in_a_script_that_has_borrowed_its_snapshot(lab):
    lab.check(f"import base\n{EFFECT}import extra{SHOW}")
    lab.write("other.py", f"import base\n{EFFECT}import extra{SHOW}  # another")
    lab.same(PYTHON, "other.py", level=None)
    lab.same(PYTHON, "other.py", level="fork")
    lab.write("other.py", f"import base\n{EFFECT}{SHOW}")
    assert lab.same(PYTHON, "other.py", level="plain").stdout == "[]\n"


@pytest.mark.parametrize("status", [0, 1])
def test_or_after_a_run_that_added_an_import_and_ended_early(lab, status):
    lab.install("newcomer.py", "")
    script = (
        f"import base, sys\n{EFFECT}if sys.argv[1:]:\n    import newcomer\n    sys.exit({status})\nimport helper{SHOW}"
    )
    lab.check(script)
    lab.again("--early")
    lab.again()
    lab.write("helper.py", "")
    assert lab.again(level="plain").stdout == "[]\n"


def test_a_syntax_error_that_is_caught_drops_its_files_imports(lab):
    lab.check(f"import base\n{EFFECT}try:\n    import helper\nexcept Exception:\n    pass{SHOW}")
    lab.write("helper.py", "import extra\nprint(")
    assert lab.again(level="plain").stdout == "[]\n"


@pytest.mark.parametrize(
    "script",
    [
        "EDIT\nif WANTED:\n    import extra",
        "if True:\n    EDIT\n    if WANTED:\n        import extra",
        "def main():\n    EDIT\n    if WANTED:\n        import extra\nmain()",
    ],
    ids=["above", "in the same block", "in the same function"],
)
def test_an_import_in_a_branch_may_be_switched_off_or_get_an_effect_above_it(lab, script):
    def version(edit, wanted):
        return f"import base\nWANTED = {wanted}\n{script.replace('EDIT', edit)}\nopen('out/seen', 'w').write(str(base._seen))"

    lab.check(version("pass", True))
    lab.write("main.py", version("pass", False))
    assert lab.again(level="plain").files["seen"][0] == b"[]"
    lab.check(version("pass", True))
    lab.write("main.py", version("open('out/log', 'w').close()", True))
    assert lab.again(level="plain").files["seen"][0] == b"[1]"


def test_one_that_another_package_will_make_is_not_missed(lab):
    lab.install("suite.py", "import extra")
    lab.check(f"import base\n{EFFECT}import extra, suite{SHOW}")
    lab.write("main.py", f"import base\n{EFFECT}import suite{SHOW}")
    assert lab.again().stdout == "[1]\n"


def test_one_that_is_now_made_by_name_is_missed_only_once(lab):
    lab.check(f"import base\n{EFFECT}import extra{SHOW}")
    for number, level in enumerate(["plain", "fork", "fork"]):
        lab.write("main.py", f"import base\n{EFFECT}__import__('extra'){SHOW}  # {number}")
        lab.again(level=level)


def test_files_that_the_arguments_choose_drop_nothing(lab):
    lab.write("other.py", "")
    lab.check(f"import base, sys\n{EFFECT}__import__(sys.argv[1])", "helper")
    for arguments in (["other"], ["other", "again"], ["helper"]):
        lab.again(*arguments)


@pytest.mark.parametrize("above", ["", EFFECT], ids=["before the first effect", "after it"])
@pytest.mark.parametrize("file", ["main.py", "helper.py"])
def test_a_typo_does_not_cost_the_snapshot(lab, file, above):
    lab.check(f"import base\n{above}import helper{SHOW}")
    text = (lab.work / file).read_text()
    lab.write(file, text + "\nprint(")
    assert "SyntaxError" in lab.again().stderr
    lab.write(file, text + "\nprint()")
    assert lab.again().reason_ids == ()
    lab.write("helper.py", "")
    assert lab.again(level="plain").stdout.startswith("[]")
