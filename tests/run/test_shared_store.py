"""Where other machines and users find snapshots: a shared home, beside the install, or a bundle."""

import contextlib
import json
import os
import pty
import shlex
import shutil
import signal
import subprocess
import tempfile
import termios
from pathlib import Path

import pytest

from support.cold_volume import cold_volume, needs_volumes
from support.lab import PYTHON, eventually, is_alive
from support.machine import REPOSITORY
from support.nodes import after, bind, container, needs_namespaces, node
from support.slow_mount import can_mount, slow_mount

needs_mounts = pytest.mark.skipif(not can_mount(), reason="needs FUSE")
SAYS_IF_RESUMED = "print('.snapshot' in open('/proc/self/maps').read())"
CANARY = "canary-2b81d7e4"


@pytest.fixture
def cluster(lab, tmp_path):
    """`lab`, with its home on a file server. `lab.on(name)` moves it to a node."""
    (tmp_path / "server").mkdir()
    with slow_mount(tmp_path / "server", tmp_path / "home", delay_ms=0) as home:
        del lab.env["GLOWPLUG_HOME"]
        lab.env.update(HOME=str(home.path), XDG_RUNTIME_DIR=str(tmp_path))
        lab.server = home
        lab.shelf = home.path / ".cache/glowplug/snapshots"
        lab.install("library.py", "import decimal\nVALUE = 1")
        lab.write("main.py", "import library\nprint(library.VALUE)")
        glowplug = lab.glowplug

        def on(name):
            prefix = shlex.join([*node(tmp_path / name), glowplug])
            lab.glowplug = str(lab.write(tmp_path / f"on-{name}", f'#!/bin/sh\nexec {prefix} "$@"'))
            return lab

        lab.on = on
        yield lab
        lab.stop()


def preparer_in(lab):
    [preparer] = [
        pid
        for pid in lab.own_processes("HOME")
        if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"glowplug: preparer")
    ]
    return preparer


