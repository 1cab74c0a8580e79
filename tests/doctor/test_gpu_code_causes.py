"""Causes that lie in what nvcc built, and in the driver's cache of compiled PTX."""

import os
import shutil

import pytest

from support.cuda_builds import fatbin
from support.machine import environment
from support.staging import build_kernel, install_record, install_torch
from support.tracing import build_extension

H100 = ("--gpu", "H100", "--driver", "580")


@pytest.mark.parametrize(
    ("gpu", "driver", "causes"),
    [
        ("A40", "580", []),
        ("h100", "580.65.06", ["ptx-jit"]),
        ("Tesla T4", "580", ["no-kernel-image"]),
        ("8.6,sm_75", "580", ["no-kernel-image"]),
        ("A100", "550.54.14", ["driver-too-old"]),
    ],
)
def test_a_login_node_answers_for_other_machines(account, old_kernels, gpu, driver, causes):
    install_torch(account.site, needs=[old_kernels])
    report = account.doctor("--gpu", gpu, "--driver", driver)
    assert report.causes == causes
    assert "another machine" in report.skipped["no-persistence"]


def test_the_local_gpu_is_the_default(account, old_kernels):
    install_torch(account.site, needs=[old_kernels])
    account.add_driver(gpus=0)
    assert "--gpu" in account.doctor().skipped["ptx-jit"]
    account.add_driver(capability=90)
    assert "libtorch_cuda.so lacks machine code for Stand-in GPU (sm_90)" in account.doctor()["findings"][0]["evidence"]


@pytest.mark.parametrize(("gpu", "cause"), [("H100", "ptx-jit"), ("T4", "no-kernel-image")])
def test_an_extension_built_for_another_chip(account, old_kernels, gpu, cause):
    extension = account.site / "fast_ops/_C.abi3.so"
    extension.parent.mkdir()
    shutil.copy(old_kernels, extension)
    finding = account.doctor("--gpu", gpu).finding(cause)
    assert "fast_ops" in finding["fix"]
    account.paste(finding["fix"])
    variables = {**os.environ, **account.variables}
    shutil.copy(
        build_kernel(account.folder / "new.so", "-gencode=arch=compute_80,code=sm_80", variables=variables), extension
    )
    assert cause in account.doctor("--gpu", gpu)["passed"]


def test_warm_spares_the_first_run_its_compilation(account):
    account.add_compiling_driver()
    account.variables.update(STAND_IN_JIT_S="0.3", CUDA_CACHE_PATH="/dev/null/cache")
    extension = build_extension(account.site / "ops.so", fatbin(account.folder / "ops.fatbin", "compute_75"))
    report = account.doctor()
    assert report.causes == ["ptx-jit", "jit-cache-unwritable"]
    account.paste(report["findings"][0]["fix"])
    assert account.doctor().causes == []
    assert account.doctor("--gpu", "H100").causes == ["ptx-jit"]
    after = account.doctor("--", "python", "-c", f"import ctypes; exit(ctypes.CDLL({str(extension)!r}).launch())")
    assert (after.causes, after.finding("ptx-jit")["seconds"], after["facts"]["run_status"]) == ([], 0, "0")
    shutil.rmtree(account.variables["CUDA_CACHE_PATH"])
    assert account.doctor().causes == ["ptx-jit"]


def test_a_gpu_that_no_driver_can_make_it_run_on(account, old_kernels):
    install_torch(account.site, needs=[old_kernels])
    report = account.doctor("--gpu", "K80")
    assert report.causes == ["no-kernel-image"]
    # The last wheels for Kepler are for Python 3.10.
    assert "No current wheel of torch suits this Python" in report["findings"][0]["fix"]


def test_another_framework_is_judged_with_the_packages_that_it_depends_on(account, old_kernels):
    (account.site / "jax").mkdir()
    (account.site / "jax/__init__.py").touch()
    install_record(account.site, "jax", "0.12.1", ["plugin; extra == 'cuda'"])
    shutil.copy(old_kernels, account.site / "jax/libplugin.so.1")
    (install_record(account.site, "plugin", "1") / "RECORD").write_text("jax/libplugin.so.1,,\n")
    causes = [account.doctor("--gpu", gpu).causes for gpu in ("A100", "H100", "T4")]
    assert causes == [[], ["ptx-jit"], ["no-kernel-image"]]


def test_relocatable_code_for_another_chip_is_not_blamed_on_the_driver(account):
    install_torch(
        account.site,
        needs=[build_kernel(account.folder / "libnccl.so.2", "-rdc=true", "-gencode=arch=compute_80,code=sm_80")],
    )
    assert account.doctor(*H100).causes == ["no-kernel-image"]


def test_a_damaged_library_is_not_a_pass(account, old_kernels):
    library = install_torch(account.site, needs=[old_kernels]) / "lib" / old_kernels.name
    content = library.read_bytes()
    magic = bytes.fromhex("50ed55ba01001000")
    start = content.rindex(magic) + len(magic)
    library.write_bytes(content[:start] + b"\x7f" * 8 + content[start + 8 :])
    assert "libtorch_cuda.so was not read" in account.doctor("--gpu", "A100").skipped["ptx-jit"]


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("CUDA_CACHE_DISABLE", "1", "jit-cache-disabled"),
        ("CUDA_CACHE_MAXSIZE", "100000", "jit-cache-small"),
        ("CUDA_CACHE_MAXSIZE", "4G", "jit-cache-small"),
        ("CUDA_CACHE_PATH", "/dev/null/cache", "jit-cache-unwritable"),
    ],
)
def test_a_broken_jit_cache_matters_only_where_there_is_jit(account, old_kernels, variable, value, cause):
    install_torch(account.site, needs=[old_kernels])
    account.variables[variable] = value
    assert account.doctor("--gpu", "A100").finding(cause)["severity"] == "note"
    report = account.doctor(*H100)
    assert report.causes == ["ptx-jit", cause]
    account.paste(report.finding(cause)["fix"])
    assert account.doctor(*H100).causes == ["ptx-jit"]


def test_a_full_jit_cache(account):
    entry = account.home / ".nv/ComputeCache/a/3/1f0c2d"
    entry.parent.mkdir(parents=True)
    entry.touch()
    os.truncate(entry, 1000 << 20)
    assert "holds 1000 MiB" in account.cure("jit-cache-small")["evidence"]


def test_a_jit_cache_that_is_lost_with_the_container(account):
    script = 'mount -t tmpfs none /run && touch /run/.containerenv && mount -t tmpfs none "$1"'
    (account.home / ".nv").mkdir()
    account.mount_privately(script, account.home / ".nv")
    account.cure("jit-cache-ephemeral")


@pytest.mark.slow
def test_real_libraries_of_cuda_10(account):
    libraries = environment("cuda10.2") / "lib"
    install_torch(account.site, "1.7.0", "10.2", needs=[libraries / "libcurand.so.10"])
    assert account.doctor("--gpu", "V100", "--driver", "440.33").causes == []
    assert account.doctor("--gpu", "P100", "--driver", "390.46").causes == ["driver-too-old"]
    report = account.doctor(*H100)
    assert report.causes == ["ptx-jit"]
    assert "libcurand.so.10" in report["findings"][0]["evidence"]
    assert "CUDA 10.2" in report.finding("eager-loading")["evidence"]
