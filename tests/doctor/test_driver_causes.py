"""Causes that lie in the driver, met through a stand-in for it, and in the process's settings."""

import os
import shutil
import time
from pathlib import Path

import pytest

from support.staging import install_torch, nvcc


def test_no_persistence_is_measured_and_cured_by_hold(account):
    account.add_driver(persistent=False, wake_ms=700)
    finding = account.cure("no-persistence")
    assert finding["seconds"] > 0.3
    assert not finding["needs_administrator"]


def test_many_gpus(account):
    account.add_driver(gpus=8, per_gpu_ms=90)
    account.variables["CUDA_VISIBLE_DEVICES"] = "7,6,5,4,3,2,1,0"
    assert "8 GPUs visible" in account.cure("many-gpus")["evidence"]
    assert account.variables["CUDA_VISIBLE_DEVICES"] == "7"


@pytest.mark.parametrize(
    ("listed", "left"), [("3", None), ("1,2,0", "1"), ("GPU-00000001,GPU-00000007", "GPU-00000001")]
)
def test_a_visible_device_that_is_gone(account, listed, left):
    account.add_driver(gpus=2)
    account.variables["CUDA_VISIBLE_DEVICES"] = listed
    assert "GPU-0" not in str(account.cure("gpu-unhealthy"))
    assert account.variables.get("CUDA_VISIBLE_DEVICES") == left


@pytest.mark.parametrize("listed", ["", "-1"])
def test_hiding_every_gpu_is_no_fault(account, listed):
    account.add_driver()
    account.variables["CUDA_VISIBLE_DEVICES"] = listed
    report = account.doctor()
    assert report.causes == []
    assert "hides every GPU" in report.finding("no-driver")["evidence"]


@pytest.mark.parametrize("part", ["nvml_hangs", "cuda_hangs"])
def test_a_hung_driver_costs_the_time_limit(account, part):
    account.add_driver(**{part: True})
    began = time.monotonic()
    report = account.doctor("--timeout", "1s")
    assert time.monotonic() - began < 9
    assert report.causes == ["driver-hung"]
    assert {"uvm-missing", "many-gpus", "fabric-manager"} <= set(report.skipped)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"cuda_error": 999}, "uvm-missing"),
        ({"cuda_error": 802}, "fabric-manager"),
        ({"cuda_error": 803, "nvml_error": 18}, "wrong-library"),
        ({"cuda_error": 46}, "gpu-unhealthy"),
        ({"cuda_crashes": True}, "gpu-unhealthy"),
        ({"lost_gpus": 1}, "gpu-unhealthy"),
        ({"virtual": True}, "vgpu-licence"),
        ({"virtual": True, "licensed": True}, None),
        ({"persistent": False}, None),
    ],
)
def test_each_fault_of_the_driver_has_one_cause(account, fault, cause):
    account.add_driver(**fault)
    assert account.doctor().causes == ([cause] if cause else [])


def test_a_slow_start_that_nothing_explains(account):
    account.add_driver(per_gpu_ms=2000)
    report = account.doctor()
    assert report.causes == ["slow-driver"]
    assert report["findings"][0]["seconds"] >= 2


def test_a_dead_mps_daemon(account):
    account.add_driver()
    (account.folder / "control").touch()
    account.variables.update(CUDA_MPS_PIPE_DIRECTORY=str(account.folder), TMPDIR=str(account.folder))
    assert "805" in account.cure("mps")["evidence"]


def test_the_toolkits_stub_in_place_of_the_driver(account):
    account.add_driver()
    stubs = account.folder / "linking"
    stubs.mkdir()
    shutil.copy(next(Path(nvcc()).resolve().parents[1].glob("**/stubs/libcuda.so")), stubs / "libcuda.so.1")
    account.variables["LD_LIBRARY_PATH"] = f"{stubs}:{account.variables['LD_LIBRARY_PATH']}"
    assert "error 34" in account.cure("wrong-library")["evidence"]


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("CUDA_MODULE_LOADING", "EAGER", "eager-loading"),
        ("CUDA_FORCE_PTX_JIT", "1", "forced-jit"),
        ("TORCHINDUCTOR_FORCE_DISABLE_CACHES", "1", "compile-cache"),
        ("USE_PYTORCH_KERNEL_CACHE", "0", "compile-cache"),
        ("TORCHINDUCTOR_CACHE_DIR", "/dev/null/inductor", "compile-cache"),
    ],
)
def test_a_variable_left_set(account, variable, value, cause):
    install_torch(account.site)
    account.variables[variable] = value
    assert account.cure(cause)["severity"] != "note"


def test_thread_pools_under_a_cpu_quota(account):
    top = Path("/sys/fs/cgroup/cpu")
    if not os.access(top / "tasks", os.W_OK) or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores and a writable cgroup v1 CPU controller")
    group = top / f"glowplug-test-{os.getpid()}"
    group.mkdir()
    try:
        (group / "cpu.cfs_quota_us").write_text((group / "cpu.cfs_period_us").read_text())
        account.launcher = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "tasks"]
        account.cure("thread-oversubscription")
        assert account.variables["OMP_NUM_THREADS"] == "1"
    finally:
        group.rmdir()
