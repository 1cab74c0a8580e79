"""The real driver."""

import os
import subprocess
import sys

import pytest

from support.staging import nvcc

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
    return account


def build(account, *flags):
    (account.folder / "step.cu").write_text(PROGRAM)
    command = [nvcc(), *flags, account.folder / "step.cu", "-o", account.folder / "step"]
    subprocess.run(command, check=True, env={**account.variables, "PATH": os.environ["PATH"]})
    return account.folder / "step"


def test_a_healthy_install_has_no_warning(account):
    report = account.doctor()
    assert report.causes == []
    assert {"ptx-jit", "wrong-library", "no-persistence", "gpu-unhealthy"} <= set(report["passed"])


def test_jit_at_every_start_is_measured_and_each_fix_works(account):
    only_ptx = "-gencode=arch=compute_75,code=compute_75"
    program = build(account, only_ptx)
    account.variables["CUDA_CACHE_MAXSIZE"] = "4G"
    report = account.doctor("--", program)
    assert report.causes == ["ptx-jit", "jit-cache-small"]
    assert report["findings"][0]["seconds"] > 0.25

    account.paste(report.finding("jit-cache-small")["fix"])
    account.run(program, check=True)
    assert account.doctor("--", program).finding("ptx-jit")["severity"] == "note"

    account.paste(report.finding("ptx-jit")["fix"])
    assert "ptx-jit" in account.doctor("--", build(account, only_ptx))["passed"]


def test_a_visible_device_that_is_gone(account):
    account.variables["CUDA_VISIBLE_DEVICES"] = "63"
    account.cure("gpu-unhealthy")


def test_eager_loading_comes_first_with_its_seconds(account):
    account.variables["CUDA_MODULE_LOADING"] = "EAGER"
    finding = account.doctor("--", sys.executable, "-c", "import torch; torch.ones(1).cuda()")["findings"][0]
    assert finding["id"] == "eager-loading"
    assert finding["seconds"] > 0.5


def test_cudnn_search(account):
    script = """
import torch
torch.backends.cudnn.benchmark = True
layer = torch.nn.Conv2d(64, 64, 3).cuda()
for size in range(200, 212): layer(torch.ones(32, 64, size, size, device="cuda"))
"""
    assert account.doctor("--", sys.executable, "-c", script).finding("cudnn-search")["seconds"] > 0.2
