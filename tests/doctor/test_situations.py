"""Whole situations from users' reports, in which the true cause must come first."""

import json
import shutil
import sys

import pytest

from support.cold_volume import cold_volume, needs_volumes
from support.cuda_builds import call, inspect_json, tool
from support.machine import REPOSITORY
from support.packages import wheel
from support.slow_mount import can_mount, slow_mount
from support.staging import KERNEL, install_torch, nvcc
from support.tracing import build_extension

needs_fuse = pytest.mark.skipif(not can_mount(), reason="needs FUSE")


@needs_volumes
def test_a_cloud_volume_that_fetches_blocks_on_first_read(account):
    torch = install_torch(account.folder / "image")
    for number in range(8):
        (torch / f"module{number}.py").write_text("#" * 300_000)
    (account.prefix / "conda-meta").mkdir()
    (account.prefix / "conda-meta/history").touch()
    account.variables["PYTHONPATH"] = str(account.folder / "volume")
    with cold_volume(torch.parent, account.folder / "volume", delay_ms=25):
        finding = account.cure("slow-filesystem")
        assert "a local disk" in finding["evidence"]
        assert "first read" in finding["evidence"]
        assert "glowplug warm" in finding["fix"]
        assert "`conda list` does not show" in account.doctor().finding("shadowed-install")["evidence"]


@needs_fuse
def test_an_environment_on_a_network_filesystem(account):
    install_torch(account.site)
    with slow_mount(account.home, account.folder / "remote", delay_ms=1) as remote:
        account.variables["PATH"] = f"{remote.path}/env/bin:{account.variables['PATH']}"
        assert "is on fuse" in account.cure("slow-filesystem")["evidence"]
        assert "copy-of-env" in account.doctor()["facts"]["package.torch"]


@needs_fuse
def test_an_old_package_hides_a_new_build_and_home_is_remote(account, old_kernels):
    install_torch(account.site, "0.1.6", needs=[old_kernels])
    rebuilt = install_torch(account.home / "pytorch", "0.1.12")
    (account.site / "easy-install.pth").write_text(f"{rebuilt.parent}\n")
    account.add_pip()
    account.add_driver(capability=90)
    (account.folder / "server/.cache/torch/kernels/entry").mkdir(parents=True)
    with slow_mount(account.folder / "server", account.folder / "remote", delay_ms=0) as remote:
        account.variables["HOME"] = str(remote.path)
        report = account.doctor()
        assert report.causes == ["ptx-jit", "compile-cache", "jit-cache-remote", "shadowed-install"]
        for cause in report.causes[1:]:
            account.paste(report.finding(cause)["fix"])
        after = account.doctor()
    assert after.causes == []
    assert after["facts"]["package.torch"].startswith("0.1.12")


def build_wheel(account):
    """With the flags that torch's extension builder makes of TORCH_CUDA_ARCH_LIST."""
    folder = account.folder
    ask = "from torch.utils.cpp_extension import _get_cuda_arch_flags as flags; print(*flags())"
    flags = call(sys.executable, "-c", ask, env=account.variables).split()
    (folder / "ops.cu").write_text(KERNEL)
    call(nvcc(), "-ccbin", shutil.which("g++"), "-fatbin", *flags, "ops.cu", "-o", "ops.fatbin", cwd=folder)
    code = build_extension(folder / "_C.so", folder / "ops.fatbin").read_bytes()
    loader = b"import ctypes\nlaunch = ctypes.CDLL(__path__[0] + '/_C.so').launch\n"
    path = wheel(folder / "dist", "ops", {"ops/__init__.py": loader, "ops/_C.so": code})
    account.run("python", "-m", "pip", "install", "--no-index", "--force-reinstall", path, check=True)
    return path


