"""Programs as researchers have them: much code of their own, paths for arguments, and imports after a log is open."""

import pytest

from support.lab import PYTHON
from support.native import install_extension

PATH_ARGUMENT = "--data=/mnt/corpus/train"
# Python tells an audit hook of each text that is parsed.
COUNT_PARSES = """
import sys
parses = []
sys.addaudithook(lambda event, arguments: event == "compile" and parses.append(arguments[1]))
"""


@pytest.mark.parametrize("order", ["tracker, tracker.part", "tracker.part"])
def test_an_import_that_has_an_effect_of_its_own_is_not_taken_for_the_end_of_the_imports(lab, order):
    lab.install("tracker/__init__.py", "import tempfile\nMEDIA = tempfile.TemporaryDirectory()")
    lab.install("tracker/part.py", "")
    lab.install("base.py", "")
    lab.install("extra.py", "import base")
    lab.check(f"import {order}\ntry:\n    import extra\nexcept ImportError:\n    pass")
    lab.again(PATH_ARGUMENT)


def test_only_edited_files_are_parsed_for_hints(lab):
    install_extension(lab, "native")
    names = [f"part{number}" for number in range(5)]
    for name in names:
        lab.write(f"{name}.py", "class Model:\n    def __init__(self):\n        self.width = 1")
    start = f"{COUNT_PARSES}import {', '.join(names)}\n"
    end = "open('out/log', 'w').close()\nimport native\nprint(parses.count('<glowplug hint>'))"
    lab.write("main.py", start + end)
    lab.run(PYTHON, "main.py")
    lab.wait()
    assert lab.again(PATH_ARGUMENT).stdout == "0\n"
    lab.write("part3.py", "WIDTH = 2")
    assert lab.run(PYTHON, "main.py", PATH_ARGUMENT).stdout == "1\n"


LOG_THEN_SET = """
    import os, sys
    open("out/log", "a").write("once")
    os.environ["HF_HOME"] = sys.argv[1]
    import kept, library
    print(library.SEEN)
"""


def test_a_variable_that_only_pure_python_reads_is_no_risk(lab):
    install_extension(lab, "native")
    lab.install("kept.py", "")
    lab.install("library.py", "import native, os\nSEEN = os.environ['HF_HOME']")
    lab.check(LOG_THEN_SET, "/mnt/cache/one")
    assert lab.again("/mnt/cache/two").stdout == "/mnt/cache/two\n"


def test_a_run_with_a_path_among_its_arguments_is_known_for_a_repeat(lab):
    lab.install("kept.py", "")
    lab.install("library/__init__.py", "import os\nfrom . import native\nSEEN = os.environ['HF_HOME']")
    install_extension(lab, "library/native")
    lab.check(LOG_THEN_SET, "/mnt/cache/one")
    assert "library" in lab.prepared()[0]["imports"]
    assert lab.again("/mnt/cache/two", level="plain").stdout == "/mnt/cache/two\n"


def test_a_stream_that_is_replaced_in_every_run_is_no_risk_after_an_edit(lab):
    lab.install("library/__init__.py", "import sys\nfrom . import native\ndef say(to=sys.stdout): to.write('said')")
    install_extension(lab, "library/native")
    source = "import sys\nsys.stdout = open('out/log', 'w')\nimport library\nlibrary.say()"
    lab.check(source)
    lab.write("main.py", source + "\nprint('more')")
    assert lab.again().files["log"][0] == b"saidmore\n"


TOOLS = """
import os, sys
def limit_threads():
    os.environ["OMP_NUM_THREADS"] = "1"
class Tee(object):
    "Swallows what is printed."
    def __init__(self):
        sys.stdout = open(os.devnull, "w")
"""
LOG_THEN_IMPORT = """
import sys, tools
open("out/log", "a").write("once")
for word in sys.argv[1:]:
    getattr(tools, "limit_" + word, int)()
# EDIT
import library
library.say()
"""


