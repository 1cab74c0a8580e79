"""`glowplug cache`: what one machine has warmed serves another."""

import json
import random
import shutil
import subprocess
import sys

import pytest

from support.ptx import write_images


def files_of(node):
    return {path: path.read_bytes() for top in (node.home, node.cache) for path in top.rglob("*") if path.is_file()}


@pytest.fixture
def cache(glowplug):
    def run(node, *arguments):
        done = node.run(glowplug, "cache", "--json", *arguments)
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        return {**result, **{holding["kind"]: holding["entries"] for holding in result["holdings"]}}

    return run


@pytest.fixture
def origin(make_node, glowplug, cache, tmp_path):
    """A node that has a profile, bytecode and three kernels, and has exported them."""
    node = make_node()
    node.site, node.bundle = tmp_path / "site-packages", tmp_path / "warm.glowplug"
    node.images = write_images(tmp_path / "images", 3)
    node.site.mkdir()
    (node.site / "used.py").write_text("x = '/not/the/source.py'\n")
    variables = {"PYTHONPATH": str(node.site), "PYTHONDONTWRITEBYTECODE": "1"}
    node.run(glowplug, "run", "--level=plain", sys.executable, "-c", "import used", **variables)
    for command in (["status", "--wait"], ["stop"], ["warm", node.images]):
        assert node.run(glowplug, *command).returncode == 0
    exported = cache(node, "export", node.bundle)
    assert (exported["profile"], exported["bytecode"], exported["kernel"]) == (1, 1, 3)
    return node


def test_a_like_machine_takes_everything_and_compiles_nothing(origin, make_node, cache, glowplug):
    node = make_node()
    taken = cache(node, "import", origin.bundle)
    assert (taken["profile"], taken["bytecode"], taken["kernel"], taken["left"]) == (1, 1, 3, [])
    assert subprocess.run(["diff", "-r", origin.cache / "bytecode-1", node.cache / "bytecode-1"]).returncode == 0
    assert cache(node, "import", origin.bundle)["already_here"] == 5
    assert node.run(glowplug, "warm", origin.images).returncode == 0
    assert node.logged("compiled") == []


def test_what_does_not_fit_is_left_with_its_reason(origin, make_node, cache, glowplug):
    for settings, why in [
        ({"driver": 570}, "compiled by driver 580.65.06, and this is 570.65.06"),
        ({"capability": 86}, "compiled for sm_90, and this is sm_86"),
        ({"gpus": 0}, "this machine has no GPU"),
    ]:
        taken = cache(make_node(**settings), "import", origin.bundle)
        assert (taken["profile"], taken["left"]) == (1, [{"kind": "kernel", "entries": 3, "why": why}])
    shutil.rmtree(origin.site)
    text = make_node().run(glowplug, "cache", "import", origin.bundle).stdout
    for what in ("1 profile", "1 bytecode file"):
        assert f"Left {what}: made for the Python install {origin.site}, which is not here" in text


def test_a_damaged_file_changes_nothing(origin, make_node, glowplug):
    node, sound, chance = make_node(), origin.bundle.read_bytes(), random.Random(1)
    places = [0, 15, len(sound) - 1, len(sound) - 40, *chance.sample(range(len(sound)), 30)]
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in places]
    for content in [*flipped, *(sound[:at] for at in places), sound + b"\n"]:
        origin.bundle.write_bytes(content)
        done = node.run(glowplug, "cache", "import", origin.bundle)
        assert done.returncode == 2 and "Nothing was imported" in done.stderr
    assert files_of(node) == {}


def test_imports_may_run_at_once(origin, make_node, glowplug, cache):
    node = make_node()
    ranks = [subprocess.Popen([glowplug, "cache", "import", origin.bundle], env=node.variables) for _ in range(6)]
    assert [rank.wait() for rank in ranks] == [0] * 6
    entries = [path for path in files_of(node) if path.parent.name != "warmed-1"]
    assert len(entries) == cache(node, "import", origin.bundle)["already_here"] == 5


def test_clear_leaves_the_drivers_own_cache(origin, cache):
    assert cache(origin, "clear")["profile"] == 1
    shown = cache(origin, "show")
    assert (shown["profile"], shown["bytecode"], shown["kernel"]) == (0, 0, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export"], "FILE is missing"),
        (["clear", "x"], "takes no file"),
        (["export", "absent/x"], "cannot write absent/x"),
        (["export", "home"], "not an ordinary file"),
        (["import", "absent"], "Nothing was imported"),
    ],
)
def test_bad_usage(make_node, glowplug, arguments, message):
    done = make_node().run(glowplug, "cache", *arguments)
    assert done.returncode == 2 and message in done.stderr
