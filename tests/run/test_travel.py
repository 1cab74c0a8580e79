"""A snapshot holds on another machine or in another job, as far as its imports have not asked about the difference."""

import os
import subprocess

import pytest

from support.lab import PYTHON
from support.machine import environment
from support.nodes import ONE_CORE, after, bind, needs_namespaces, needs_two_cores, rename_host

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
    there = lab.again(level=None, **elsewhere)
    assert there.status == 0, there.stderr
    assert there.stdout != here.stdout


@needs_namespaces
@needs_two_cores
def test_one_that_has_asked_none_of_it_holds_when_all_of_it_changes(lab, tmp_path):
    lab.env["HOME"] = str(tmp_path)  # the real one may hold packages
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


@needs_namespaces
@needs_two_cores
@pytest.mark.parametrize("version", ["3.8", "3.14", "3.15"])
def test_the_standard_library_travels_in_old_and_new_pythons(lab, version):
    modules = "asyncio, concurrent.futures.process, ctypes, decimal, hashlib, lzma, sqlite3, ssl, urllib.request"
    command = [environment(f"python{version}") / "bin/python", lab.write("main.py", f"import {modules}")]
    lab.bare(*command)
    lab.cold_then_hot(*command)
    prefix = [*OTHER_HOST["prefix"], *OTHER_KERNEL["prefix"], *ONE_CORE]
    assert lab.same(*command, level="fork", prefix=prefix).served_by == "snapshot"
    assert lab.left_out() == ""


def test_an_install_that_is_reached_by_a_link_holds_no_secret(lab):
    lab.bare(PYTHON, "-m", "venv", "--without-pip", lab.folder / "real")
    (lab.folder / "link").symlink_to(lab.folder / "real")
    lab.write(lab.folder / "real/etc/public.conf", "")
    lab.install("library.py", "import sys\nopen(sys.prefix + '/etc/public.conf').close()")
    script = lab.write("main.py", "import library")
    assert lab.cold_then_hot(lab.folder / "link/bin/python", script).served_by == "snapshot"


def test_a_temporary_folder_that_an_import_chooses_stays_chosen(lab):
    lab.install("library.py", "import tempfile\ntempfile.tempdir = '/var/tmp'\ntempfile.gettempdir()")
    assert lab.check("import library, tempfile\nprint(tempfile.gettempdir())").stdout == "/var/tmp\n"


def test_packages_in_another_home_are_found(lab, tmp_path):
    if lab.bare(PYTHON, "-c", "import site; exit(not site.ENABLE_USER_SITE)").status:
        pytest.skip("a venv takes no packages from the home")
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


@needs_namespaces
def test_numpy_travels_also_when_a_lazy_loader_runs_it(lab):
    source = """
        import importlib.util, sys
        spec = importlib.util.find_spec("numpy")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        numpy = sys.modules["numpy"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(numpy)
        Array = numpy.ndarray
    """
    lab.install("library.py", source)
    lab.check("import library\nprint(library.numpy.ones(2))")
    assert lab.again(**OTHER_HOST).served_by == "snapshot"
    assert "library" in lab.prepared()[0]["imports"]


@needs_two_cores
@pytest.mark.parametrize(("library", "level"), [("", "fork"), ("pyarrow.cpu_count()", "plain")])
def test_arrows_allocator_does_not_tie_it_to_the_cores_but_its_pool_does(lab, library, level):
    lab.install("library.py", f"import pyarrow\n{library}")
    lab.write("main.py", "import library, pyarrow\nprint(pyarrow.cpu_count(), pyarrow.array(range(9)).sum())")
    command = [environment("writers") / "bin/python", "main.py"]
    lab.bare(*command)
    lab.cold_then_hot(*command)
    assert lab.same(*command, level=level, prefix=ONE_CORE).stdout == "1 36\n"


@needs_two_cores
def test_gnu_openmp_has_the_new_count_in_every_thread(lab):
    gomp = subprocess.check_output(["gcc", "-print-file-name=libgomp.so.1"], text=True).strip()
    lab.install("library.py", f"import ctypes\ncount = ctypes.CDLL({os.path.realpath(gomp)!r}).omp_get_max_threads")
    source = "import library, threading\nthreading.Thread(target=lambda: print(library.count())).start()"
    assert lab.check(source, prefix=ONE_CORE).stdout == "1\n"
    assert lab.again().stdout == f"{len(os.sched_getaffinity(0))}\n"
