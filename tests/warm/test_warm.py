"""`glowplug warm`, against the stand-in driver and real interpreters."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.lab import eventually, is_alive
from support.machine import environment
from support.ptx import ptx_text, write_images
from support.slow_mount import can_mount, slow_mount

needs_fuse = pytest.mark.skipif(not can_mount(), reason="needs FUSE")


@pytest.fixture
def warm(glowplug):
    def run(node, *arguments, status=0, **variables):
        done = node.run(glowplug, "warm", "--json", *arguments, **variables)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path / "images", 6)


def test_each_image_is_compiled_once_in_several_processes(make_node, warm, images):
    node = make_node(compile_ms=150)
    (images / "link.ptx").symlink_to("k0.ptx")
    result = warm(node, "--jobs=3", images)
    assert (result["ptx"]["images"], result["ptx"]["compiled"], result["variables"]) == (6, 6, {})
    assert len(node.logged("compiled")) == 6
    assert 1 < len({process for _, process in node.logged("compiled")}) <= 3

    contexts = node.logged("context")
    assert warm(node, images)["ptx"]["compiled"] == 6
    assert node.logged("context") == contexts
    next(node.home.glob(".nv/ComputeCache/*/*/*")).unlink()
    warm(node, images)
    assert len(node.logged("compiled")) == 7


def test_a_driver_newer_than_glowplug_is_used_with_a_note(glowplug, make_node, images):
    node = make_node(cuda_version=14000, driver=700)
    done = node.run(glowplug, "warm", images)
    assert (done.returncode, len(node.logged("compiled"))) == (0, 6)
    assert "The driver for CUDA 14.0 is newer than glowplug knows" in done.stderr


def test_the_longest_image_goes_first(make_node, warm, images):
    (images / "z.ptx").write_text(ptx_text("z", steps=50))
    node = make_node()
    warm(node, "--jobs=1", images)
    sizes = [size for size, _ in node.logged("compiled")]
    assert sizes[0] > sizes[1] and len(sizes) == 7


def test_a_real_old_library_needs_compiling_on_a_new_gpu_only(make_node, warm):
    library = environment("cuda10.2") / "lib/libcurand.so.10"
    new, old = make_node(capability=90), make_node(capability=75)
    assert warm(new, library)["ptx"]["compiled"] == 10
    assert warm(old, library)["ptx"]["images"] == 0
    assert old.logged("context") == []


def test_an_interrupted_warm_leaves_no_process_and_resumes(make_node, glowplug, warm, images):
    node = make_node(compile_ms=200)
    with subprocess.Popen([glowplug, "warm", "--jobs=1", images], env=node.variables) as first:
        eventually(lambda: node.logged("compiled"))
        first.send_signal(signal.SIGTERM)
    eventually(lambda: not is_alive(node.logged("context")[0][1]))
    assert len(node.logged("compiled")) < 6
    assert warm(node, images)["ptx"]["compiled"] == len(node.logged("compiled")) == 6


def test_a_terminal_gets_a_progress_bar(make_node, glowplug, images):
    shown = make_node(compile_ms=60).shown_on_terminal(glowplug, "warm", "--jobs=1", images)
    assert "Compiling PTX for sm_90 [###" in shown and "\r\x1b[KDisk" in shown


def test_an_unwritable_cache_is_replaced_unless_the_user_chose_it(make_node, glowplug, warm, images):
    node = make_node()
    (node.home / ".nv").write_text("not a folder")
    assert warm(node, images)["variables"] == {"CUDA_CACHE_PATH": str(node.cache / "jit")}
    assert len(list(node.cache.glob("jit/*/*/*"))) == 6
    assert node.run(glowplug, "run", "printenv", "CUDA_CACHE_PATH").stdout == f"{node.cache / 'jit'}\n"
    done = node.run(glowplug, "warm", images, CUDA_CACHE_PATH=str(node.home / ".nv/mine"))
    assert done.returncode == 2 and "cannot be written" in done.stderr


def test_ranks_share_one_warm_up(make_node, glowplug, images):
    node = make_node(compile_ms=30)
    ranks = [subprocess.Popen([glowplug, "warm", "--jobs=1", images], env=node.variables) for _ in range(4)]
    assert [rank.wait() for rank in ranks] == [0] * 4
    assert (len(node.logged("compiled")), len(node.logged("context"))) == (6, 1)


def test_a_gpu_in_exclusive_mode_gets_one_process(make_node, warm, images):
    result = warm(make_node(exclusive=1, compile_ms=30), "--jobs=4", images)["ptx"]
    assert (result["compiled"], result["processes"]) == (6, 1)


def test_a_new_driver_needs_no_context_unless_the_gpus_differ(make_node, warm, images):
    alike = make_node(cuda_version=13000, gpus=2, exclusive=1, compile_ms=100)
    result = warm(alike, "--jobs=3", images)["ptx"]
    assert (len(alike.logged("compiled")), alike.logged("context")) == (6, []) and result["processes"] > 1
    mixed = make_node(cuda_version=13000, gpus=2, other_capability=86)
    warm(mixed, "--jobs=1", images)
    assert [device for device, _ in mixed.logged("context")] == [0, 1]


@pytest.mark.parametrize("cuda_version", [12080, 13000])
def test_a_bad_image_is_named_and_the_rest_are_compiled(make_node, warm, images, cuda_version):
    (images / "crash.ptx").write_text(ptx_text("crash_the_compiler"))
    (images / "invalid.ptx").write_text(ptx_text("bad", extra="not_an_instruction;\n"))
    result = warm(make_node(cuda_version=cuda_version), "--jobs=1", images, status=1)
    problems = {Path(problem["path"]).name: problem["what"] for problem in result["problems"]}
    assert "crashed" in problems["crash.ptx"] and "218" in problems["invalid.ptx"]
    assert result["ptx"]["compiled"] == 6


def test_no_gpu_is_no_failure_and_a_broken_driver_is(make_node, glowplug, warm, images):
    assert "no GPU" in warm(make_node(gpus=0), images)["ptx"]["skipped"]
    for fault in ({"cuda_error": 802}, {"context_error": 802}):
        done = make_node(**fault).run(glowplug, "warm", images)
        assert done.returncode == 1 and "error 802" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.so"], "cannot read absent.so"),
        (["--jobs=0", "."], "--jobs takes a number"),
        (["--python=/bin/true"], "not a Python interpreter"),
        (["--", "absent"], "command not found"),
    ],
)
def test_bad_input(make_node, glowplug, arguments, message):
    done = make_node().run(glowplug, "warm", *arguments)
    assert done.returncode == 2 and message in done.stderr


def test_a_chosen_cache_is_kept_and_made_to_work(make_node, glowplug, images):
    node = make_node()
    chosen = {"CUDA_CACHE_PATH": str(node.folder / "mine"), "CUDA_CACHE_MAXSIZE": "100", "CUDA_CACHE_DISABLE": "1"}
    text = node.run(glowplug, "warm", images, **chosen).stdout
    assert text.endswith("  unset CUDA_CACHE_DISABLE\n  export CUDA_CACHE_MAXSIZE=4294967296\n")
    assert len(list(node.folder.glob("mine/*/*/*"))) == 6


@needs_fuse
def test_a_remote_cache_is_copied_to_a_local_one(make_node, warm, images):
    node = make_node()
    warm(node, images / "k0.ptx")
    with slow_mount(node.home, node.folder / "nfs", delay_ms=0) as mount:
        result = warm(node, images, HOME=str(mount.path))
    assert result["variables"] == {"CUDA_CACHE_PATH": str(node.cache / "jit")}
    assert len(node.logged("compiled")) == len(list(node.cache.glob("jit/*/*/*"))) == 6


@pytest.fixture
def profiled(make_node, glowplug):
    """A node that has run a program once. The program imports `used`, and `unused` is installed beside it."""
    node = make_node()
    node.site = node.folder / "site-packages"
    node.site.mkdir()
    for name in ("used", "unused"):
        (node.site / f"{name}.py").write_text("open('ran', 'w').close()\n")
    node.variables.update(PYTHONPATH=str(node.site))
    node.command = [sys.executable, "-c", "import used"]
    assert node.run(glowplug, "run", "--level=plain", *node.command, PYTHONDONTWRITEBYTECODE="1").returncode == 0
    node.run(glowplug, "status", "--wait")
    node.run(glowplug, "stop")
    (node.folder / "ran").unlink()
    return node


def test_a_profile_limits_the_work_and_nothing_is_run(profiled, warm):
    assert warm(profiled, "--", *profiled.command)["bytecode"]["in_place"] == 1
    assert [path.name.split(".")[0] for path in profiled.site.glob("__pycache__/*")] == ["used"]
    assert not (profiled.folder / "ran").exists()


def test_cached_bytecode_is_the_same_entry_that_run_makes(profiled, warm):
    folder = profiled.cache / "bytecode-1"
    made_by_run = sorted(path.name for path in folder.iterdir())
    shutil.rmtree(folder)
    assert warm(profiled, "--", *profiled.command, PYTHONDONTWRITEBYTECODE="1")["bytecode"]["in_cache"] >= 1
    assert sorted(path.name for path in folder.iterdir()) == made_by_run
    assert not (profiled.site / "__pycache__").exists()


def test_a_whole_environment(make_node, warm, images):
    node = make_node()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", node.folder / "venv"], check=True)
    package = next(node.folder.glob("venv/lib/*/site-packages")) / "package"
    shutil.copytree(images, package)
    (package / "good.py").write_text("x = 1\n")
    (package / "bad.py").write_text("print 1\n")
    (node.folder / "mine.py").write_text("x = 1\n")
    result = warm(node, "--python", node.folder / "venv/bin/python")
    assert [path.name.split(".")[0] for path in package.glob("__pycache__/*")] == ["good"]
    assert not (node.folder / "__pycache__").exists()
    assert result["bytecode"]["left"] >= 1 and result["ptx"]["compiled"] == 6


@needs_fuse
def test_a_library_and_what_it_needs_are_read_ahead(make_node, warm, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    # Only the first array is in a section that the loader must read.
    (source / "big.c").write_text("char written[3 << 20] = {1}; const char unread[16 << 20] = {1};")
    build = ["gcc", "-shared", "-fPIC"]
    subprocess.run([*build, "big.c", "-o", "libbig.so"], cwd=source, check=True)
    needing = ["-xc", "/dev/null", "-L.", "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lbig", "-o", "module.so"]
    subprocess.run([*build, *needing], cwd=source, check=True)
    with slow_mount(source, tmp_path / "mount", delay_ms=0, cache_s=60) as mount:
        warm(make_node(), mount.path / "module.so")
        eventually(lambda: mount.bytes_read >= 3 << 20)
        assert mount.bytes_read < 6 << 20
