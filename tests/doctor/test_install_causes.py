"""Causes that lie in the Python environment."""

import ast
import os
import re
import signal
import subprocess
import sys
import time

import pytest

from support.machine import REPOSITORY, environment
from support.staging import build_library, install_record, install_torch


@pytest.mark.parametrize("place", ["user site", "PYTHONPATH", "current folder", "egg"])
def test_a_second_torch_that_wins(account, place):
    install_torch(account.site, "2.5.1")
    other = {"user site": account.user_site, "current folder": account.work}.get(place, account.home / "torch-1.egg")
    install_torch(other, "1.13.0")
    if place == "user site":
        account.allow_user_site()
    elif place == "PYTHONPATH":
        account.variables["PYTHONPATH"] = f"/opt/kept:{other}/"
    elif place == "egg":
        (account.site / "easy-install.pth").write_text(f"import sys; sys.path.insert(0, {str(other)!r})\n")

    evidence = account.cure("shadowed-install")["evidence"]

    assert evidence.index("gets 1.13.0") < evidence.index("hides 2.5.1")
    assert account.doctor()["facts"]["package.torch"].startswith("2.5.1 at ~/env/")
    assert account.variables.get("PYTHONPATH", "/opt/kept") == "/opt/kept"


def test_a_script_called_torch(account):
    install_torch(account.site)
    (account.work / "torch.py").write_text("open('ran', 'w')\n")
    assert "~/work/torch.py" in account.cure("shadowed-install")["evidence"]
    assert os.listdir(account.work) == ["unused_torch.py"]


def test_two_sets_of_metadata(account):
    install_torch(account.site, "2.5.1+cu124")
    install_record(account.site, "torch", "2.1.0")
    assert "pip may list 2.1.0" in account.cure("shadowed-install")["evidence"]
    assert [path.name for path in account.site.glob("*-info")] == ["torch-2.5.1+cu124.dist-info"]


def test_pip_over_conda(account):
    install_torch(account.site, "2.5.1")
    (account.prefix / "conda-meta").mkdir()
    (account.prefix / "conda-meta/pytorch-1.13.1-py3.12_cuda11.7_0.json").write_text("{}")
    report = account.doctor()
    assert report.causes == ["shadowed-install"]
    assert "conda lists 1.13.1" in report["findings"][0]["evidence"]


def test_an_environment_may_hide_the_one_that_it_is_based_on(account):
    install_torch(account.site, "2.1.0")
    base = install_torch(account.folder / "base/site-packages", "2.5.1").parent
    (account.site / "base.pth").write_text(f"{base}\n")
    assert account.doctor().finding("shadowed-install")["severity"] == "note"


@pytest.mark.parametrize("version", ["2.7", "3.8", "3.14"])
def test_each_python_is_understood(account, version):
    first, second = account.home / "first", account.home / "second"
    install_torch(first, "0.1.12")
    install_torch(second, "0.2.0")
    (account.work / "os.py").write_text("raise SystemExit('a local file was imported')\n")
    python = environment(f"python{version}") / "bin/python"
    account.variables.update(PYTHONPATH=f"{first}:{second}", PYTHONDONTWRITEBYTECODE="1")

    report = account.doctor("--python", python)
    assert report["facts"]["python"].startswith(version)
    assert report["facts"]["package.torch"] == "0.1.12 at ~/first/torch"
    assert "hides 0.2.0" in report.finding("shadowed-install")["evidence"]
    assert "no bytecode for torch" in report.finding("no-bytecode")["evidence"]

    account.run(python, "-m", "compileall", first, cwd="/", check=True)
    assert "for torch" not in str(account.doctor("--python", python).finding("no-bytecode"))
    os.utime(first / "torch/__init__.py", (1e9, 1e9))
    assert "outdated bytecode for torch" in account.doctor("--python", python).finding("no-bytecode")["evidence"]


def test_no_bytecode_where_writing_is_forbidden(account):
    install_torch(account.site)
    assert account.doctor().finding("no-bytecode")["severity"] == "note"
    account.variables["PYTHONDONTWRITEBYTECODE"] = "1"
    account.cure("no-bytecode")


