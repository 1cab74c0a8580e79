"""`why` names what was not ready, what it cost, the user's line, and what to change."""

import pytest

from support.lab import PYTHON

SLOW_THREAD = (
    "import threading, time\nthreading.Thread(target=time.sleep, args=(9,), daemon=True).start()\ntime.sleep(%s)"
)


def why(lab, *command):
    result = lab.bare(lab.glowplug, "why", *(["--", *command] if command else []))
    assert (result.status, result.stderr) == (0, "")
    return result.stdout


def test_before_any_run(lab):
    assert "There has been no run" in why(lab)
    lab.write("main.py", "open('ran', 'w')")
    assert "no run of" in why(lab, PYTHON, "main.py")
    assert lab.why() == {"schema": 1, "command": None, "level": None, "served_by": None, "reasons": []}
    assert not (lab.work / "ran").exists()


def test_a_late_module_comes_with_its_cause_its_line_and_its_cost(lab):
    lab.install("inner.py", SLOW_THREAD % 0.3)
    lab.install("outer.py", "import inner")
    lab.check("import json\nimport outer")
    lab.stop()
    [reason] = lab.why()["reasons"]
    assert (reason["id"], reason["seconds"] >= 0.3) == ("late_module", True)
    assert all(part in reason["evidence"] for part in ("outer", "inner", "thread", "main.py:2"))
    assert reason["fix"] in why(lab)


@pytest.mark.parametrize(
    ("last_line", "named"),
    [("library.kept = open('out/a secret.log', 'w')", "*.log"), ("library.kept = library.Last()", "library.Last")],
)
def test_a_whole_shutdown_comes_with_its_cause_and_its_cost(lab, last_line, named):
    slow = "class Last:\n    def __del__(self): len([])\ntable = [[each] for each in range(1_000_000)]"
    lab.install("library.py", slow)
    lab.check(f"import library\n{last_line}")
    [reason] = lab.why()["reasons"]
    assert (reason["id"], named in reason["evidence"], "secret" in reason["evidence"]) == ("slow_exit", True, False)
    assert reason["seconds"] > 0


@pytest.mark.parametrize("body", ["pass", "return", "'Nothing to do.'"])
def test_a_finaliser_that_does_nothing_costs_no_whole_shutdown(lab, body):
    lab.install(
        "library.py", f"class Last:\n    def __del__(self): {body}\ntable = [[each] for each in range(1_000_000)]"
    )
    lab.check("import library\nlibrary.kept = library.Last()")
    assert lab.why()["reasons"] == []


def test_what_a_child_has_lost_is_told_until_it_is_no_longer_started(lab):
    lab.install("library.py", SLOW_THREAD % 0.15)
    lab.write("trial.py", "import library")
    lab.check("import os, sys\nsys.argv[1:] or os.system(sys.executable + ' trial.py')")
    [reason] = lab.why()["reasons"]
    assert (reason["id"], f"in its child {lab.work}/trial.py" in reason["evidence"]) == ("late_module", True)
    assert lab.again("alone").reason_ids == ()


def test_a_given_command_is_explained_and_not_the_last(lab):
    lab.install("library.py", "import os\nos.environ.get('OMP_NUM_THREADS')")
    lab.check("import library")
    lab.again(level="plain", env={"OMP_NUM_THREADS": "3"})
    lab.run("true")
    assert lab.why()["reasons"][0]["id"] == "not_python"
    [reason] = lab.why(PYTHON, "main.py")["reasons"]
    assert (reason["id"], "OMP_NUM_THREADS" in reason["evidence"]) == ("variable_changed", True)


def test_status_counts_runs_and_names_commands(lab):
    lab.check("import json")
    lab.again()
    status = lab.wait()
    assert status["runs"]["by_level"] == {"plain": 1, "fork": 2}
    assert status["runs"]["by_reason_id"]["first_run"] == 1
    assert "main.py" in status["snapshots"][0]["commands"][0]


def test_one_line_on_a_terminal_points_to_why_once(lab):
    lab.install("library.py", SLOW_THREAD % 1.1)
    lab.write("main.py", "import library")
    pointed = []
    for _ in range(4):
        pointed.append("glowplug why" in lab.on_terminal(PYTHON, "main.py"))
        lab.wait()
    assert (pointed[0], sum(pointed)) == (False, 1)


@pytest.mark.parametrize(
    ("typed", "meant"), [("stauts", "status"), ("docter", "doctor"), ("wyh", "why"), ("Trace", "trace")]
)
def test_a_mistyped_command_gets_the_nearest(lab, typed, meant):
    assert f"Did you mean `glowplug {meant}`?" in lab.bare(lab.glowplug, typed).stderr


@pytest.mark.parametrize(("value", "is_cured"), [("1", True), ("0", False)])
def test_a_late_module_is_tried_once_more_when_a_variable_that_it_asks_for_is_set(lab, value, is_cured):
    lab.install("noisy.py", "import os, time\ntime.sleep(0.1)\nos.getenv('QUIET') == '1' or os.write(2, b'hello')")
    lab.check("import noisy")
    assert "keep it quiet" in lab.why()["reasons"][0]["fix"]
    lab.again(env={"QUIET": value})
    assert ("late_module" not in lab.again(env={"QUIET": value}).reason_ids) == is_cured
    built = {each["path"] for each in lab.prepared()}
    for env in {}, {"QUIET": value}, {"UNRELATED": "1"}:
        lab.again(env=env)
    assert {each["path"] for each in lab.prepared()} == built
