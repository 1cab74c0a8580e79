import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.cuda_builds import call, inspect_json, library, run_inspect, tool
from support.packages import conda_package, tarred, wheel


def linked(path, *needed, rpath=None, runpath=None, containers=()):
    link = [*needed, *(f"-Wl,-rpath-link,{each.parent}" for each in needed)]
    link += [f"-Wl,--disable-new-dtags,-rpath,{rpath}"] if rpath else []
    link += [f"-Wl,--enable-new-dtags,-rpath,{runpath}"] if runpath else []
    return library(path, *containers, link=link)


def check(glowplug, *paths, status, **options):
    return inspect_json(glowplug, *paths, "--gpu", "80", "--self-contained", status=status, **options)


def suppliers(report):
    return {each["name"]: each["supplied_by"] for each in report["self_contained"]["declared"]}


def run_commands(report, folder, **variables):
    path = f"{Path(tool('auditwheel')).parent}:{os.environ['PATH']}"
    commands = "\n".join(report["self_contained"]["commands"])
    call("sh", "-e", "-c", commands, cwd=folder, env={**os.environ, "PATH": path, **variables})


def loads(path):
    return subprocess.run([sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(path)!r})"], env={}).returncode == 0


@pytest.mark.parametrize(
    ("top", "middle", "missing"),
    [
        ({"rpath": "$ORIGIN/libs"}, {}, []),
        ({"runpath": "${ORIGIN}/libs"}, {}, ["libleaf.so"]),
        ({"runpath": "/nowhere:$ORIGIN/libs"}, {"runpath": "$ORIGIN"}, []),
        ({"rpath": "$ORIGIN/libs"}, {"runpath": "/nowhere"}, ["libleaf.so"]),
        ({"rpath": "$ORIGINAL/libs"}, {"rpath": "$ORIGIN"}, ["libmiddle.so"]),
    ],
)
def test_search_paths_are_followed_as_the_loader_does(glowplug, tmp_path, top, middle, missing):
    leaf = linked(tmp_path / "app/libs/libleaf.so")
    path = linked(tmp_path / "app/top.so", linked(tmp_path / "app/libs/libmiddle.so", leaf, **middle), **top)
    assert re.findall(r"(\S+) => not found", call("ldd", path)) == missing
    members = {str(each.relative_to(tmp_path)): each.read_bytes() for each in tmp_path.rglob("*.so")}
    for given in (path, tmp_path / "app", wheel(tmp_path, "app", members)):
        assert check(glowplug, given, status=len(missing))["missing_libraries"] == missing
    run_commands(check(glowplug, tmp_path / "app", status=len(missing)), tmp_path)
    assert loads(path)


def test_what_only_this_machine_has_is_missing_until_it_is_copied(glowplug, tmp_path):
    leaf = linked(tmp_path / "build host/libleaf.so")
    middle = linked(tmp_path / "build host/libmiddle.so", leaf, runpath=leaf.parent)
    top = linked(tmp_path / "it's an app/top.so", middle, runpath=f"{middle.parent}:$ORIGIN/../build host:$ORIGIN")
    (top.parent / middle.name).symlink_to(middle)
    report = check(glowplug, top.parent, status=1, env={"LD_LIBRARY_PATH": str(leaf.parent)})
    assert report["missing_libraries"] == ["libleaf.so", "libmiddle.so"]
    run_commands(report, tmp_path)
    shutil.rmtree(leaf.parent)
    assert loads(top)
    assert check(glowplug, top.parent, status=0)["missing_libraries"] == []


def test_the_commands_make_a_wheel_that_installs_offline(glowplug, tmp_path):
    runtime = Path(tool("nvcc")).parents[1] / "lib/libcudart.so.13"
    helper = linked(tmp_path / "stubs/libhelper.so")
    extension = linked(tmp_path / "ext.so", runtime, helper, rpath="$ORIGIN/../helper", containers=["sm_80"])
    driver_user = linked(tmp_path / "user.so", linked(tmp_path / "stubs/libcuda.so.1"))
    wheel(tmp_path / "index", "helper", {"helper/libhelper.so": helper.read_bytes()}, tag="any")
    members = {"demo/ext.so": extension.read_bytes(), "demo/user.so": driver_user.read_bytes()}
    path = wheel(tmp_path, "demo", members, requires=["helper"])

    report = check(glowplug, path.name, status=1, cwd=tmp_path, env={"LD_LIBRARY_PATH": str(runtime.parent)})
    assert report["missing_libraries"] == ["libcudart.so.13"]
    assert suppliers(report) == {"libhelper.so": "helper"}
    run_commands(report, tmp_path, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(tmp_path / "index"))

    after = check(glowplug, tmp_path / "wheelhouse", status=0)
    assert (after["missing_libraries"], after["verdicts"]) == ([], {"sm_80": "native"})
    install = report["self_contained"]["commands"][-1].partition("there: ")[2]
    run_commands({"self_contained": {"commands": [f"{install} --target installed"]}}, tmp_path)
    assert loads(tmp_path / "installed/demo/ext.so")
    assert (
        str(tmp_path / "installed/demo")
        in re.search(r"libcudart.*", call("ldd", tmp_path / "installed/demo/ext.so"))[0]
    )