def test_no_bytecode_in_a_read_only_install(account):
    install_torch(account.site)
    account.mount_privately('mount --bind -o ro "$1" "$1"', account.prefix)
    assert "None can be written" in account.cure("no-bytecode")["evidence"]


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_another_cudnn_displaces_the_installs_own(account, variable):
    torch = install_torch(account.site, needs=[build_library(account.folder / "libcudnn.so.9")])
    other = build_library(account.folder / "module/libcudnn.so.9", source="char older[9999] = {1};")
    account.variables[variable] = str(other) if variable == "LD_PRELOAD" else f"{other.parent}:/opt/kept"

    def really_loaded():
        script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
        return account.run("python", "-c", script, torch / "_C.abi3.so").stdout

    assert str(other) in really_loaded()
    assert "/module/libcudnn.so.9 over" in account.cure("wrong-library")["evidence"]
    assert str(other) not in really_loaded()


def test_a_library_path_that_supplies_what_the_install_lacks_is_fine(account):
    library = build_library(account.folder / "module/libcudnn.so.77")
    (install_torch(account.site, needs=[library]) / "lib" / library.name).unlink()
    assert account.doctor().causes == ["missing-library"]
    account.variables["LD_LIBRARY_PATH"] = str(library.parent)
    report = account.doctor()
    assert report.causes == []
    assert report["facts"]["library.libcudnn.so.77"].endswith("/module/libcudnn.so.77")


def test_an_older_cudnn_wheel_than_torch_asks_for(account):
    install_torch(account.site, requires=['nvidia-cudnn-cu13==9.19.0.56; platform_system == "Linux"'])
    install_record(account.site, "nvidia-cudnn-cu13", "9.2.0.1")
    finding = account.doctor()["findings"][0]
    assert (finding["id"], finding["severity"]) == ("wrong-library", "warning")
    assert finding["fix"].endswith("pip install --no-deps nvidia-cudnn-cu13==9.19.0.56\n")


def test_the_lock_of_a_killed_build(account):
    # A real build by torch, whose compiler never finishes.
    account.variables["XDG_CACHE_HOME"] = str(account.folder / "cache")
    compiler = account.folder / "c++"
    compiler.write_text('#!/bin/sh\ncase "$*" in *" -c "*) touch "$HOME/compiling"; sleep 300;; esac\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    script = "from torch.utils.cpp_extension import load_inline; load_inline('mine', '')"
    variables = {**account.variables, "CXX": str(compiler), "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    build = subprocess.Popen([sys.executable, "-c", script], env=variables, start_new_session=True)
    try:
        while not (account.home / "compiling").exists():
            assert build.poll() is None
            time.sleep(0.05)
        assert "stale-build-lock" in account.doctor()["passed"]
    finally:
        build.kill()
        build.wait()
        os.killpg(build.pid, signal.SIGTERM)  # ninja, which ends the compiler
    assert "/mine/lock" in account.cure("stale-build-lock")["evidence"]


def test_a_cpu_build_is_a_fault_only_where_there_is_a_gpu(account):
    install_torch(account.site, cuda=None)
    account.add_driver(gpus=0)
    assert account.doctor().finding("cpu-only-build")["severity"] == "note"
    account.add_driver(capability=61, driver=535, cuda_version=12020)
    report = account.doctor()
    assert report.causes == ["cpu-only-build"]
    assert report["findings"][0]["fix"].endswith("/cu126\n")


@pytest.mark.parametrize(("end", "step"), [(0, -1), (0, 0), (-1, 0), (-1, 1)])
def test_run_is_offered_for_just_the_jax_that_it_keeps_a_cache_for(account, end, step):
    adapter = (REPOSITORY / "python/glowplug/_agent/frameworks/jax.py").read_text()
    major, minor = ast.literal_eval(re.search("^CACHED_VERSIONS = (.*)", adapter, re.MULTILINE)[1])[end]
    (account.site / "jax").mkdir()
    (account.site / "jax/__init__.py").write_text("raise SystemExit('jax was imported')\n")
    install_record(account.site, "jax", f"{major}.{minor + step}.2")

    finding = account.doctor().finding("compile-cache")

    assert finding["severity"] == "note"
    assert ("`glowplug run`" in finding["fix"]) == (step == 0)
    account.paste(finding["fix"])
    assert "compile-cache" in account.doctor()["passed"]
