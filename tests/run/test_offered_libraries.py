"""A library that is opened with RTLD_GLOBAL gives its functions to those that come later, as TensorFlow's zlib does."""

import pytest

from support.lab import PYTHON
from support.native import compile_library

LATE = "import os; os.system('true')\n"


@pytest.fixture
def offer(lab):
    """Installs `user`, whose library has a `get` of its own. Returns a line that offers another, from a dependency."""
    compile_library(lab.site / "libinner.so", "int get() { return 1; }")
    needs_inner = ["-Wl,--no-as-needed", f"-L{lab.site}", "-linner", f"-Wl,-rpath,{lab.site}"]
    offered = compile_library(lab.site / "liboffered.so", "", *needs_inner)
    user = compile_library(lab.site / "libuser.so", "int get() { return 2; }\nint ask() { return get(); }")
    lab.install("user.py", f"import ctypes\nANSWER = ctypes.CDLL({user!r}).ask()")
    other = compile_library(lab.site / "libother.so", "int own() { return 3; }\nint ask() { return own(); }")
    lab.install("other.py", f"import ctypes\nANSWER = ctypes.CDLL({other!r}).ask()")
    return f"import ctypes; ctypes.CDLL({offered!r}, ctypes.RTLD_GLOBAL)\n"


@pytest.mark.parametrize("giver", ["the program", "a late module", "a preloaded module"])
def test_a_later_import_takes_what_is_offered(lab, offer, giver):
    lab.install("giver.py", (LATE if giver == "a late module" else "") + offer)
    first = offer if giver == "the program" else "import giver\n"
    assert lab.check(first + "import user, other\nprint(user.ANSWER, other.ANSWER)").stdout == "1 3\n"
    imports = lab.prepared()[0]["imports"]
    assert "other" in imports
    assert ("user" in imports) == (giver == "a preloaded module")


def test_an_earlier_import_keeps_its_own(lab, offer):
    assert lab.check(f"import user\n{offer}import other\nprint(user.ANSWER)").stdout == "2\n"
    assert {"user", "other"} <= set(lab.prepared()[0]["imports"])


def test_one_that_loads_only_thanks_to_the_offer_is_loaded(lab, offer):
    needy = compile_library(lab.site / "libneedy.so", "int get();\nint ask() { return get(); }")
    lab.install("needy.py", f"import ctypes\ntry: ANSWER = ctypes.CDLL({needy!r}).ask()\nexcept OSError: ANSWER = 0")
    assert lab.check(offer + "import needy, other\nprint(needy.ANSWER)").stdout == "1\n"


def test_another_version_of_a_function_is_not_taken(lab, offer):
    def versioned(name, version):
        script = lab.write(f"{name}.map", f"{version} {{ get; ask; }};")
        source = f"int get() {{ return {version[1]}; }}\nint ask() {{ return get(); }}"
        return compile_library(lab.site / f"lib{name}.so", source, f"-Wl,--version-script={script}")

    versioned("inner", "V1")
    versioned("user", "V2")
    assert lab.check(offer + "import user\nprint(user.ANSWER)").stdout == "2\n"
    assert "user" in lab.prepared()[0]["imports"]


@pytest.mark.parametrize(("symbol", "is_late"), [("_ZSt9terminatev", False), ("_ZdlPvm", False), ("_Znwm", True)])
@pytest.mark.parametrize("needed", ["libstdc++.so.6", "liboffered.so"])
def test_a_copy_of_the_cpp_runtimes_function_is_no_reason_to_be_late_but_an_allocator_is(lab, symbol, is_late, needed):
    source = f"void {symbol}() {{}}\nvoid (*used)() = {symbol};"
    needs = ["-Wl,--no-as-needed", f"-L{lab.site}", f"-Wl,-rpath,{lab.site}"]
    offered = compile_library(lab.site / "liboffered.so", "", *needs, "-l:libstdc++.so.6")
    library = compile_library(lab.site / "libuser.so", source, *needs, f"-l:{needed}")
    lab.install("user.py", f"import ctypes\nctypes.CDLL({library!r})")
    lab.install("giver.py", f"import ctypes; ctypes.CDLL({offered!r}, ctypes.RTLD_GLOBAL)\n{LATE}")
    lab.check("import giver, user")
    assert ("user" not in lab.prepared()[0]["imports"]) == is_late


def test_a_weak_reference_to_the_handler_of_pure_virtual_calls_is_no_reason_to_be_late(lab):
    """NVIDIA's CUPTI has one, and onnxruntime offers the C++ runtime."""
    source = "__attribute__((weak)) void __cxa_pure_virtual();\nvoid (*used)() = __cxa_pure_virtual;"
    library = compile_library(lab.site / "libuser.so", source)
    lab.install("user.py", f"import ctypes\nctypes.CDLL({library!r})")
    lab.install("giver.py", f"import ctypes; ctypes.CDLL('libstdc++.so.6', ctypes.RTLD_GLOBAL)\n{LATE}")
    lab.check("import giver, user")
    assert "user" in lab.prepared()[0]["imports"]


@pytest.mark.parametrize("between", ["", "print('hello', flush=True)\n", "open('out/log', 'a').write('x')\n"])
def test_an_edit_adds_an_offer(lab, offer, between):
    rest = "import user\nprint(user.ANSWER)"
    lab.check("import other\n" + between + rest)
    lab.write("main.py", "import other\n" + offer + between + rest)
    assert lab.again(level="plain").stdout.endswith("1\n")
    assert lab.again().stdout.endswith("1\n")


def test_an_edit_that_adds_a_harmless_offer_stays_fast(lab, offer):
    lab.check("import other")
    lab.write("main.py", offer + "import other\nprint(other.ANSWER)")
    assert lab.again().stdout == "3\n"


def test_after_an_effect_it_stops_and_gives_no_other_answer(lab, offer):
    effect, rest = "open('out/log', 'a').write('x')\n", "import user\nprint(user.ANSWER)"
    lab.check(effect + rest)
    lab.write("main.py", effect + offer + rest)
    lab.wait()
    stopped = lab.run(PYTHON, "main.py")
    assert (stopped.status, stopped.stdout) == (125, "")
    assert "libuser.so must take get from libinner.so" in stopped.stderr
    assert lab.again(level=None).stdout == "1\n"