@pytest.mark.slow
def test_a_wheel_that_was_built_for_another_gpu(account):
    account.add_pip()
    account.add_compiling_driver()
    account.variables.update(TORCH_CUDA_ARCH_LIST="7.5+PTX", STAND_IN_JIT_S="1", CUDA_CACHE_PATH="first")
    command = ["--", "python", "-c", "import ops; exit(ops.launch())"]
    ask = [build_wheel(account), "--gpu", "H100", "--driver", "580", "--self-contained", "--require", "native"]
    assert inspect_json(account.glowplug, *ask, status=1)["verdicts"] == {"sm_90": "jit"}
    finding = account.doctor(*command)["findings"][0]
    assert (finding["id"], finding["severity"]) == ("ptx-jit", "warning")
    assert finding["seconds"] >= 1

    account.variables["CUDA_CACHE_PATH"] = "second"
    account.paste(finding["fix"])
    warmed = account.doctor(*command)
    assert (warmed.causes, warmed.finding("ptx-jit")["seconds"]) == ([], 0)

    build_wheel(account)
    assert inspect_json(account.glowplug, *ask)["verdicts"] == {"sm_90": "native"}
    assert "ptx-jit" in account.doctor(*command)["passed"]


def test_a_wheel_of_2018_on_a_p100(account):
    folder = account.folder
    (folder / "old.ptx").write_text(".version 6.1\n.target sm_35\n.address_size 64\n.visible .entry fill() { ret; }\n")
    call(tool("fatbinary"), "-64", "--create=old.fatbin", "--image3=kind=ptx,sm=35,file=old.ptx", cwd=folder)
    install_torch(account.site, "0.4.0", "9.1", needs=[build_extension(folder / "libATen.so", folder / "old.fatbin")])
    report = account.doctor("--gpu", "P100", "--driver", "390.46")
    assert report.causes == ["ptx-jit"]
    account.paste(report["findings"][0]["fix"])
    assert account.variables["TORCH_CUDA_ARCH_LIST"] == "6.0"


def test_the_first_copy_to_the_gpu_is_slow_and_the_second_is_not(account):
    gpus = account.folder / "gpus"
    gpus.mkdir()
    (gpus / "init_ms").write_text("600")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        call("gcc", "-shared", "-fPIC", REPOSITORY / "tests/support/shared_gpus.c", "-o", gpus / name)
    account.variables.update(LD_LIBRARY_PATH=str(gpus), GLOWPLUG_SPARES="always")
    (account.site / "gpu.py").write_text(
        "import ctypes, time\n"
        "def use():\n"
        "    began, cuda = time.time(), ctypes.CDLL('libcuda.so.1')\n"
        "    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0\n"
        "    return time.time() - began\n"
    )
    (account.work / "main.py").write_text("import gpu\nprint(gpu.use(), file=open('seconds', 'w'))\ngpu.use()\n")
    account.run(account.glowplug, "trace", "--json", "trace.json", "python", "main.py", check=True)
    finding = json.loads((account.work / "trace.json").read_text())["findings"][0]
    assert finding["id"] == "first-call"
    assert "(main.py:2)" in finding["evidence"]
    try:
        account.paste(f"{finding['fix']}glowplug status --wait\n{finding['fix']}")
        why = json.loads(account.run(account.glowplug, "why", "--json").stdout)
        assert why["served_by"] == "spare", why
    finally:
        account.run(account.glowplug, "stop")


def test_one_user_waits_after_a_gpu_was_removed(account):
    account.add_driver(gpus=3, persistent=False, wake_ms=700)
    colleague = account.folder / "colleague.json"
    colleague.write_text(json.dumps(account.doctor()))
    account.variables["CUDA_VISIBLE_DEVICES"] = "0,3"

    report = account.doctor("--compare", colleague)

    assert report.causes == ["no-persistence", "gpu-unhealthy"]
    assert report["differences"][:2] == [
        {"name": "gpu-unhealthy", "here": "warning", "there": "passed", "cause": "gpu-unhealthy"},
        {"name": "variable.CUDA_VISIBLE_DEVICES", "here": "0,3", "there": None, "cause": "many-gpus"},
    ]