def test_declared_dependencies_are_told_apart(glowplug, tmp_path):
    names = ["libcublas.so.12", "libcudart.so.12", "libcudnn.so.9", "libnccl.so.2", "libnppc.so.12"]
    code = linked(tmp_path / "ext.so", *(linked(tmp_path / "stubs" / name) for name in names)).read_bytes()
    requires = [
        "NVIDIA_cublas_cu12 (==12.4.5.8) ; platform_system == 'Linux'",
        "nvidia-cuda-runtime-cu11",
        'nvidia-cudnn-cu12; extra == "full"',
        "nvidia-nccl-cu12; sys_platform == 'win32'",
        "cuda-toolkit[npp,cufft]==12.8.1",
    ]
    report = check(glowplug, wheel(tmp_path, "demo", {"ext.so": code}, requires), status=1)
    assert suppliers(report) == {"libcublas.so.12": "nvidia-cublas-cu12", "libnppc.so.12": "cuda-toolkit"}
    assert report["missing_libraries"] == ["libcudart.so.12", "libcudnn.so.9", "libnccl.so.2"]
    assert "PyPI has it in nvidia-cuda-runtime-cu12" in "".join(report["self_contained"]["commands"])

    (tmp_path / "p.conda").write_bytes(conda_package({"lib/ext.so": code}, ["cuda-cudart >=12.4,<13.0a0", "cudnn 9.*"]))
    report = check(glowplug, tmp_path / "p.conda", status=1)
    assert suppliers(report) == {"libcublas.so.12": "cudnn", "libcudart.so.12": "cuda-cudart", "libcudnn.so.9": "cudnn"}


@pytest.fixture(scope="module")
def cuda_user(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda_user")
    names = ["libcublas.so.13", "libcudnn.so.9", "libcupti.so.13", "libcurand.so.10"]
    return linked(folder / "ext.so", *(linked(folder / name) for name in names)).read_bytes()


@pytest.mark.parametrize(
    ("kind", "dependency", "supplied"),
    [
        ("wheel", "torch==2.16.0", "cublas cudnn cupti"),
        ("wheel", "torch>=2.4", "cublas cudnn cupti"),
        ("wheel", "torch (>=2.4, <2.15)", "cublas cudnn cupti curand"),
        ("wheel", "torch~=2.14.0", "cublas cudnn cupti curand"),
        ("wheel", "torch~=2.14", "cublas cudnn cupti"),
        ("wheel", "cuda-toolkit==13.*", ""),
        ("wheel", "nvidia-cusolver", "cublas"),
        ("conda", "pytorch >=2.16", "cublas cudnn cupti curand"),
        ("conda", "libcudnn >=9.10,<10.0a0", "cublas cudnn"),
        ("conda", "cuda-toolkit 13.0.*", "cublas cupti curand"),
        ("conda", "cuda-libraries-dev", "cublas curand"),
        ("conda", "libcublas >=12.4,<13.0a0", ""),
    ],
)
def test_what_a_dependency_is_known_to_bring(glowplug, tmp_path, cuda_user, kind, dependency, supplied):
    path = wheel(tmp_path, "demo", {"ext.so": cuda_user}, [dependency])
    if kind == "conda":
        path.write_bytes(conda_package({"lib/ext.so": cuda_user}, [dependency]))
    report = check(glowplug, path, status=int(len(supplied.split()) < 4), env={"PATH": ""})
    assert [name[3:].partition(".")[0] for name in suppliers(report)] == supplied.split()


def test_installed_packages_supply_one_another(glowplug, tmp_path):
    core = linked(tmp_path / "libcore.so")
    code = linked(tmp_path / "ext.so", core).read_bytes()
    for name, members, requires in [
        ("framework", {"framework/libcore.so": core.read_bytes()}, []),
        ("careful", {"careful/ext.so": code}, ["framework"]),
        ("careless", {"careless/ext.so": code}, []),
    ]:
        shutil.unpack_archive(wheel(tmp_path, name, members, requires), tmp_path / "site-packages", "zip")
    report = check(glowplug, "site-packages", status=1, cwd=tmp_path)["self_contained"]
    assert [each["needed_by"] for each in report["declared"] + report["missing"]] == [
        ["site-packages/careful/ext.so"],
        ["site-packages/careless/ext.so"],
    ]


def test_links_and_patched_files_in_a_package(glowplug, tmp_path):
    dependency = linked(tmp_path / "libdep.so.1")
    top = library(tmp_path / "top.so", link=[dependency], padding=20 << 20)
    call(tool("patchelf"), "--set-rpath", "$ORIGIN/../lib", top)
    members = {"bin/top.so": top.read_bytes(), "lib/libdep.so.1.2": dependency.read_bytes()}
    for links, missing in (({"lib/libdep.so.1": "libdep.so.1.2"}, []), ({}, ["libdep.so.1"])):
        (tmp_path / "p").write_bytes(tarred({**members, **links}, "w:gz"))
        assert check(glowplug, tmp_path / "p", status=len(missing))["missing_libraries"] == missing


def test_the_least_glibc_and_driver(glowplug, tmp_path):
    (tmp_path / "r.c").write_text("#include <sys/random.h>\nlong draw(char* p) { return getrandom(p, 1, 0); }")
    path = library(tmp_path / "lib.so", "compute_80", isa="8.4", link=["-fPIC", tmp_path / "r.c"])
    assert "The target needs at least: glibc 2.25, driver 550.54.14." in (
        run_inspect(glowplug, path, "--gpu", "90", "--self-contained").stdout
    )