@needs_mounts
@needs_namespaces
class TestCluster:
    def test_a_node_finds_what_another_has_built(self, cluster):
        cluster.write("main.py", "print(__import__('lib' + 'rary').VALUE)")  # which no reading of it could tell
        cluster.on("first").same(PYTHON, "main.py", level="plain")
        cluster.wait()
        assert cluster.on("second").again().reason_ids == ()
        assert [Path(each["path"]).parent for each in cluster.prepared()] == [cluster.shelf]

    def test_warm_at_a_terminal_builds_for_a_job_that_has_none(self, cluster):
        cluster.install("library.py", "import os, shutil\nVALUE = os.isatty(2), shutil.get_terminal_size()")
        controller, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (50, 200))
        command = [cluster.on("login").glowplug, "warm", "--", PYTHON, "main.py"]
        subprocess.run(command, check=True, **cluster.options(stdin=terminal, stdout=terminal, stderr=terminal))
        os.close(controller), os.close(terminal)
        assert cluster.on("node").again().reason_ids == ()

    def test_of_many_ranks_one_builds(self, cluster):
        cluster.write("main.py", "import library, sys\nsys.stdin.read()")
        cluster.install("library.py", "import time\ntime.sleep(1)")
        with contextlib.ExitStack() as stack:
            for rank in range(6):
                variables = {"SLURM_JOB_ID": "7", "SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": "6"}
                options = cluster.options(env=variables, stdin=subprocess.PIPE)
                stack.enter_context(
                    subprocess.Popen([cluster.on(f"node{rank % 3}").glowplug, PYTHON, "main.py"], **options)
                )
            eventually(lambda: list(cluster.shelf.glob("*.history")), 60)
        cluster.wait()
        assert len(list(cluster.shelf.glob("*.snapshot"))) == 1
        cluster.on("fourth").again()

    def test_one_that_is_replaced_outlives_its_readers(self, cluster):
        cluster.on("login").bare(cluster.glowplug, "warm", "--", PYTHON, "main.py")
        [old] = cluster.shelf.glob("*.snapshot")
        cluster.on("first").again()
        cluster.wait()
        cluster.install("library.py", "VALUE = 2")
        cluster.on("second").bare(cluster.glowplug, "cache", "clear")
        assert not old.exists() and old.with_suffix(".retired").exists()
        os.utime(old.with_suffix(".lease"), (0, 0))
        cluster.bare(cluster.glowplug, "warm", "--", PYTHON, "main.py")
        assert not list(cluster.shelf.glob(f"{old.stem}.*"))
        assert cluster.on("first").again().stdout == "2\n"

    @pytest.mark.parametrize("what_happens", ["preparer_is_killed", "program_forks_a_daemon"])
    def test_it_outlives_a_reader_that_nobody_watches(self, cluster, what_happens):
        leave = "os.fork() and sys.exit()" if what_happens == "program_forks_a_daemon" else ""
        cluster.write("main.py", f"import library, os, sys\n{leave}\nsys.stdin.read()")
        cluster.bare(cluster.glowplug, "warm", "--", PYTHON, "main.py")
        [snapshot] = cluster.shelf.glob("*.snapshot")
        with subprocess.Popen([cluster.glowplug, PYTHON, "main.py"], **cluster.options(stdin=subprocess.PIPE)) as run:
            lease = eventually(lambda: next(cluster.shelf.glob("*.lease.*"), None))
            eventually(lambda: lease.stat().st_mtime > snapshot.stat().st_mtime + 7 * 24 * 3600)
            if leave:
                run.wait()
                cluster.wait()
            else:
                os.kill(preparer_in(cluster), signal.SIGKILL)
            os.utime(snapshot.with_suffix(".lease"), (0, 0))  # hours pass
            cluster.bare(cluster.glowplug, "cache", "clear")
            assert snapshot.with_suffix(".retired").exists()

    def test_a_job_that_is_cancelled_gives_its_lease_back(self, cluster):
        cluster.write("main.py", "import library, os, sys\nos.fork() or os._exit(0)\nsys.stdin.read()")
        cluster.bare(cluster.glowplug, "warm", "--", PYTHON, "main.py")
        with subprocess.Popen([cluster.glowplug, PYTHON, "main.py"], **cluster.options(stdin=subprocess.PIPE)) as run:
            lease = eventually(lambda: next(cluster.shelf.glob("*.lease.*"), None))
            preparer = preparer_in(cluster)
            eventually(lambda: lease.stat().st_mtime > cluster.folder.stat().st_mtime + 3600)
            os.kill(preparer, signal.SIGTERM)
            run.terminate()
        eventually(lambda: not is_alive(preparer))
        assert not list(cluster.shelf.glob("*.lease.*"))

    @pytest.mark.slow
    @pytest.mark.skipif(not shutil.which("slurmctld"), reason="needs Slurm")
    def test_the_ranks_of_a_slurm_job_resume_what_the_login_node_built(self, cluster, glowplug):
        cluster.write("main.py", f"import library\n{SAYS_IF_RESUMED}")
        cluster.on("login").bare(cluster.glowplug, "warm", "--", PYTHON, "main.py")
        slurm = ["unshare", "--net", REPOSITORY / "tests/warm/one_node_slurm.sh", cluster.folder / "slurm"]
        job = ["sbatch", "--wait", "--ntasks=4", "--output=log", "--wrap", f"srun {glowplug} {PYTHON} main.py"]
        assert cluster.bare(*job, prefix=[*node(cluster.folder / "compute"), *slurm]).status == 0
        assert (cluster.work / "log").read_text() == "True\n" * 4

    def test_a_cold_node_reads_only_what_a_run_touches(self, cluster):
        cluster.install("library.py", "VALUE, BULK = 1, bytes(range(256)) * 200_000")
        cluster.on("first").cold_then_hot(PYTHON, "main.py")
        cluster.wait()
        with open(next(cluster.shelf.glob("*.snapshot"))) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        before = cluster.server.bytes_read
        assert cluster.on("second").run(PYTHON, "main.py").served_by == "snapshot"
        assert 1 << 20 < cluster.server.bytes_read - before < 25 << 20

    def test_what_the_home_has_no_room_for_stays_on_the_node(self, cluster):
        cluster.on("login").bare(cluster.glowplug, "warm", "--", PYTHON, "main.py")
        cluster.again()
        [first] = cluster.shelf.glob("*.snapshot")
        os.link(cluster.folder / "server" / first.relative_to(cluster.folder / "home"), cluster.folder / "large")
        os.truncate(cluster.folder / "large", 1020 << 20)
        cluster.cold_then_hot(PYTHON, cluster.write("other.py", "import csv"))
        assert first.exists() and list((cluster.folder / "login").glob("glowplug-*/snapshots/*.snapshot"))


