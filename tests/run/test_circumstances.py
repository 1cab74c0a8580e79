"""What the program changes before an import, and the import sees."""

import shutil

import pytest

from support.lab import PYTHON, native_module

READER = (
    "import os\nVALUE = os.environ.get('SETTING'), os.getcwd().rpartition('/')[2][:3], len(os.sched_getaffinity(0))"
)


def install_native(lab, source=READER):
    """A package that cannot be imported afresh once it is preloaded."""
    lab.install("native/__init__.py", source + "\nfrom native import _queue")
    shutil.copy(native_module(), lab.site / "native/_queue.so")


WORKER = """
import multiprocessing, os
def work(_):
    if os.path.exists("choose"): os.environ["SETTING"] = "worker's"
    import native
    return native.VALUE
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(work, [0]))
import native
"""


def test_a_forked_worker_sets_a_variable_and_imports(lab):
    install_native(lab)
    lab.write("choose", "")
    assert "worker's" in lab.check(WORKER).stdout


def test_a_worker_that_begins_to_set_a_variable(lab):
    install_native(lab)
    lab.check(WORKER)
    lab.write("choose", "")
    assert "worker's" in lab.again(level=None).stdout
    lab.again()


BEFORE_THE_IMPORT = {
    "dated folder": "folder = f'out/run{time.time_ns()}'; os.mkdir(folder); os.chdir(folder)",
    "temporary folder": "folder = tempfile.TemporaryDirectory(prefix='run'); os.chdir(folder.name)",
    "variable that names a new folder": "os.environ['SETTING'] = tempfile.mkdtemp(dir='out')",
    "CPU set": "os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])",
    "lazy module": (
        "import importlib.util as u; spec = u.find_spec('native'); spec.loader = u.LazyLoader(spec.loader)\n"
        "sys.modules['native'] = u.module_from_spec(spec); spec.loader.exec_module(sys.modules['native'])"
    ),
}


@pytest.mark.parametrize("name", BEFORE_THE_IMPORT)
def test_what_a_snapshot_cannot_repeat_leaves_that_module_alone_out(lab, name):
    install_native(lab)
    lab.install("user.py", "import native")
    source = (
        f"import os, sys, tempfile, time\nprint(flush=True)\n{BEFORE_THE_IMPORT[name]}\nimport native, user, decimal\n"
    )
    lab.check(source + "print(native.VALUE[0] == os.environ.get('SETTING'), native.VALUE[1:])")
    assert "native: " in lab.left_out()
    assert "decimal" in lab.prepared()[0]["imports"]


def test_what_a_lazy_package_imports_is_preloaded(lab):
    lazy = "import importlib.util as u, sys\nspec = u.find_spec('sleeper')\nspec.loader = u.LazyLoader(spec.loader)\n"
    lab.install(
        "library.py", lazy + "extra = sys.modules['sleeper'] = u.module_from_spec(spec)\nspec.loader.exec_module(extra)"
    )
    lab.install("sleeper/__init__.py", "print('awake')\nfrom sleeper.part import heavy, copier")
    lab.install("sleeper/part.py", "import heavy\nheavy.size = 2\nimport copier")
    lab.install("heavy.py", "size = 1")
    lab.install("copier.py", "import heavy\nsize = heavy.size")
    source = "import library, sys\nprint('heavy' in sys.modules)\nprint(library.extra.copier.size)"
    assert lab.check(source).stdout == "False\nawake\n2\n"
    assert "heavy" in lab.prepared()[0]["imports"]
    lab.install("sleeper/part.py", "import heavy\nheavy.size = 3\nimport copier")
    assert lab.again(level=None).stdout == "False\nawake\n3\n"


def test_an_edit_to_an_installed_module_that_was_left_out_is_noticed(lab):
    lab.install("talker.py", "import os; os.write(1, b'hello\\n')\nimport heavy, copier")
    lab.install("heavy.py", "size = 1")
    lab.install("copier.py", "import heavy\nsize = heavy.size")
    assert lab.check("import talker\nprint(talker.copier.size)").stdout == "hello\n1\n"
    lab.install("talker.py", "import os; os.write(1, b'hello\\n')\nimport heavy\nheavy.size = 2\nimport copier")
    assert lab.again(level="plain").stdout == "hello\n2\n"


def test_a_library_that_asks_whether_logging_is_set_up(lab):
    library = """
        import logging
        log = logging.getLogger("library")
        if not logging.getLogger().hasHandlers():
            log.addHandler(logging.StreamHandler())
            log.propagate = False
    """
    lab.install("library.py", library)
    source = "import logging, os\nos.path.exists('quiet') or logging.basicConfig(format='root %(message)s')\n"
    assert lab.check(source + "import library\nlibrary.log.error('hello')").stderr == "root hello\n"
    assert lab.left_out() == ""
    lab.write("quiet", "")
    assert lab.again(level="plain").stderr == "hello\n"


def test_a_module_keeps_the_stream_that_the_program_has_put_in(lab):
    lab.install(
        "library.py",
        "import sys\nkept = [sys.stderr.write]\ndef say(file=sys.stderr): print('a', file=file); kept[0]('b')",
    )
    source = "import io, sys\nsys.stderr = log = io.StringIO()\nimport library\nsys.stderr = sys.__stderr__\nlibrary.say()\nprint(log.getvalue())"
    assert lab.check(source).stdout == "a\nb\n"
    assert lab.left_out() == ""


