"""doctor with a COMMAND, whose trace adds measured seconds."""

import json
import socket

import pytest

from support.staging import install_torch


def test_a_slow_import_is_measured_and_the_arguments_stay_private(account):
    (account.site / "plots.py").write_text("import time\nend = time.time() + 1.3\nwhile time.time() < end: pass\n")
    (account.work / "train.py").write_text("import plots\nprint('hello')\nraise SystemExit(3)\n")
    report = account.doctor("--", "python", "train.py", "--token", "hunter2")
    finding = report.finding("heavy-import")
    assert "plots" in finding["evidence"]
    assert finding["seconds"] >= 1
    assert report["facts"]["run_status"] == "3"
    assert "did not start CUDA" in report.skipped["cudnn-search"]
    assert "hunter2" not in json.dumps(report)


def test_a_finding_of_the_machine_gets_the_runs_seconds(account):
    torch = install_torch(account.site)
    (torch / "__init__.py").write_text("".join(f"def f{n}(a): return [a + b for b in a]\n" for n in range(25_000)))
    account.variables["PYTHONDONTWRITEBYTECODE"] = "1"
    assert account.doctor().finding("no-bytecode")["seconds"] is None
    assert account.cure("no-bytecode", "--", "python", "-c", "import torch")["seconds"] > 0.1


def test_the_scripts_own_folder_and_interpreter_are_examined(account):
    install_torch(account.site, "2.5.1")
    project = install_torch(account.home / "project", "1.0.0").parent
    (project / "train").write_text("#!/usr/bin/env python\n")
    (project / "train").chmod(0o755)
    assert account.doctor().causes == []
    assert account.doctor("--", project / "train").causes == ["shadowed-install"]
    assert account.doctor("--", "sh", "-c", "python -c pass")["facts"]["package.torch"].startswith("2.5.1")


def test_a_library_that_only_the_run_reveals(account, old_kernels):
    assert account.doctor("--gpu", "H100").causes == []
    script = f"import ctypes; ctypes.CDLL({str(old_kernels)!r})"
    assert account.doctor("--gpu", "H100", "--", "python", "-c", script).causes == ["ptx-jit"]


def test_an_endless_command_still_gives_a_report(account):
    report = account.doctor("--limit", "0.3s", "--", "sleep", "600")
    assert report["facts"]["run_status"] == "cut short"
    assert "python" not in report["facts"]


def test_a_wait_is_named_and_a_child_s_arguments_stay_private(account):
    (account.work / "train.py").write_text("import os\nos.system('sleep 1.1; : --token hunter2')\n")
    report = account.doctor("--", "python", "train.py")
    assert "child process `sh ...` (train.py:2)" in report.finding("long-wait")["evidence"]
    assert "(train.py:2)" in report["facts"]["run_longest_parts"]
    assert "hunter2" not in json.dumps(report)


def test_a_compiler_s_time_is_not_put_on_caches_that_it_never_used(account):
    install_torch(account.site)
    account.variables["TORCHINDUCTOR_CACHE_DIR"] = "/dev/null/inductor"
    (account.work / "nvcc").write_text("#!/bin/sh\nsleep 1.1")
    (account.work / "nvcc").chmod(0o755)
    finding = account.doctor("--", "python", "-c", "import os; os.system('./nvcc')").finding("compile-cache")
    assert "nvcc" in finding["evidence"] and "Inductor" not in finding["evidence"]
    assert "glowplug doctor" not in finding["fix"]


@pytest.mark.parametrize("is_installed", [True, False])
def test_run_is_offered_only_for_an_import_that_it_would_do_ahead(account, is_installed):
    folder = account.site if is_installed else account.work
    (folder / "plots.py").write_text("import time\nend = time.time() + 1.1\nwhile time.time() < end: pass\n")
    (account.work / "train.py").write_text("import plots\n")
    report = account.doctor("--", "python", "train.py")
    assert ("glowplug run" in report.finding("heavy-import")["fix"]) == is_installed


@pytest.fixture
def late_import(account):
    """train.py imports one package that can be prepared, and one that cannot."""
    work = "import time\nend = time.time() + {}\nwhile time.time() < end: pass\n"
    (account.site / "tables.py").write_text(work.format(0.3))
    connect = "import socket; socket.socket().connect_ex(('127.0.0.1', {}))\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        (account.site / "plots.py").write_text(connect.format(server.getsockname()[1]) + work.format(1.05))
        (account.work / "train.py").write_text("import tables\nimport plots\n")
        yield
    account.run("glowplug", "stop")


def test_a_run_under_glowplug_is_explained_as_why_does(account, late_import):
    assert account.doctor("--", "glowplug", "python", "train.py").causes == []
    account.run("glowplug", "status", "--wait", check=True)
    report = account.doctor("--", "glowplug", "run", "--level", "fork", "--", "python", "train.py")
    why = json.loads(account.run("glowplug", "why", "--json", "--", "python", "train.py").stdout)
    assert (report["facts"]["run_level"], why["level"]) == ("fork", "fork")
    assert report.causes == [why["reasons"][0]["id"]]
    assert why["reasons"][0]["evidence"].startswith("plots")
    assert why["reasons"][0]["evidence"].replace(str(account.home), "~") in report["findings"][0]["evidence"]
    assert "-- glowplug" not in json.dumps(report)
    assert "glowplug run" not in account.doctor("--", "python", "train.py").finding("heavy-import")["fix"]


def test_another_of_glowplug_s_commands_is_refused(account):
    done = account.run("glowplug", "doctor", "--", "glowplug", "status")
    assert (done.returncode, "`glowplug status` is no program" in done.stderr) == (2, True)