@needs_namespaces
@pytest.mark.skipif(not os.path.exists("/usr/bin/python3"), reason="needs a Python that any user can run")
class TestImage:
    @pytest.fixture
    def image(self, lab, glowplug):
        """An install that all can read, and beside it a folder that only root can."""
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            os.chmod(scratch, 0o755)
            image = Path(scratch, "image")
            subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", image], check=True)
            lab.glowplug, lab.python = shutil.copy(lab.glowplug, image / "bin"), image / "bin/python"
            lab.site = next(image.glob("lib/*/site-packages"))
            lab.install("library.py", "import decimal\nVALUE = 1")
            lab.private = Path(scratch, CANARY)
            lab.private.mkdir(0o700)
            lab.env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(lab.folder)}
            lab.env["XDG_RUNTIME_DIR"] = str(lab.folder)
            yield image
            lab.stop()
            lab.glowplug = glowplug

    @staticmethod
    def public_files(image):
        return {path: path.read_bytes() for path in image.glob("share/glowplug/*") if path.stat().st_mode & 0o044}

    def test_one_built_as_root_runs_as_anyone_from_a_read_only_filesystem(self, lab, image):
        source = f"import library, os\nprint(library.VALUE, os.getpid(), os.getuid())\n{SAYS_IF_RESUMED}"
        command, layer = [lab.python, lab.write(image / "main.py", source)], image.with_name("layer")
        assert lab.bare(lab.glowplug, "warm", "--", *command, umask=0o077).status == 0
        subprocess.run(["cp", "-a", image, layer], check=True)  # as a layer is unpacked
        variables = {"HOME": "/", "XDG_RUNTIME_DIR": None}
        result = lab.bare(lab.glowplug, *command, prefix=container((layer, image)), env=variables, cwd=image)
        assert (result.stdout, result.stderr) == ("1 1 65534\nTrue\n", "")
        assert lab.bare(lab.glowplug, "cache", "clear").status == 0
        assert not (image / "share/glowplug").exists()

    @pytest.mark.parametrize("what", ["script", "own module", "installed module"])
    def test_what_comes_from_a_private_folder_stays_private(self, lab, image, what):
        folder = lab.private / "site-packages" if what == "installed module" else lab.private
        lab.write(folder / "hidden.py", "import library")
        lab.env["PYTHONPATH"] = str(folder)
        script = folder / "hidden.py" if what == "script" else lab.write(image / "main.py", "import hidden, library")
        assert lab.bare(lab.glowplug, "warm", "--", lab.python, script).status == 0
        assert lab.run(lab.python, script).served_by == "snapshot"
        lab.wait()
        assert list(image.glob("share/glowplug/*.snapshot"))
        assert self.public_files(image) == {}

    def test_a_run_by_root_tells_others_nothing_of_its_files_and_variables(self, lab, image):
        lab.write(lab.private / "data", "1")
        os.symlink(lab.private, image / "link")
        shutil.copy(next(Path("/usr/lib").glob("*/libz.so.1")), lab.private / "libhidden.so")
        source = "import ctypes, os\nopen(os.readlink('link') + '/data').close()\nimport library\n"
        source += "os.getenv('ROOTS_VARIABLE')\nctypes.CDLL(os.readlink('link') + '/libhidden.so').zlibVersion()"
        command = [lab.python, lab.write(image / "main.py", source)]
        assert lab.bare(lab.glowplug, "warm", "--", *command, cwd=image).status == 0
        lab.write(image / "main.py", source + "  # an edit")
        result = lab.run(*command, cwd=image, env={"ROOTS_VARIABLE": "1"})
        assert (result.status, result.served_by) == (0, "snapshot")
        lab.wait()
        public = self.public_files(image)
        assert {path.suffix for path in public} == {".snapshot", ".history", ".footprint"}
        assert [path for path, data in public.items() if CANARY.encode() in data or b"ROOTS_VARIABLE" in data] == []


def test_other_files_in_a_linked_folder_of_snapshots_are_left_alone(lab):
    lab.check("import decimal")
    lab.wait()
    shelf, elsewhere = lab.home / "cache/snapshots", lab.folder / "scratch"
    shelf.rename(elsewhere)
    shelf.symlink_to(elsewhere)
    names = {"model.snapshot", "shell.history", "old.retired", "0123456789abcdef.bin", "0123456789abcdef" * 2 + ".pt"}
    for name in names:
        os.utime(lab.write(elsewhere / name, "the user's"), (0, 0))
    assert lab.bare(lab.glowplug, "cache", "clear").status == 0
    assert {path.name for path in elsewhere.iterdir()} == names


