"""Where other machines and users find snapshots: a shared home, beside the install, or a bundle."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.cold_volume import cold_volume, needs_volumes
from support.lab import PYTHON, eventually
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


@needs_mounts
@needs_namespaces
class TestCluster:
    def test_a_node_finds_what_another_has_built(self, cluster):
        cluster.write("main.py", "print(__import__('lib' + 'rary').VALUE)")  # which no reading of it could tell
        cluster.on("first").same(PYTHON, "main.py", level="plain")
        cluster.wait()
        assert cluster.on("second").again().reason_ids == ()
        assert [Path(each["path"]).parent for each in cluster.prepared()] == [cluster.shelf]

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
def test_an_image_built_as_root_runs_as_anyone_from_a_read_only_filesystem(lab):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        image, layer = Path(scratch, "image"), Path(scratch, "layer")
        os.chmod(scratch, 0o755)
        subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", image], check=True)
        glowplug, python = shutil.copy(lab.glowplug, image / "bin"), image / "bin/python"
        lab.write(next(image.glob("lib/*/site-packages")) / "library.py", "import decimal\nVALUE = 1")
        script = lab.write(
            image / "main.py",
            "import library, os\nprint(library.VALUE, os.getpid(), os.getuid())\n"
            "print('.snapshot' in open('/proc/self/maps').read())",
        )
        lab.env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(lab.folder), "XDG_RUNTIME_DIR": str(lab.folder)}
        assert lab.bare(glowplug, "warm", "--", python, script, umask=0o077).status == 0
        subprocess.run(["cp", "-a", image, layer], check=True)  # as a layer is unpacked
        variables = {"HOME": "/", "XDG_RUNTIME_DIR": None}
        result = lab.bare(glowplug, python, script, prefix=container((layer, image)), env=variables, cwd=image)
        assert (result.stdout, result.stderr) == ("1 1 65534\nTrue\n", "")
        assert lab.bare(glowplug, "cache", "clear").status == 0
        assert not (image / "share/glowplug").exists()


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
