"""A snapshot holds on another machine or in another job, as far as its imports have not asked about the difference."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.lab import PYTHON
from support.nodes import ONE_CORE, after, bind, needs_namespaces, needs_two_cores, rename_host

HAS_DRIVER = os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg")
CGROUP_LIMIT = ("mount -t tmpfs none /sys/fs/cgroup", "echo 4096 > /sys/fs/cgroup/memory.max")
OTHER_HOST = {"prefix": after(rename_host("elsewhere"))}
OTHER_KERNEL = {"prefix": ["setarch", "--uname-2.6"]}
OTHER_GROUP = {"prefix": ["setpriv", "--regid=65534", "--clear-groups"]}
# What a module keeps, and how the next run differs.
KEPT = {
    "host name": ("socket.gethostname()", OTHER_HOST),
    "host name from platform": ("platform.system() and platform.node()", OTHER_HOST),
    "host name from /proc": ("open('/proc/sys/kernel/hostname').read()", OTHER_HOST),
    "child's output": ("subprocess.check_output(['uname', '-n'])", OTHER_HOST),
    "unknown child's output": ("subprocess.check_output(['cat', '/proc/sys/kernel/hostname'])", OTHER_HOST),
    "kernel": ("platform.release()", OTHER_KERNEL),
    "kernel from os": ("os.uname().release", OTHER_KERNEL),
    "cores": ("len(os.sched_getaffinity(0))", {"prefix": ONE_CORE}),
    "cores from /proc": ("re.findall('Cpus_allowed_list.*', open('/proc/self/status').read())", {"prefix": ONE_CORE}),
    "group": ("os.getgid()", OTHER_GROUP),
    "user's name": ("getpass.getuser()", {"env": {"USER": "someone"}}),
    "home": ("os.path.expanduser('~')", {"env": {"HOME": "/var"}}),
    "TMPDIR": ("tempfile.gettempdir()", {"env": {"TMPDIR": "/var/tmp"}}),
    "cgroup limit": ("glob.glob('/sys/fs/cgroup/memory.max')", {"prefix": after(*CGROUP_LIMIT)}),
    "limit on memory": ("resource.getrlimit(resource.RLIMIT_AS)", {"prefix": ["prlimit", f"--as={1 << 40}"]}),
    "permission": (
        "os.access('/var', os.W_OK)",
        {"prefix": after(bind("/var", "/var"), "mount -o remount,bind,ro /var")},
    ),
}
IMPORTS = "import getpass, glob, os, platform, re, resource, socket, subprocess, sysconfig, tempfile"


@needs_namespaces
@needs_two_cores
@pytest.mark.parametrize("name", KEPT)
def test_what_a_module_keeps_of_the_machine_is_the_new_machines(lab, name):
    expression, elsewhere = KEPT[name]
    lab.install("library.py", f"{IMPORTS}\nVALUE = {expression}")
    lab.write("main.py", "import library\nprint(library.VALUE)")
    lab.bare(lab.glowplug, "warm", "--", PYTHON, "main.py")
    here = lab.again()
    assert lab.again(level=None, **elsewhere).stdout != here.stdout


@needs_namespaces
@needs_two_cores
def test_one_that_has_asked_none_of_it_holds_when_all_of_it_changes(lab, tmp_path):
    uses = "platform.system(), platform.machine(), sysconfig.get_config_vars(), tempfile.TemporaryFile().close()"
    lab.install("library.py", f"{IMPORTS}\n{uses}")
    shown = "platform.uname(), tempfile.gettempdir(), site.USER_SITE, sysconfig.get_config_var('userbase')"
    lab.check(f"import library, site\n{IMPORTS}\nprint({shown})", env={"SLURM_JOB_ID": "1001"})
    prefix = [
        *after(rename_host("elsewhere"), *CGROUP_LIMIT),
        *OTHER_KERNEL["prefix"],
        *OTHER_GROUP["prefix"],
        *ONE_CORE,
    ]
    variables = {"SLURM_JOB_ID": "1002", "HOME": "/var", "USER": "someone", "TMPDIR": "/var/tmp"}
    assert lab.again(prefix=prefix, env=variables).served_by == "snapshot"
    assert len(lab.prepared()) == 1


def test_an_install_that_is_reached_by_a_link_holds_no_secret(lab):
    lab.bare(PYTHON, "-m", "venv", "--without-pip", lab.folder / "real")
    (lab.folder / "link").symlink_to(lab.folder / "real")
    lab.write(lab.folder / "real/etc/public.conf", "")
    lab.install("library.py", "import sys\nopen(sys.prefix + '/etc/public.conf').close()")
    script = lab.write("main.py", "import library")
    assert lab.cold_then_hot(lab.folder / "link/bin/python", script).served_by == "snapshot"


def test_packages_in_another_home_are_found(lab, tmp_path):
    lab.check("import importlib.util\nprint(bool(importlib.util.find_spec('mine')))", env={"HOME": "/var"})
    folder = lab.bare(PYTHON, "-c", "import site; print(site.USER_SITE)", env={"HOME": str(tmp_path)}).stdout.strip()
    lab.write(f"{folder}/mine.py", "")
    assert lab.again(level="plain", env={"HOME": str(tmp_path)}).stdout == "True\n"


@needs_namespaces
def test_a_cheap_module_that_asks_stops_standing_in_the_way(lab):
    lab.install("named.py", "import socket\nHOST = socket.gethostname()")
    lab.install("heavy.py", "import time\ntime.sleep(0.3)")
    lab.check("import heavy, named\nprint(named.HOST)")
    assert lab.again(level="plain", **OTHER_HOST).reason_ids[0] == "machine_changed"
    assert lab.again(prefix=after(rename_host("third"))).stdout == "third\n"


THREADS = """
    import os, threading, numpy, torch, torch._dynamo.package, torch._inductor.config
    def show():
        print(torch.get_num_threads(), torch.__config__.parallel_info())
    show()
    thread = threading.Thread(target=show)
    thread.start(), thread.join()
    print(torch._inductor.config.compile_threads, torch._dynamo.config.debug_dir_root)
    folder = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    print(folder, folder and os.path.isdir(folder), vars(torch._dynamo.package.DynamoCache))
    torch.manual_seed(0)
    print(torch.rand(1 << 20).sum().item())