@pytest.mark.parametrize(
    ("line", "arguments", "level"),
    [
        ("print('edited')", [PATH_ARGUMENT], "fork"),
        ("tools.limit_threads()", [], "plain"),
        ("tools.Tee()", [], "plain"),
        ("", ["threads"], "plain"),
    ],
)
def test_a_definition_is_a_risk_only_once_something_may_call_it(lab, line, arguments, level):
    reader = "SEEN = os.getenv('OMP_NUM_THREADS')\ndef say(to=sys.stdout): print(SEEN, file=to)"
    lab.install("library/__init__.py", f"import os, sys\nfrom . import native\n{reader}")
    install_extension(lab, "library/native")
    lab.write("tools.py", TOOLS)
    lab.check(LOG_THEN_IMPORT)
    lab.write("main.py", LOG_THEN_IMPORT.replace("# EDIT", line))
    lab.again(*arguments, level=level)


CALLS_A_TOOL = "import tools\ndef set_up():\n    tools.limit_threads()"
SETS_IT_ITSELF = "import os\nos.environ['OMP_NUM_THREADS'] = '1'\ndef set_up(): pass"


@pytest.fixture
def with_tools(lab):
    lab.install("library/__init__.py", "import os\nfrom . import native\nSEEN = os.getenv('OMP_NUM_THREADS')")
    install_extension(lab, "library/native")
    lab.write("tools.py", TOOLS)
    return lab


def script_with(lines):
    return f"import sys, tools\nopen('out/log', 'a').write('once')\n{lines}\nimport library\nprint(library.SEEN)"


@pytest.mark.parametrize("text", [CALLS_A_TOOL, SETS_IT_ITSELF], ids=["calls", "sets"])
@pytest.mark.parametrize(
    "edit",
    [
        "import parts.new\nparts.new.set_up()",
        "def main():\n    from parts import new\n    new.set_up()\nmain()",
        "from parts.middle import set_up\nset_up()",
    ],
    ids=["plainly", "in a function", "through another"],
)
def test_a_file_that_an_edit_imports_anew_is_looked_at(with_tools, edit, text):
    with_tools.check(script_with(""))
    with_tools.write("parts/new.py", text)
    with_tools.write("parts/middle.py", "from .new import *")
    with_tools.write("main.py", script_with(edit))
    assert with_tools.again(level="plain").stdout == "1\n"


def test_a_file_in_a_branch_that_was_not_taken_keeps_a_definition_alive(with_tools):
    with_tools.write("plugin.py", CALLS_A_TOOL)
    with_tools.check(script_with("if sys.argv[1:]:\n    import plugin\n    plugin.set_up()"))
    assert with_tools.again("--more", level="plain").stdout == "1\n"


def test_such_a_file_counts_in_full_only_once_its_import_is_certain(with_tools):
    with_tools.write("plugin.py", SETS_IT_ITSELF)
    with_tools.check(script_with("if sys.argv[1:]:\n    import plugin"))
    with_tools.write("main.py", script_with("if sys.argv[1:]:\n    import plugin\nprint('edited')"))
    assert with_tools.again().stdout == "edited\nNone\n"
    with_tools.write("main.py", script_with("import plugin"))
    assert with_tools.again(level="plain").stdout == "1\n"


def test_only_so_much_of_a_large_new_package_is_parsed(lab):
    install_extension(lab, "native")
    for number in range(40):
        lab.write(f"vast/part{number}.py", "#" * 100_000)
    lab.write("vast/__init__.py", "if False:\n    from . import " + ", ".join(f"part{each}" for each in range(40)))
    end = "open('out/log', 'w').close()\nimport native\nprint(parses.count('<glowplug hint>'))"
    lab.write("main.py", COUNT_PARSES + end)
    lab.run(PYTHON, "main.py")
    lab.wait()
    lab.write("main.py", COUNT_PARSES + "import vast\n" + end)
    assert lab.again(level="plain").reason_ids[0] == "risk_open"
    lab.wait()
    lab.write("main.py", COUNT_PARSES + "import vast\n" + end + " # edited")
    result = lab.run(PYTHON, "main.py")
    assert result.level == "fork" and 2 < int(result.stdout) < 30
