"""Which libraries an import finds, and the driver among them, is as in a bare run."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support.lab import PYTHON
from support.native import compile_library, install_extension

HAS_DRIVER = os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg")


@pytest.mark.parametrize("argument", ["'wanted'", "name='wanted'"])
def test_find_library_is_asked_again_when_the_library_comes(lab, argument):
    folder = lab.folder / "libraries"
    lab.env["LD_LIBRARY_PATH"] = str(folder)
    lab.install("library.py", f"import ctypes.util\nFOUND = ctypes.util.find_library({argument})")
    assert lab.check("import library\nprint(library.FOUND)").stdout == "None\n"
    compile_library(folder / "libwanted.so", "", "-Wl,-soname,libwanted.so")
    assert lab.again(level="plain").stdout == "libwanted.so\n"


def test_the_temporary_folder_that_find_library_uses_is_the_runs_own(lab):
    lab.install("library.py", "import ctypes.util\nctypes.util.find_library('wanted')")
    lab.install("other.py", "import tempfile\ntempfile.TemporaryFile().close()")
    lab.check("import tempfile, library\nprint(tempfile.tempdir)\nimport other\nprint(tempfile.tempdir)")
    assert lab.again(level=None, env={"TMPDIR": str(lab.site)}).stdout.split()[-1] == str(lab.site)


def test_a_library_that_was_sought_in_vain_is_found_once_it_is_there(lab):
    folder = lab.folder / "libraries"
    source = '#include <dlfcn.h>\nint seek() { return dlopen("libwanted.so.1", RTLD_LAZY) != 0; }'
    lab.install(
        "library.py", f"import ctypes\nFOUND = ctypes.CDLL({compile_library(lab.site / 'libs.so', source)!r}).seek()"
    )
    lab.env["LD_LIBRARY_PATH"] = str(folder)
    lab.check("import library\nprint(library.FOUND)")
    compile_library(folder / "libunrelated.so", "")
    assert lab.again().stdout == "0\n"
    compile_library(folder / "libwanted.so.1", "")
    assert lab.again(level="plain").stdout == "1\n"


@pytest.mark.parametrize(
    "effect",
    [
        'FILE* log = fopen(LOG, "a"); fputc(120, log); fclose(log)',
        'int log = open(LOG, O_WRONLY | O_APPEND | O_CREAT, 0644); write(log, "x", 1); close(log)',
        'system("printf x >> " LOG)',
        'pclose(popen("printf x >> " LOG, "r"))',
        'if (fork() == 0) execlp("sh", "sh", "-c", "printf x >> " LOG, NULL); wait(NULL)',
        "struct stat log = {}; stat(LOG, &log); truncate(LOG, log.st_size + 1)",
    ],
    ids=["fopen", "open", "system", "popen", "fork", "truncate"],
)
@pytest.mark.parametrize("when", ["__attribute__((constructor)) void start()", "void call()"], ids=["load", "call"])
def test_an_effect_of_an_imports_native_code_is_done_once_in_each_run(lab, effect, when):
    log = lab.write("log", "", lab.folder)
    headers = "".join(
        f"#include <{name}.h>\n" for name in ("fcntl", "stdio", "stdlib", "sys/stat", "sys/wait", "unistd")
    )
    library = compile_library(lab.site / "libs.so", f"{headers}{when} {{ {effect}; }}", f'-DLOG="{log}"')
    lab.install("library.py", f"import ctypes\ngetattr(ctypes.CDLL({library!r}), 'call', int)()")
    lab.install("other.py", "")
    lab.check("import library, other")
    lab.wait()
    assert log.stat().st_size == 3
    assert "library: it" in lab.left_out()


def test_so_is_an_effect_of_a_thread_that_the_import_waits_for(lab):
    log = lab.write("log", "", lab.folder)
    source = """
        #include <pthread.h>
        #include <stdio.h>
        void* work(void* unused) { FILE* log = fopen(LOG, "a"); fputc(120, log); fclose(log); return 0; }
        void call() { pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); }
    """
    library = compile_library(lab.site / "libs.so", source, f'-DLOG="{log}"', "-pthread")
    lab.install("library.py", f"import ctypes, other\nctypes.PyDLL({library!r}).call()")
    lab.install("other.py", "")
    lab.check("import library")
    assert "other" in lab.prepared()[0]["imports"]
    assert log.stat().st_size == 3


def test_to_look_up_localhost_is_no_effect(lab):
    source = '#include <netdb.h>\nint seek() { struct addrinfo* found; return getaddrinfo("localhost", 0, 0, &found); }'
    library = compile_library(lab.site / "libs.so", source)
    lab.install("library.py", f"import ctypes\nSTATUS = ctypes.CDLL({library!r}).seek()")
    lab.check("import library\nprint(library.STATUS)")
    assert "library" in lab.prepared()[0]["imports"]


def test_a_library_still_opens_others_by_its_own_search_path(lab):
    compile_library(lab.site / "inner/libwanted.so", "")
    source = '#include <dlfcn.h>\nint seek() { return dlopen("libwanted.so", RTLD_LAZY) != 0; }'
    library = compile_library(lab.site / "libs.so", source, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/inner")
    assert lab.check(f"import ctypes\nprint(ctypes.CDLL({library!r}).seek())").stdout == "1\n"


@pytest.mark.skipif(HAS_DRIVER, reason="needs a machine with no GPU")
def test_one_built_with_no_driver_leaves_questions_about_the_gpu_to_the_run(lab, driver):
    folder = lab.folder / "driver"
    lab.env["LD_LIBRARY_PATH"] = str(folder)
    asks = "import ctypes\ntry:\n    HAS_GPU = bool(ctypes.CDLL('libcuda.so.1'))\nexcept OSError:\n    HAS_GPU = False"
    lab.install("asks.py", asks)
    lab.install("library.py", "import decimal")
    lab.write("main.py", "import library, asks\nprint(asks.HAS_GPU)")
    ahead = json.loads(lab.bare(lab.glowplug, "warm", "--json", "--", PYTHON, "main.py").stdout)["snapshot"]["path"]
    assert "asks" not in lab.prepared()[0]["imports"]
    folder.symlink_to(driver)
    assert lab.again().stdout == "True\n"
    assert "asks" in lab.prepared()[0]["imports"]
    lab.again()
    assert ahead in [each["path"] for each in lab.prepared()]


# Where each word of cuBLASLt's variables points into the driver. Other addresses differ from run to run.
POINTERS_INTO_THE_DRIVER = """
    import array, ctypes, library
    rows = [line.split() for line in open("/proc/self/maps")]
    driver = [int(each, 16) for row in rows if "libcuda.so" in row[-1] for each in row[0].split("-")]
    start = ctypes.c_size_t.from_address(library.cublas._handle).value
    headers = start + ctypes.c_size_t.from_address(start + 32).value
    for header in range(headers, headers + 56 * ctypes.c_uint16.from_address(start + 56).value, 56):
        kind, _, address, _, _, size, _ = array.array("Q", ctypes.string_at(header, 56))
        if kind == 1 | 6 << 32:  # loaded, to be read and written
            words = array.array("Q", ctypes.string_at(start + address // 8 * 8, size // 8 * 8))
            low, high = min(driver), max(driver)
            print([(place, word - low) for place, word in enumerate(words) if low <= word < high])
"""


@pytest.mark.skipif(HAS_DRIVER or not shutil.which("nvcc"), reason="needs CUDA and no GPU")
def test_cublas_that_was_loaded_with_no_driver_has_its_functions_as_a_bare_one_does(lab, driver):
    cublas = next(Path(shutil.which("nvcc")).resolve().parents[1].glob("lib64/libcublasLt.so.*"))
    lab.env["LD_LIBRARY_PATH"] = str(lab.folder / "driver")
    lab.install("library.py", f"import ctypes\ncublas = ctypes.CDLL({str(cublas)!r})")
    lab.write("main.py", POINTERS_INTO_THE_DRIVER)
    lab.bare(lab.glowplug, "warm", "--", PYTHON, "main.py")
    assert "library" in lab.prepared()[0]["imports"]
    (lab.folder / "driver").symlink_to(driver)
    assert "[(" in lab.again().stdout


def test_an_import_that_removes_shared_memory_does_so_in_each_run(lab):
    leftover = Path("/dev/shm") / f"leftover-{os.getpid()}"
    removal = f'shm_unlink("{leftover.name}")'
    install_extension(lab, "library", removal, before="#include <sys/mman.h>\n", flags=["-lrt"])
    lab.install("other.py", "")
    lab.check("import other, library")
    leftover.touch()
    lab.run(PYTHON, "main.py")
    assert not leftover.exists()
