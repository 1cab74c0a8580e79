"""What doctor promises of every report, and how it takes bad input."""

import getpass
import json
import re
import socket

import pytest

from support.machine import REPOSITORY, has_gpu
from support.staging import install_torch


def ids_in(report):
    return [each["id"] for each in report["findings"] + report["skipped"]] + report["passed"]


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.skipif(has_gpu(), reason="the GPU tests cover this machine")
def test_a_healthy_install_with_no_gpu_has_no_warning(account):
    account.use_own_python()
    report = account.doctor()
    assert report.causes == []
    assert {"no-driver", "cpu-only-build"} <= {finding["id"] for finding in report["findings"]}
    assert {"shadowed-install", "slow-filesystem", "missing-library"} <= set(report["passed"])
    assert {"ptx-jit", "no-persistence", "heavy-import"} <= set(report.skipped)


def test_a_healthy_install_with_a_gpu_has_no_warning_and_is_left_as_it_was(account, old_kernels):
    install_torch(account.site, needs=[old_kernels])
    account.add_driver(capability=86)
    before = snapshot(account.folder)
    report = account.doctor()
    assert report.causes == []
    assert {name for name, why in report.skipped.items() if "needs a run" not in why} <= {"iommu"}
    assert snapshot(account.folder) == before


def test_each_id_is_answered_once_and_has_a_section_in_the_manual(account):
    sections = re.findall(r"^### `(.+)`$", (REPOSITORY / "docs/causes.md").read_text(), re.MULTILINE)
    assert sorted(ids_in(account.doctor())) == sorted(sections)


def test_without_python_its_checks_are_skipped(account):
    account.variables["PATH"] = "/nowhere"
    assert {"no-bytecode", "shadowed-install", "slow-filesystem"} <= set(account.doctor().skipped)


def test_the_json_names_no_one_and_holds_no_secret(account):
    user, host = getpass.getuser(), socket.gethostname().split(".")[0]
    install_torch(account.site)
    other = install_torch(account.folder / f"scratch/{user}/{host}", "1.0.0").parent
    account.add_driver()
    secrets = {"HF_TOKEN": "hunter2", "NCCL_KEY": "hunter2", "OMP_NUM_THREADS": "hunter2"}
    account.variables.update(secrets, PYTHONPATH=f"{other}:/hunter2", CUDA_VISIBLE_DEVICES="GPU-00000000-5ec2")
    text = json.dumps(account.doctor())
    for private in ["hunter2", "5ec2", account.home.name, f"/{user}/", f"/{host}/"]:
        assert private not in text
    account.cure("shadowed-install")


def test_a_file_name_cannot_steer_the_terminal(account):
    install_torch(account.site)
    account.variables["PYTHONPATH"] = str(install_torch(account.folder / "\x1b[2J", "1.0.0").parent)
    done = account.run(account.glowplug, "doctor", "--verbose")
    assert "warning: shadowed-install" in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"Here is mine:\n```json\n{text}```\nThanks\n".encode(),
    ],
)
def test_a_report_is_read_however_it_was_saved(account, save):
    account.variables["CUDA_CACHE_PATH"] = "/var/tmp/caché"
    saved = account.folder / "saved.json"
    saved.write_bytes(save(account.run(account.glowplug, "doctor", "--json").stdout))
    assert account.doctor("--compare", saved)["differences"] == []
    account.variables.update(CUDA_MODULE_LOADING="EAGER", CUDA_HOME="/opt")
    text = account.run(account.glowplug, "doctor", "--compare", saved).stdout.split("What differs")[1]
    assert text.index("eager-loading") < text.index("variable.CUDA_MODULE_LOADING") < text.index("variable.CUDA_HOME")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "no JSON"),
        ('\n{"schema": 1,\n"findings": [', "line 3"),
        ('{"schema": 1, "phases": [], "findings": []}', "not a report"),
        ('{"schema": 2, "findings": [], "skipped": []}', "schema"),
        ('{"schema": 1, "findings": [{"id": 3}], "skipped": []}', "must be string"),
        ('{"a":' + "[" * 100_000, "nested"),
        (" " * 2_000_000, "over 1 MiB"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_to_compare_with(account, content, complaint):
    (account.work / "theirs").write_text(content)
    done = account.run(account.glowplug, "doctor", "--compare", "theirs")
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot compare with theirs" in done.stderr
    assert complaint in done.stderr


@pytest.mark.parametrize(
    ("arguments", "variables", "complaint"),
    [
        (["--python", "python9"], {}, "python9: command not found"),
        (["--python", "/bin/true"], {}, "not a Python interpreter"),
        ([], {"PYTHONHOME": "/nowhere"}, "Fatal Python error"),
        (["--python", "./hangs", "--timeout", "0.05"], {}, "did not start within"),
        (["--compare", "absent"], {}, "No such file"),
        (["--compare", "/dev/zero"], {}, "over 1 MiB"),
        (["--gpu", "Voodoo"], {}, "Voodoo"),
        (["--driver", "new"], {}, "not a driver version"),
        (["--timeout", "long"], {}, "--timeout"),
        (["--limit", "5"], {}, "needs a COMMAND"),
        (["--", "absent"], {}, "absent: command not found"),
    ],
)
def test_bad_input_is_named(account, arguments, variables, complaint):
    (account.work / "hangs").write_text("#!/bin/sh\nexec sleep 60\n")
    (account.work / "hangs").chmod(0o755)
    account.variables.update(variables)
    done = account.run(account.glowplug, "doctor", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr
