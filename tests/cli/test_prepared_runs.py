"""What `trace` and `doctor` know of snapshots."""

import json

import pytest


@pytest.fixture
def prepared(lab):
    lab.install("library.py", "VALUE = 1")
    lab.install("late.py", "import time\nopen('out/log', 'w').close()\ntime.sleep(0.1)")
    lab.write("main.py", "import library\nimport late\nprint(library.VALUE)")
    lab.cold_then_hot("python", "main.py")
    return [each["path"] for each in lab.prepared()]


@pytest.mark.parametrize("words", [[], ["run"], ["run", "--level", "fork", "--"]], ids=" ".join)
def test_trace_leaves_the_run_its_snapshot_and_says_what_it_lacked(lab, prepared, words):
    result = lab.bare("glowplug", "trace", "glowplug", *words, "python", "main.py")
    assert (result.status, result.stdout) == (0, "1\n")
    assert "in a snapshot" in result.stderr and "main.py:2" in result.stderr
    assert [each["path"] for each in lab.prepared()] == prepared


def test_a_bare_command_is_traced_in_full_though_it_has_a_snapshot(lab, prepared):
    result = lab.bare("glowplug", "trace", "--json", "trace.json", "python", "main.py")
    assert "snapshot" not in result.stderr
    assert "late" in [each["package"] for each in json.loads((lab.work / "trace.json").read_text())["imports"]]


def test_doctor_counts_snapshots(lab, prepared):
    assert json.loads(lab.bare("glowplug", "doctor", "--json").stdout)["facts"]["snapshots"].startswith("1 (")
