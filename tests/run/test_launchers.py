"""glowplug before a program that is not Python, and that starts one."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from support.descendants import add_job, check_resumed, starts
from support.lab import PYTHON
from support.machine import REPOSITORY, environment
from support.packages import wheel

COMMANDS = {
    "bash": ["bash", "job.sh"],
    "sh": ["sh", "job.sh"],
    "make": ["make", "-s", "train"],
    "chain": ["timeout", "60", "nice", "env", "ONE=1", "xargs", PYTHON, "job.py"],
}

NAMES_IN_A_JOB = "sorted(os.environ), os.environ['SLURM_JOB_NAME'], os.environ['_']"


@pytest.fixture
def lab(lab):
    add_job(lab)
    lab.write("job.sh", f"export CHOSEN=$(echo yes)\nenv\n{PYTHON} job.py 'a b' | cat\nexit 3")
    lab.write("Makefile", f"train:\n\tenv\n\t{PYTHON} job.py")
    return lab


@pytest.fixture
def uv(lab):
    lab.env.update(UV_CACHE_DIR=str(lab.folder / "uv"), UV_PYTHON=PYTHON, UV_OFFLINE="1", UV_NO_CONFIG="1")
    return str(environment("installers") / "bin/uv")


def compiled(lab, *flags):
    lab.write("it.c", "#include <stdio.h>\nint main(int c, char** v, char** e) { while (*e) puts(*e++); }")
    if not shutil.which("cc") or lab.bare("cc", "it.c", "-o", "it", *flags).status or lab.bare("./it").status:
        pytest.skip(f"cc cannot build with {flags}")
    return "./it"


@pytest.mark.parametrize("name", COMMANDS)
def test_the_python_behind_a_launcher_is_prepared(lab, name):
    assert check_resumed(lab, *COMMANDS[name]).level == "fork"


def test_one_liners_get_no_snapshot_and_are_soon_left_alone(lab):
    command = ["sh", "-c", f"for each in 1 2 3 4; do {PYTHON} -c 'import sys'; done"]
    lab.run(*command)
    assert lab.prepared() == []
    assert lab.same(*command, level="plain").reason_ids == ("little_to_gain",)


def test_the_users_own_preload_stays(lab):
    assert "LD_PRELOAD=libm.so.6\n" in check_resumed(lab, "bash", "job.sh", env={"LD_PRELOAD": "libm.so.6"}).stdout


def test_the_report_has_the_pythons_level_and_the_launchers_status(lab):
    assert check_resumed(lab, "bash", "job.sh", report=True).level == "fork"
    lab.bare(lab.glowplug, "run", "--level", "plain", "--report", "report.json", "bash", "job.sh")
    report = json.loads((lab.work / "report.json").read_text())
    assert (report["level"], report["reason_id"], report["exit"]) == ("plain", "setting", 3)
    assert not list((lab.home / "run/notes").iterdir())


def test_glowplug_under_a_launcher_under_glowplug(lab):
    command = ["sh", "-c", f"{lab.glowplug} {PYTHON} job.py; true"]
    expected = lab.bare(*command)
    starts(lab)
    lab.same(*command, level="fork", expected=expected)
    assert starts(lab) == ["resumed"]


def test_a_launcher_outlives_the_cache(lab):
    command = ["sh", "-c", f"rm -rf {lab.home}/cache; {PYTHON} job.py; env"]
    assert lab.same(*command, level=None).stderr == ""


@pytest.mark.parametrize("flag", ["-static", "-fsanitize=address"])
def test_a_program_that_cannot_take_a_library_is_left_alone(lab, flag):
    program = compiled(lab, flag)
    assert lab.same("sh", "-c", f"{program}; true", level="plain").stderr == ""
    assert lab.same(program, level="plain").reason_ids == ("not_followed",)


def test_why_says_what_to_type_for_srun(lab):
    lab.write("bin/srun", '#!/bin/sh\nexec "$@"')
    lab.same("bin/srun", PYTHON, "job.py", level="plain")
    [reason] = lab.why()["reasons"]
    assert (reason["id"], "srun ... glowplug python" in reason["fix"]) == ("not_followed", True)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("-n 2 --gres=gpu:1 -u --mem 1G env -i", "-n 2 --gres=gpu:1 -u --mem 1G GLOWPLUG run -- /usr/bin/env -i"),
        ("-J env -N1 --exclusive -- env", "-J env -N1 --exclusive -- GLOWPLUG run -- /usr/bin/env"),
        *((words, words) for words in ("--chdir / env", "--new env env", "env : env", "bin/srun", "nothing", "-n")),
    ],
)
def test_glowplug_goes_before_the_command_of_srun_if_that_is_sure(lab, words, expected):
    lab.write("bin/srun", '#!/bin/sh\necho "$@"')
    job = {"SLURM_JOB_NAME": "a", "SLURM_JOB_NODELIST": "node", "SLURMD_NODENAME": "node", "PATH": "/usr/bin"}
    command = [lab.glowplug, "sh", "-c", f"bin/srun {words} x"]
    assert lab.bare(*command, env=job).stdout == lab.bare("sh", "-c", f"echo {expected} x").stdout.replace(
        "GLOWPLUG", lab.glowplug
    )
    assert "glowplug" not in lab.bare(*command, env={**job, "SLURM_JOB_NODELIST": "node[1-2]"}).stdout


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("slurmctld") or os.geteuid() != 0, reason="needs Slurm and root")
def test_a_real_srun(lab):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", lab.folder / "venv"], check=True)
    shutil.copy(lab.glowplug, lab.folder / "venv/bin")
    job = (lab.work / "job.py").read_text().replace("list(os.environ.items())", NAMES_IN_A_JOB)
    lab.write("main.py", job + "import time; time.sleep(3)")  # nothing is built once a step has ended
    run = "srun -n 1 python main.py"
    steps = [f"{run} > out/bare", f"glowplug {run} > out/first", f"glowplug {run} > out/ours"]
    slurm = ["unshare", "--net", REPOSITORY / "tests/warm/one_node_slurm.sh", lab.folder / "slurm"]
    lab.env["PATH"] = f"{lab.folder}/venv/bin:{lab.env['PATH']}"
    done = lab.bare(*slurm, "bash", "-c", "; ".join(steps))
    assert done.files["ours"] == done.files["first"] == done.files["bare"], done
    assert starts(lab) == ["afresh", "afresh", "resumed"], lab.why()


@pytest.mark.parametrize("words", [["python", "job.py"], ["job.py"], ["inline.py"]], ids=" ".join)
def test_uv_run(lab, uv, words):
    lab.write("pyproject.toml", "[project]\nname = 'p'\nversion = '1'\nrequires-python = '>=3.8'")
    lab.write("inline.py", "# /// script\n# dependencies = []\n# ///\nimport job")
    lab.bare(uv, "run", "-q", *words)
    starts(lab)
    assert check_resumed(lab, uv, "run", "-q", *words).level == "fork"


def with_extra(lab, uv):
    members = {
        "extra.py": b"import sys\nPREFIX = sys.prefix\ndef main(): exec(open('main.py').read())",
        "extra-1.0.dist-info/entry_points.txt": b"[console_scripts]\nextra = extra:main",
    }
    return [uv, "run", "-q", "--no-project", "--with", wheel(lab.folder, "extra", members)]


@pytest.mark.parametrize("words", [["main.py"], ["extra"]], ids=" ".join)
def test_an_environment_for_one_run_is_prepared_and_still_new_each_time(lab, uv, words):
    lab.write(
        "main.py",
        """
        import extra, os, shutil, sys
        print(extra.PREFIX == sys.prefix == os.environ["VIRTUAL_ENV"], shutil.which("python").startswith(sys.prefix))
        print(sorted(os.listdir(sys.prefix)))
        open(sys.prefix + "/left behind", "x").close()
        """,
    )
    assert lab.cold_then_hot(*with_extra(lab, uv), *words).stdout.startswith("True True")
    assert len(lab.prepared()) == 1
    assert not list((lab.folder / "uv/builds-v0").glob(".tmp*"))


def test_runs_at_the_same_time_do_not_share_such_an_environment(lab, uv):
    lab.write("main.py", "import sys\nprint(sys.prefix, flush=True)\nsys.stdin.read()")
    command = [lab.glowplug, *with_extra(lab, uv), "main.py"]
    with ExitStack() as stack:
        prefixes = set()
        for _ in range(5):
            run = stack.enter_context(subprocess.Popen(command, **lab.options(stdin=-1, stdout=-1)))
            prefixes.add(run.stdout.readline())
        assert len(prefixes) == 5
        assert lab.run(*command[1:]).reason_ids == ("temporary_environment",)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["micromamba", "conda"])
def test_conda_run(lab, name):
    program = shutil.which(name) if name == "micromamba" else environment("launchers") / "bin/conda"
    if not program:
        pytest.skip("needs micromamba")
    lab.env["HOME"] = str(lab.folder)
    check_resumed(lab, program, "run", "-p", os.path.dirname(os.path.dirname(PYTHON)), "python", "job.py")


@pytest.mark.slow
def test_poetry_run(lab):
    lab.write("pyproject.toml", "[project]\nname = 'p'\nversion = '1'\n[tool.poetry]\npackage-mode = false")
    lab.env["HOME"] = str(lab.folder)
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", lab.work / ".venv"], check=True)
    check_resumed(lab, environment("launchers") / "bin/poetry", "run", "python", "job.py")


@pytest.mark.slow
@pytest.mark.parametrize("words", [[PYTHON, "job.py"], ["train"]], ids=["command", "task"])
def test_pixi_run(lab, words):
    lab.write("pixi.toml", f"[workspace]\nchannels = []\nplatforms = ['linux-64']\n[tasks]\ntrain = '{PYTHON} job.py'")
    lab.env["HOME"] = str(lab.folder)
    pixi = environment("launchers") / "bin/pixi"
    lab.bare(pixi, "install")
    check_resumed(lab, pixi, "run", "-q", *words)
