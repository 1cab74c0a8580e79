"""The loader takes one file for each name of a library. It must be the one that a bare run has."""

import shutil
import subprocess

import pytest

from support.lab import PYTHON
from support.native import compile_library, install_extension

EFFECT = "open('out/log', 'w').close()\n"
ASKS = "int get(); int ask() { return get(); }"


def copy_in(folder, value, name="libdual.so"):
    return compile_library(folder / name, f"int get() {{ return {value}; }}", f"-Wl,-soname,{name}")


def asker_in(folder, value, name="libdual.so", tags="--enable-new-dtags"):
    """A library that brings a copy of its own, and tells which it got."""
    copy = copy_in(folder, value, name)
    return compile_library(folder / "libask.so", ASKS, "-xnone", copy, f"-Wl,{tags},-rpath,$ORIGIN")


def install(lab, module, library, before=""):
    lab.install(f"{module}.py", f"import ctypes\n{before}\nask = ctypes.CDLL({library!r}).ask")


@pytest.fixture
def two(lab):
    install(lab, "first", asker_in(lab.site / "one", 1))
    install(lab, "second", asker_in(lab.site / "two", 2))
    return lab


def after_edit(lab, source, level):
    """The output of the next run, which the one after it repeats from a snapshot."""
    lab.write("main.py", source)
    output = lab.again(level=level).stdout
    assert lab.again().stdout == output
    return output


def test_the_first_imports_copy_wins_even_if_that_is_late(two):
    install(two, "first", str(two.site / "one/libask.so"), before="import os; os.system('true')")
    assert two.check("import first, second\nprint(second.ask())").stdout == "1\n"


@pytest.mark.parametrize("imports", ["second, first", "second"])
def test_an_edit_of_the_imports_changes_which_wins(two, imports):
    assert two.check("import first, second\nprint(second.ask())").stdout == "1\n"
    assert after_edit(two, f"import {imports}\nprint(second.ask())", "plain") == "2\n"


def test_a_module_that_imports_both_stays_fast(two):
    two.install("both.py", "import first, second")
    two.check("import both\nprint(both.second.ask())")
    assert after_edit(two, "import both\nprint(both.second.ask() + 10)", "fork") == "11\n"
    assert after_edit(two, "import second\nprint(second.ask())", "plain") == "2\n"


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_the_users_own_library_gets_its_copy_before_a_preloaded_import_and_not_after(two, tags):
    own = f"import ctypes\nprint(ctypes.CDLL({asker_in(two.work / 'own', 3, tags=tags)!r}).ask())\n"
    first = "import first\nprint(first.ask())\n"
    two.check(first)
    assert after_edit(two, first + own, "fork") == "1\n1\n"
    assert after_edit(two, own + first, "plain") == "3\n3\n"


def test_a_copy_that_is_opened_by_its_path_serves_later_imports(two):
    first = "import first\nprint(first.ask())\n"
    two.check(first)
    assert after_edit(two, f"import ctypes\nctypes.CDLL({copy_in(two.work, 3)!r})\n" + first, "plain") == "3\n"


@pytest.mark.parametrize("start", ["", EFFECT], ids=["at once", "after an effect"])
def test_a_library_is_not_found_by_name_until_its_import(two, start):
    seeks = "import ctypes\ntry:\n    print(ctypes.CDLL('libdual.so').get())\nexcept OSError:\n    print('none')\n"
    assert two.check("import first\n" + seeks).stdout == "1\n"
    two.write("main.py", start + seeks * 2 + "import first")
    assert {two.again(level=None).stdout for _ in range(4)} == {"none\nnone\n"}
    two.again()


@pytest.mark.parametrize(("name", "value"), [("libdual.so", 1), ("libdual-0a1b2c3d.so.1", 2)])
def test_twins_cost_no_start(lab, name, value):
    install(lab, "first", asker_in(lab.site / "one", 1, name))
    install(lab, "second", asker_in(lab.site / "two", value, name))
    lab.check("import first, second")
    after_edit(lab, "import second, first", "fork")


def test_after_an_effect_a_wrong_copy_stops_the_run_at_the_import_and_only_once(two):
    two.check(EFFECT + "import first, second\nprint(second.ask())")
    two.write("main.py", EFFECT + "import second, first\nprint(second.ask())")
    two.wait()
    stopped = two.run(PYTHON, "main.py")
    assert (stopped.status, stopped.stdout) == (125, "")
    assert "two/libdual.so" in stopped.stderr
    assert two.again(level="plain").reason_ids[0] == "library_changed"
    assert two.again().stdout == "2\n"
    assert not two.left_out()


def with_own_runtime(folder):
    folder.mkdir()
    copies = []
    for name in "libstdc++.so.6", "libgcc_s.so.1":
        runtime = subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        copies.append(shutil.copy(runtime, folder))
        with open(copies[-1], "a") as copy:
            copy.write(folder.name)
    return "-xnone", "-Wl,--no-as-needed", *copies, f"-Wl,-rpath,{folder}"


def test_no_run_is_stopped_for_another_copy_of_the_compilers_runtime(lab):
    for name in "first", "second":
        flags = with_own_runtime(lab.folder / name)
        install(lab, name, compile_library(lab.site / f"lib{name}.so", "int ask() { return 1; }", *flags))
    lab.check(EFFECT + "import first, second")
    lab.write("main.py", EFFECT + "import second, first\nprint(second.ask())")
    assert [lab.again(level=level).stdout for level in ("fork", "plain", "fork", "fork")] == ["1\n"] * 4


def test_a_late_module_that_brings_the_compilers_runtime_makes_no_other_late(lab):
    install_extension(lab, "first", 'system("true")', flags=with_own_runtime(lab.folder / "one"))
    second = compile_library(lab.site / "libsecond.so", "", *with_own_runtime(lab.folder / "two"))
    lab.install("second.py", f"import ctypes\nctypes.CDLL({second!r})")
    rest = "import second\nprint({line.split('/')[-2] for line in open('/proc/self/maps') if 'libgcc_s' in line})"
    assert lab.check("import first\n" + rest).stdout == "{'one'}\n"
    assert "second" in lab.prepared()[0]["imports"]
    assert len(lab.prepared()[0]["left_out"]) == 1
    assert after_edit(lab, rest, "plain") == "{'two'}\n"
    assert "second" in lab.prepared()[0]["imports"]