class TestBundle:
    @pytest.fixture
    def bundle(self, lab):
        lab.install("library.py", "import decimal\nBULK = bytes(range(256)) * 100_000")  # several pieces
        lab.check("print(len(__import__('lib' + 'rary').BULK))", CANARY, env={"TOKEN": CANARY})
        lab.wait()
        exported = json.loads(lab.bare(lab.glowplug, "cache", "export", "--json", "--snapshots", "bundle").stdout)
        assert [each["entries"] for each in exported["holdings"] if each["kind"] == "snapshot"] == [1]
        shutil.rmtree(lab.home)
        return lab.work / "bundle"

    def test_it_carries_snapshots_and_no_secret(self, lab, bundle):
        assert lab.bare(lab.glowplug, "cache", "import", bundle).status == 0
        assert [path for path in lab.home.rglob("*") if path.is_file() and CANARY.encode() in path.read_bytes()] == []
        assert list(lab.home.glob("cache/snapshots/*.footprint"))
        assert lab.again().served_by == "snapshot"
        assert json.loads(lab.bare(lab.glowplug, "cache", "import", "--json", bundle).stdout)["already_here"] == 2

    def test_damage_anywhere_is_refused_before_anything_is_written(self, lab, bundle):
        sound = bundle.read_bytes()
        for place in range(20, len(sound), len(sound) // 12):
            bundle.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
            result = lab.bare(lab.glowplug, "cache", "import", bundle)
            assert (result.status, "damaged" in result.stderr, lab.home.exists()) == (2, True, False)

    def test_an_import_keeps_to_the_cap(self, lab, bundle):
        result = lab.bare(lab.glowplug, "cache", "import", bundle, env={"GLOWPLUG_MAX_SNAPSHOT_DISK_MIB": "5"})
        assert "Left 1 snapshot: it would be larger than max_snapshot_disk_mib" in result.stdout


@needs_mounts
class TestColdDisk:
    @needs_volumes
    @needs_namespaces
    def test_a_new_cloud_machine_resumes_what_its_disk_image_holds(self, lab, tmp_path):
        image, disk = tmp_path / "image", tmp_path / "disk"
        disk.mkdir()
        lab.write(image / "site-packages/library.py", "import decimal")
        lab.write("main.py", f"import library\n{SAYS_IF_RESUMED}")
        lab.env.update(GLOWPLUG_HOME=str(disk / "state"), PYTHONPATH=str(disk / "site-packages"))
        lab.bare(lab.glowplug, "warm", "--", PYTHON, "main.py", prefix=after(bind(image, disk)))
        with cold_volume(image, disk, delay_ms=1):
            result = lab.bare(lab.glowplug, PYTHON, "main.py", prefix=node(tmp_path / "new"))
        lab.env["GLOWPLUG_HOME"] = str(lab.home)
        assert (result.stdout, result.stderr) == ("True\n", "")

    def test_weights_that_a_run_goes_through_are_read_ahead_and_a_sampled_data_set_is_not(self, lab, tmp_path):
        (tmp_path / "server").mkdir()
        for name in "weights", "data":
            (tmp_path / "server" / name).write_bytes(bytes(24 << 20))
        lab.write(
            "main.py",
            f"""
            import mmap, sys, time
            sys.stdin.readline()
            weights, data = (mmap.mmap((file := open(f"{tmp_path}/mount/{{name}}")).fileno(), 0, prot=1) for name in ("weights", "data"))
            print(sum(weights[::4096]), data[0])
            time.sleep(1)  # as a model is built from them
        """,
        )
        with slow_mount(tmp_path / "server", tmp_path / "mount", delay_ms=10):
            lab.run(PYTHON, "main.py")
            lab.wait()
        with slow_mount(tmp_path / "server", tmp_path / "mount", delay_ms=0) as mount:
            with subprocess.Popen([lab.glowplug, PYTHON, "main.py"], **lab.options(stdin=subprocess.PIPE)):
                eventually(lambda: mount.bytes_read >= 24 << 20)
            lab.wait()
            assert mount.bytes_read < 30 << 20
