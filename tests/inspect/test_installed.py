"""Packages that are named, or pinned as dependencies, and found in the Python on PATH."""

import json
import shutil

import pytest

from support.cuda_builds import inspect_json, library, run_inspect
from support.packages import wheel
from support.staging import Account


@pytest.fixture
def account(glowplug, tmp_path):
    return Account(glowplug, tmp_path)


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    return library(tmp_path_factory.mktemp("code") / "lib.so", "sm_80").read_bytes()


def install(account, name, members, requires=()):
    shutil.unpack_archive(wheel(account.folder, name, members, requires), account.site, "zip")


def files_of(account, name):
    report = inspect_json(account.glowplug, name, "--gpu", "80", env=account.variables, cwd=account.work)
    return [file["path"].rpartition("/")[2] for file in report["files"]]


def test_a_package_comes_with_what_it_depends_on(account, code):
    requires = ["toolkit[blas]>=1", 'plug_in; extra == "cuda"', "absent", "windows; sys_platform == 'win32'"]
    install(account, "Fast_Arrays_cu13", {"fast/__init__.py": b"raise SystemExit(9)", "fast/core.so": code}, requires)
    install(account, "toolkit", {}, ["blas; extra == 'blas'", "fft; extra == 'fft'", "fast-arrays-cu13"])
    for name in ("blas", "fft", "plug_in", "windows", "unrelated"):
        install(account, name, {f"vendor/{name}.so": code})
    for name in ("fast-arrays-cu13", "Fast_Arrays_CU13", "fast", "Fast"):
        assert files_of(account, name) == ["core.so", "blas.so", "plug_in.so"], name
    text = run_inspect(account.glowplug, "fast", "--gpu", "90", env=account.variables).stdout
    assert f"fast is fast-arrays-cu13 1.0 as {account.prefix}/bin/python has it, with 3 packages" in text

    (account.work / "fast").mkdir()
    assert files_of(account, "fast") == []


def test_a_package_of_condas_and_one_with_no_record(account, code):
    module = (account.site / "torch/__init__.py").relative_to(account.prefix)
    records = {"pytorch": ([str(module)], ["libtorch 2.*"]), "libtorch": (["lib/libtorch_cuda.so"], [])}
    (account.prefix / "conda-meta").mkdir()
    for name, (files, depends) in records.items():
        record = {"name": name, "version": "2.1", "files": files, "depends": depends}
        (account.prefix / f"conda-meta/{name}-2.1-0.json").write_text(json.dumps(record))
    for path in (account.prefix / module, account.prefix / "lib/libtorch_cuda.so", account.folder / "mine/ops.so"):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(code)
    (account.folder / "mine/__init__.py").touch()
    account.variables["PYTHONPATH"] = str(account.folder)
    assert files_of(account, "torch") == files_of(account, "PyTorch") == ["libtorch_cuda.so"]
    assert files_of(account, "mine") == ["ops.so"]


def test_a_name_that_is_neither_file_nor_package(account):
    done = run_inspect(account.glowplug, "torch", "--gpu", "80", env=account.variables)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"no such file, and {account.prefix}/bin/python has no such package" in done.stderr


@pytest.mark.parametrize(
    ("pin", "missing"),
    [("==1.0", ["libcublas.so.13"]), ("==1", ["libcublas.so.13"]), ("==2.16.0", ["libcurand.so.10", "libmine.so"])],
)
def test_a_pinned_release_that_is_installed_is_judged_by_its_own_records(account, pin, missing):
    install(account, "torch", {"torch/lib/libmine.so": b""}, ["nvidia-curand"])
    needs = [library(account.folder / name) for name in ("libcublas.so.13", "libcurand.so.10", "libmine.so")]
    extension = library(account.folder / "ext.so", link=needs).read_bytes()
    path = wheel(account.work, "demo", {"ext.so": extension}, [f"torch{pin}"])
    report = inspect_json(account.glowplug, path, "--gpu", "80", "--self-contained", env=account.variables, status=1)
    assert [each.name for each in needs if each.name in report["missing_libraries"]] == missing
