"""A traced program does what the bare one does."""

import resource
import signal
import subprocess
import sys

import pytest


@pytest.fixture
def same(trace, variables, tmp_path):
    def compare(*command):
        bare = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        traced = trace(*command).done
        assert (traced.returncode, traced.stdout) == (bare.returncode, bare.stdout)
        assert traced.stderr.startswith(bare.stderr)
        return bare

    return compare


def test_tracebacks_and_warnings_name_the_same_places(same, write):
    write("noisy.py", "import warnings\nwarnings.warn('old', stacklevel=2)")
    write("broken/__init__.py", "import broken.part")
    write("broken/part.py", "def (:")
    write("main.py", "import noisy\nimport broken")
    bare = same(sys.executable, "main.py")
    assert "main.py:1: UserWarning" in bare.stderr
    assert "SyntaxError" in bare.stderr


def test_no_descriptor_or_signal_setting_leaks(same):
    bare = same("sh", "-c", "ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; exit 7")
    assert bare.returncode == 7


def test_death_by_a_signal_is_passed_on(same):
    assert same("sh", "-c", "kill -SEGV $$").returncode == -signal.SIGSEGV


def test_the_loader_still_knows_who_is_asking(same, write, tmp_path):
    write("inner.c", "int answer(void) { return 42; }")
    write(
        "outer.c",
        """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int cuInit(void) { return 0; }
        void report(void) {
          printf("runpath %d\\n", dlopen("libinner.so", RTLD_NOW) != NULL);
          printf("origin %d\\n", dlopen("$ORIGIN/hidden/libother.so", RTLD_NOW) != NULL);
          printf("own scope %d %d\\n", dlsym(RTLD_DEFAULT, "report") != NULL, dlsym(RTLD_DEFAULT, "cuInit") != NULL);
          printf("next %d\\n", dlsym(RTLD_NEXT, "report") != NULL);
          dlopen("libabsent.so", RTLD_NOW);
          printf("%s\\n", dlerror());
          printf("no driver %d\\n", dlsym(RTLD_DEFAULT, "cuCtxCreate") == NULL);
          printf("%s\\n", dlerror());
        }
        """,
    )
    (tmp_path / "hidden").mkdir()
    for arguments in (
        ["inner.c", "-o", "hidden/libinner.so"],
        ["inner.c", "-o", "hidden/libother.so"],
        ["outer.c", "-o", "libouter.so", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/hidden"],
    ):
        subprocess.run(["gcc", "-shared", "-fPIC", *arguments], cwd=tmp_path, check=True)
    bare = same(sys.executable, "-c", "import ctypes; ctypes.CDLL('./libouter.so').report()")
    assert bare.stdout.startswith("runpath 1\norigin 1\nown scope 1 1\nnext 0\n")


def test_wrappers_pass_on_every_argument_and_result_and_leave_data_alone(same, trace, write, kernels, tmp_path):
    pairs = ", ".join(f"{n}L, {n}.5" for n in range(1, 23))
    source = write(
        "main.c",
        f"""
        #include <complex.h>
        #include <dlfcn.h>
        #include <stdio.h>
        double complex cublasWeigh(int, ...);
        extern const long cublasTable[];
        int main(void) {{
          const double complex sum = cublasWeigh(22, {pairs});
          const long* data = dlsym(dlopen("libcublas.so.13", RTLD_NOW), "cublasTable");
          printf("%g %g %ld %ld\\n", creal(sum), cimag(sum), cublasTable[0], data[1]);
        }}
        """,
    )
    driver = kernels.parent / "driver"
    link = [driver / "libcublas.so.13", f"-Wl,--disable-new-dtags,-rpath,{driver}", "-ldl"]
    subprocess.run(["gcc", "-fPIC", source, "-o", tmp_path / "main", *link], check=True)
    assert same("./main").stdout == "3795 3921.5 11 22\n"
    assert trace("./main").matching("library-setup", "cuBLAS")


def test_a_static_program_is_timed_and_the_limit_is_named(trace, write, tmp_path):
    subprocess.run(
        ["gcc", "-static", write("main.c", "int main(void) { return 3; }"), "-o", tmp_path / "main"], check=True
    )
    report = trace("./main")
    assert report.done.returncode == 3
    assert "did not start in main" in report.document["limits"][0]


def test_a_state_folder_that_cannot_be_preloaded_from(trace, tmp_path):
    report = trace(sys.executable, "-c", "import json", GLOWPLUG_HOME=tmp_path / "with space")
    assert report.matching("import")
    assert "ld.so" not in report.done.stderr


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["absent-program"], 127, "command not found"),
        (["./plain"], 126, "Permission denied"),
        (["./orphan"], 127, "its interpreter was not found"),
        ([], 125, "COMMAND is missing"),
        (["--limit", "soon", "touch", "ran"], 125, "takes a time"),
        (["--html", "no/such/folder.html", "touch", "ran"], 125, "cannot write 'no/such/folder.html'"),
        (["--json", ".", "touch", "ran"], 125, "not the name of a file"),
        (["--json", "-", "touch", "ran"], 125, "must follow --json"),
        (["--json", "x", "--html", "./x", "touch", "ran"], 125, "another option writes './x'"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(glowplug, variables, write, tmp_path, arguments, status, message):
    write("plain", "true")
    write("orphan", "#!/no/such/shell").chmod(0o755)
    done = subprocess.run([glowplug, "trace", *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert not (tmp_path / "ran").exists()


def test_a_file_size_limit_is_named(glowplug, variables):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    done = subprocess.run([glowplug, "trace", "true"], env=variables, capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == 125
    assert "ulimit -f" in done.stderr


def test_a_full_disk_costs_only_that_file(trace):
    done = trace("true", options=["--html", "/dev/full"]).done
    assert done.returncode == 125
    assert "exit status 0" in done.stderr
    assert "No space left" in done.stderr