def test_a_new_variable_that_an_import_finds_by_its_prefix(lab):
    lab.install(
        "library.py",
        "import os\ndef scan(): return [name for name in os.environ if name.startswith('LIB_')]\nFOUND = scan()",
    )
    lab.write("names", "OTHER")
    lab.check("import os\nos.environ[open('names').read()] = '1'\nimport library\nprint(library.FOUND)")
    lab.write("names", "LIB_QUIET")
    assert lab.again(level="plain").stdout == "['LIB_QUIET']\n"


def test_what_is_kept_of_a_left_out_package_sees_its_variables(lab):
    install_native(lab)
    lab.install(
        "library.py", "import os\nos.environ.setdefault('SETTING', 'its')\nimport native\nos.write(1, b'hello')"
    )
    assert "its" in lab.check("print(flush=True)\nimport library\nprint(library.native.VALUE)").stdout
    assert "native" in lab.prepared()[0]["imports"]


def test_a_finaliser_that_python_would_not_report_on_stays_silent(lab):
    source = """
        import logging
        class Handler(logging.Handler):
            def emit(self, record): pass
        logging.getLogger().addHandler(Handler())
        class Results:
            def __del__(self): open("out/results", "w")
        results = Results()
    """
    lab.check(source)


def test_a_package_that_runs_a_second_copy_of_itself_is_preloaded(lab):
    """As transformers does, after it has put a lazy module in its own place."""
    lab.install(
        "library/__init__.py",
        "import sys\nlazy = sys.modules[__name__] = type(sys)(__name__)\nlazy.__path__, lazy.__spec__ = __path__, __spec__",
    )
    again = "import importlib.util as u\nspec = u.spec_from_file_location('library', __file__.replace('part.py', '__init__.py'))"
    lab.install("library/part.py", again + "\nspec.loader.exec_module(u.module_from_spec(spec))")
    lab.check("import library.part")
    assert lab.left_out() == ""


# What the native package reads, and a line that changes it.
ADDED_LINES = {
    "folder": ("import os\nVALUE = os.getcwd().rpartition('/')[2]", "os.chdir('out')"),
    "setting": ("import numpy\nVALUE = numpy.geterr()['divide']", "numpy.seterr(divide='raise')"),
    "logging": ("import logging\nVALUE = logging.getLogger().hasHandlers()", "logging.basicConfig()"),
    "arguments": ("import sys\nVALUE = sys.argv[1:]", "sys.argv.append('added')"),
}


@pytest.mark.parametrize(
    ("name", "effect"),
    [*((name, "open('out/log', 'a')") for name in ADDED_LINES), ("folder", "print(flush=True); time.sleep(0.3)")],
)
def test_an_edit_that_changes_what_an_import_sees_after_an_effect(lab, name, effect):
    reader, line = ADDED_LINES[name]
    install_native(lab, reader)
    lab.install("library.py", "def work():\n    import native\n    return native.VALUE")
    source = (
        f"import logging, os, sys, time, library{', numpy' * ('numpy' in line)}\n{effect}\n%s\nprint(library.work())"
    )
    lab.check(source % "")
    for edit, level in (line, "plain"), (f"{line}  # hunter2", "fork"), ("", None):
        lab.write("main.py", source % edit)
        lab.again(level=level)
        lab.again()
    assert not any(b"hunter2" in path.read_bytes() for path in lab.home.rglob("*") if path.is_file())


@pytest.mark.parametrize("change", ["library.choose()", "import chooser", "del os.environ['setting'.upper()]"])
def test_a_stop_that_cannot_be_avoided_comes_before_the_work(lab, change):
    install_native(lab)
    lab.install("chooser.py", "import os\nos.environ['SETTING'] = 'other'")
    lab.install("library.py", "import os\ndef choose(): os.environ['SETTING'] = 'other'\ndef save(): import native")
    lab.env["SETTING"] = "first"
    source = "import os, library\nopen('out/log', 'a')\n%s\nopen('out/work', 'w')\nlibrary.save()"
    lab.check(source % "")
    lab.write("main.py", source % change)
    result = lab.run(PYTHON, "main.py")
    assert (result.status, list(result.files), "SETTING" in result.stderr) == (125, ["log"], True)
    lab.again(level=None)


@pytest.mark.slow
def test_a_module_that_asks_a_program_is_preloaded_under_debugpy(lab):
    lab.install("library.py", "import subprocess\nKIND = subprocess.check_output(['uname', '-s'])")
    lab.write("main.py", "import library\nprint(library.KIND)")
    lab.cold_then_hot(PYTHON, "-Xfrozen_modules=off", "-m", "debugpy", "--listen", "127.0.0.1:0", "main.py")
    assert "library" not in lab.left_out()


def test_a_late_module_patches_what_a_later_import_copies(lab):
    lab.install("patcher.py", "import json\nopen('out/log', 'a')\njson.dumps = repr")
    install_native(lab, "from json import dumps")
    assert lab.check("import patcher, native\nprint(native.dumps('a'))").stdout == "'a'\n"


def test_a_new_import_patches_what_a_preloaded_one_copies(lab):
    lab.install("patcher.py", "import json\njson.dumps = repr")
    lab.install("library.py", "from json import dumps")
    lab.check("import library")
    lab.write("main.py", "import patcher, library\nprint(library.dumps('a'))")
    assert lab.again(level=None).stdout == "'a'\n"
    lab.again()


def test_cached_bytecode_is_not_taken_for_a_file_of_settings(lab):
    lab.env["PYTHONDONTWRITEBYTECODE"] = "1"
    install_native(lab, "import os\nVALUE = os.environ.get('THE_SETTING')")
    lab.install("late.py", "WORDS = ' THE_SETTING '\nopen('out/log', 'a')")
    lab.check("import late, native")
    lab.again()
    lab.write("main.py", "import late, native  # edited")
    lab.again()
