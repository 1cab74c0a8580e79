"""The real driver."""

import os
import subprocess
import sys

import pytest

from support.staging import nvcc
from support.tracing import CUDNN_SEARCH, OF_A_BUSY_MACHINE

pytestmark = pytest.mark.gpu

# Enough code that compiling it takes the driver about a second.
PROGRAM = """
template <int n> __global__ void step(double* x) {
#pragma unroll
  for (int i = 0; i < 80; ++i) x[i] = sin(x[i + n]) * x[i + 1];
}
int main() {
  double* x;
  cudaMalloc(&x, 1 << 16);
  step<2><<<1, 1>>>(x), step<3><<<1, 1>>>(x), step<4><<<1, 1>>>(x);
  return cudaGetLastError() != cudaSuccess;
}
"""


@pytest.fixture
def account(account):
    account.use_real_driver()
    account.use_own_python()
    account.options = ["--timeout", "40s"]
    return account


def causes(report):
    return [name for name in report.causes if name not in OF_A_BUSY_MACHINE]


def build(account, *flags):
    (account.folder / "step.cu").write_text(PROGRAM)
    command = [nvcc(), *flags, account.folder / "step.cu", "-o", account.folder / "step"]
    subprocess.run(command, check=True, env={**account.variables, "PATH": os.environ["PATH"]})
    return account.folder / "step"


def test_a_healthy_install_has_no_warning(account):
    report = account.doctor()
    assert causes(report) == []
    assert {"ptx-jit", "wrong-library", "no-persistence", "gpu-unhealthy"} <= set(report["passed"])


def test_jit_at_every_start_is_measured_and_each_fix_works(account):
    only_ptx = "-gencode=arch=compute_75,code=compute_75"
    program = build(account, only_ptx)
    account.variables["CUDA_CACHE_MAXSIZE"] = "4G"
    report = account.doctor("--", program)
    assert causes(report) == ["ptx-jit", "jit-cache-small"]
    assert report.finding("ptx-jit")["seconds"] > 0.25

    account.paste(report.finding("ptx-jit")["fix"])
    warmed = account.doctor("--", program)
    assert causes(warmed) == []
    assert warmed.finding("ptx-jit")["seconds"] < 0.1
    assert "ptx-jit" in account.doctor("--", build(account, only_ptx))["passed"]


def test_a_visible_device_that_is_gone(account):
    account.variables["CUDA_VISIBLE_DEVICES"] = "63"
    account.cure("gpu-unhealthy")


def test_eager_loading_comes_first_with_its_seconds(account):
    account.variables["CUDA_MODULE_LOADING"] = "EAGER"
    report = account.doctor("--", sys.executable, "-c", "import torch; torch.ones(1).cuda()")
    assert causes(report)[0] == "eager-loading"
    assert report.finding("eager-loading")["seconds"] > 0.5


def test_cudnn_search(account):
    report = account.doctor("--", sys.executable, "-c", CUDNN_SEARCH.format(True))
    assert report.finding("cudnn-search")["seconds"] >= 0.25