"""


@needs_namespaces
@needs_two_cores
@pytest.mark.parametrize("built_on", [ONE_CORE, pytest.param([], marks=pytest.mark.slow)], ids=["few", "many"])
def test_pytorch_sizes_its_pools_and_finds_its_folders_anew(lab, tmp_path, built_on):
    script = lab.write("main.py", THREADS)
    private_memory = after("mount -t tmpfs none /dev/shm", '"$@" > /dev/null', "ls /dev/shm", "exit")
    assert lab.bare(lab.glowplug, "warm", "--", PYTHON, script, prefix=[*private_memory, *built_on]).stdout == ""
    (tmp_path / "job").mkdir()
    job = {"prefix": [] if built_on else ONE_CORE, "env": {"TMPDIR": str(tmp_path / "job"), "USER": "someone"}}
    ours = lab.run(PYTHON, script, cwd=tmp_path / "job", **job)
    assert ours.served_by == "snapshot", ours.reason
    assert ours == lab.bare(PYTHON, script, cwd=tmp_path / "job", **job)


def compile_library(path, source, *flags):
    path.parent.mkdir(exist_ok=True)
    subprocess.run(["gcc", "-xc", "-", "-shared", "-fPIC", "-o", path, *flags], input=source, text=True, check=True)
    return str(path)


@needs_two_cores
def test_gnu_openmp_has_the_new_count_in_every_thread(lab):
    gomp = subprocess.check_output(["gcc", "-print-file-name=libgomp.so.1"], text=True).strip()
    lab.install("library.py", f"import ctypes\ncount = ctypes.CDLL({os.path.realpath(gomp)!r}).omp_get_max_threads")
    source = "import library, threading\nthreading.Thread(target=lambda: print(library.count())).start()"
    assert lab.check(source, prefix=ONE_CORE).stdout == "1\n"
    assert lab.again().stdout == f"{len(os.sched_getaffinity(0))}\n"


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
