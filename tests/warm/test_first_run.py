"""`glowplug run` on a first start that has PTX to compile, against the stand-in driver."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.lab import eventually, is_alive
from support.ptx import fat_binary, ptx_text
from support.slow_mount import can_mount, slow_mount

IMAGES = 8
CUDA_10_2, CUDA_12_4 = "6.5", "8.4"
PROGRAM = """
import ctypes, os, signal, sys
signal.signal(signal.SIGCHLD, lambda *_: print("SIGCHLD"))
traces = [name for name in os.environ if "PRELOAD" in name or "PROBE" in name]
print(ctypes.CDLL(sys.argv[1]).load(int(sys.argv[2])), traces)
try:
    os.waitpid(-1, os.WNOHANG | 0x40000000)  # __WALL
except ChildProcessError:
    print("no child")"""

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.fixture
def build(tmp_path):
    """Enough PTX that a real driver would take seconds."""

    def run(isa=CUDA_10_2, flags=("-shared", "-fPIC")):
        texts = (ptx_text(f"k{index}", steps=10_000, isa=isa) for index in range(IMAGES))
        (tmp_path / "images.fatbin").write_bytes(b"".join(map(fat_binary, texts)))
        source = Path(__file__).with_name("old_library.c")
        subprocess.run(["gcc", *flags, source, "-o", "libold.so", "-ldl"], cwd=tmp_path, check=True)
        return tmp_path / "libold.so"

    return run


@pytest.fixture
def start(glowplug):
    def run(node, library, images=IMAGES, **variables):
        done = node.run(
            glowplug, "run", "--level=plain", sys.executable, "-c", PROGRAM, library, str(images), **variables
        )
        assert (done.returncode, done.stdout, done.stderr) == (0, "0 []\nno child\n", "")

    return run


def compiled_by_program(node):
    program = node.logged("context")[0][1]
    return [process for _, process in node.logged("compiled")].count(program)


def test_the_program_compiles_one_image_and_helpers_the_rest(make_node, build, start):
    node, library = make_node(compile_ms=50), build()
    start(node, library)
    assert (compiled_by_program(node), len(node.logged("compiled"))) == (1, IMAGES)
    assert len({process for _, process in node.logged("compiled")}) >= 3
    assert not any(is_alive(process) for _, process in node.logged("context"))

    contexts = len(node.logged("context"))
    start(node, library)
    assert (len(node.logged("context")), len(node.logged("compiled"))) == (contexts + 1, IMAGES)


def test_warm_finds_a_library_that_the_command_opened_itself(make_node, build, start, glowplug):
    node, library = make_node(), build()
    start(node, library, images=0)
    node.run(glowplug, "status", "--wait")
    assert node.run(glowplug, "warm", "--", sys.executable, "-c", PROGRAM).returncode == 0
    assert len(node.logged("compiled")) == IMAGES


def test_a_program_that_is_not_python(make_node, build, glowplug):
    node = make_node()
    assert node.run(glowplug, "run", build(flags=()), str(IMAGES)).returncode == 0
    assert (compiled_by_program(node), len(node.logged("compiled"))) == (1, IMAGES)


def test_a_lazy_library_is_left_to_the_program_unless_loading_is_eager(make_node, build, start):
    lazy, eager, library = make_node(), make_node(), build(CUDA_12_4)
    start(lazy, library, images=2)
    assert (len(lazy.logged("context")), len(lazy.logged("compiled"))) == (1, 2)
    start(eager, library, CUDA_MODULE_LOADING="EAGER")
    assert compiled_by_program(eager) == 1


@pytest.mark.parametrize(("settings", "variables"), [({"exclusive": 1}, {}), ({}, {"CUDA_CACHE_DISABLE": "1"})])
def test_the_program_does_it_all_where_nobody_can_help(make_node, build, start, settings, variables):
    node = make_node(**settings)
    start(node, build(), **variables)
    assert compiled_by_program(node) == len(node.logged("compiled")) == IMAGES


def test_helpers_of_a_new_driver_need_no_context(make_node, build, start):
    node = make_node(cuda_version=13000, exclusive=1)
    start(node, build())
    assert (len(node.logged("context")), compiled_by_program(node), len(node.logged("compiled"))) == (1, 1, IMAGES)


def test_helpers_leave_half_of_the_free_memory(make_node, build, start):
    node = make_node(used_mib=15 << 10, compile_ms=20)
    start(node, build())
    assert len(node.logged("context")) == 2


def test_ranks_share_the_help(make_node, build, glowplug):
    node, program = make_node(compile_ms=100), build(flags=())
    ranks = [subprocess.Popen([glowplug, "run", program, str(IMAGES)], env=node.variables) for _ in range(3)]
    assert [rank.wait() for rank in ranks] == [0] * 3
    # Each may have compiled the first image for itself. A rank that found it ready goes on to the second.
    assert IMAGES <= len(node.logged("compiled")) < IMAGES + 2 * len(ranks)


def test_a_terminal_gets_a_progress_bar_that_is_wiped(make_node, build, glowplug):
    shown = make_node(compile_ms=100).shown_on_terminal(glowplug, "run", build(flags=()), str(IMAGES))
    assert "Compiling PTX for sm_90 [###" in shown and shown.endswith("\r\x1b[K")


def test_helpers_die_with_the_program(make_node, build, glowplug):
    node = make_node(compile_ms=300)
    with subprocess.Popen([glowplug, "run", build(flags=()), str(IMAGES)], env=node.variables) as program:
        eventually(lambda: len(node.logged("context")) > 1)
        program.terminate()
    assert program.returncode == -signal.SIGTERM
    eventually(lambda: not any(is_alive(process) for _, process in node.logged("context")))
    assert len(node.logged("compiled")) < IMAGES


def test_a_cache_that_proved_too_small_is_enlarged(make_node, build, start, glowplug):
    node, small = make_node(), {"CUDA_CACHE_MAXSIZE": "1000"}
    limit = [glowplug, "run", shutil.which("printenv"), "CUDA_CACHE_MAXSIZE"]
    assert node.run(*limit, **small).stdout == "1000\n"
    start(node, build(), **small)
    assert node.run(*limit, **small).stdout == f"{1 << 32}\n"


@pytest.mark.skipif(not can_mount(), reason="needs FUSE")
def test_a_remote_cache_is_copied_to_a_local_one(make_node, build, start):
    node, library = make_node(), build()
    start(node, library, images=1)
    with slow_mount(node.home, node.folder / "nfs", delay_ms=0) as mount:
        start(node, library, HOME=str(mount.path))
    assert len(node.logged("compiled")) == len(list(node.cache.glob("jit/*/*/*"))) == IMAGES
