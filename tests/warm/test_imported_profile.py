"""After `cache import`, a fresh machine's first run needs no observed run before it, where that is safe."""

import os
import shutil

import pytest

from support.lab import PYTHON, Lab, eventually
from support.slow_mount import can_mount, slow_mount

SHOW = "import os, sys\nimport library\nprint(library.VALUE, sys.argv[1:])\n"


@pytest.fixture
def lab(glowplug, tmp_path):
    lab = Lab(glowplug, tmp_path)
    lab.install("library.py", "import json, os\nVALUE = os.environ.get('SETTING')")
    yield lab
    lab.stop()


def move_to_fresh_machine(lab, source, *arguments, **options):
    lab.write("main.py", source)
    lab.again(*arguments, level="plain", **options)
    lab.wait()
    lab.stop()
    bundle = lab.folder / "bundle"
    assert lab.bare(lab.glowplug, "cache", "export", bundle).status == 0
    stored = b"".join(path.read_bytes() for path in lab.home.glob("cache/profiles/*"))
    shutil.rmtree(lab.home)
    assert lab.bare(lab.glowplug, "cache", "import", bundle).status == 0
    return stored


def test_the_first_run_is_a_fork_whatever_its_arguments_and_variables(lab):
    stored = move_to_fresh_machine(lab, SHOW, "secret-argument", env={"SETTING": "secret-value"})
    assert b"import=library" in stored and b"secret-" not in stored
    assert lab.again("other", env={"SETTING": "new"}).stdout == "new ['other']\n"
    lab.again("third", env={"SETTING": "new"})
    assert len(lab.wait()["templates"]) == 1


def test_ranks_share_one_template(lab):
    move_to_fresh_machine(lab, SHOW)
    ranks = [lab.start(PYTHON, "main.py", str(rank)) for rank in range(4)]
    assert [rank.communicate()[0] for rank in ranks] == [f"None ['{rank}']\n" for rank in range(4)]
    assert all('"fork"' in rank.report.read_text() for rank in ranks)
    assert len(lab.wait()["templates"]) == 1


@pytest.mark.parametrize(
    "preamble",
    [
        "import os, sys\nos.environ['SETTING'] = sys.argv[1]\n",
        "import sys\nsys.path.insert(0, sys.argv[1])\n",
    ],
)
def test_a_program_whose_imports_depend_on_its_arguments_is_observed(lab, preamble):
    move_to_fresh_machine(lab, preamble + SHOW, "first")
    lab.again("second", level="plain")


def test_an_import_that_reads_what_the_program_sets_is_left_to_the_run(lab):
    stored = move_to_fresh_machine(lab, "import decimal, os\nos.environ['SETTING'] = 'fixed'\n" + SHOW)
    assert b"import=decimal" in stored and b"import=library" not in stored
    assert lab.again().stdout == "fixed []\n"


def test_an_edited_program_is_observed(lab):
    move_to_fresh_machine(lab, SHOW)
    lab.write("main.py", "import os\nos.environ['SETTING'] = 'edited'\n" + SHOW)
    lab.again(level="plain")


@pytest.mark.skipif(not can_mount(), reason="needs FUSE")
def test_a_remote_install_is_read_ahead_instead(lab):
    with slow_mount(lab.site, lab.folder / "nfs/site-packages", delay_ms=0) as mount:
        lab.env["PYTHONPATH"] = str(mount.path)
        lab.install("library.py", "VALUE = 1")
        assert b"import=library" in move_to_fresh_machine(lab, SHOW)
        lab.again(level="plain")
        lab.stop()


def test_another_install_is_what_the_run_gets(lab):
    move_to_fresh_machine(lab, SHOW)
    lab.install("library.py", "print('loud'); VALUE = 2")
    assert lab.again().stdout == "loud\n2 []\n"


def test_a_run_that_is_waiting_for_the_template_goes_on_after_stop(lab):
    lab.install("library.py", "import os, time\ntime.sleep(float(os.environ.get('PAUSE', 0))); VALUE = 1")
    move_to_fresh_machine(lab, SHOW)
    client = lab.start(PYTHON, "main.py", env={"PAUSE": "0.7"})
    eventually(lambda: lab.status()["templates"])
    lab.stop()
    assert (client.communicate()[0], client.returncode) == ("1 []\n", os.EX_OK)
