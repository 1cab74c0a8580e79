"""With a real driver."""

import importlib.util
import json
import shutil
import subprocess
import sys

import pytest

from support.machine import REPOSITORY
from support.tracing import CUDNN_SEARCH, OF_A_BUSY_MACHINE

pytestmark = pytest.mark.gpu

# Many long kernels, so that compiling them takes a while.
SLOW_TO_COMPILE = """
    template <int N> __global__ void work(float* x) {
      float y = *x;
      _Pragma("unroll") for (int i = 0; i < 30; ++i) y = sinf(y * (N + i));
      *x = y;
    }
    void* kept[] = {(void*)work<1>, (void*)work<2>, (void*)work<3>, (void*)work<4>};
    extern "C" int launch() {
      float* x;
      cudaMalloc(&x, 4);
      work<0><<<1, 1>>>(x);
      return cudaGetLastError() || cudaDeviceSynchronize();
    }
    int main() { return launch(); }
"""


def needs(module):
    return pytest.mark.skipif(importlib.util.find_spec(module) is None, reason=f"needs {module}")


def causes(report):
    return [name for name in report.warnings if name not in OF_A_BUSY_MACHINE]


@pytest.fixture
def trace(trace, tmp_path):
    def run(*command, **extra):
        report = trace(*command, **{"CUDA_CACHE_PATH": tmp_path / "jit", **extra})
        print(report.done.stderr, *report.phases, sep="\n")
        return report

    return run


@pytest.fixture
def nvcc(write, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    source = write("slow.cu", SLOW_TO_COMPILE)
    return lambda *flags: subprocess.run(["nvcc", "-g", source, *flags], cwd=tmp_path, check=True)


def test_a_static_runtime_s_jit_and_its_cure(trace, nvcc, paste, tmp_path):
    nvcc("-gencode=arch=compute_75,code=compute_75", "-o", "slow")
    cold = trace("./slow")
    assert cold.done.returncode == 0
    assert causes(cold) == ["ptx-jit"]
    assert cold.largest("ptx-jit")["name"] == "slow"
    assert cold.largest("ptx-jit")["where"] == "slow.cu:10"
    assert cold.largest("context")["where"] == "slow.cu:9"
    new_machine = {"CUDA_CACHE_PATH": tmp_path / "empty"}
    paste(cold.finding("ptx-jit")["fix"], **new_machine)
    assert "ptx-jit" not in trace("./slow", **new_machine).ids


def test_jit_in_a_library_with_a_shared_runtime(trace, nvcc, write):
    nvcc(
        "-gencode=arch=compute_75,code=compute_75", "-shared", "-Xcompiler=-fPIC", "-cudart=shared", "-o", "libslow.so"
    )
    write("main.py", "import torch, ctypes\ntorch.ones(1).cuda()\nassert ctypes.CDLL('./libslow.so').launch() == 0")
    report = trace(sys.executable, "main.py")
    assert report.done.returncode == 0
    assert (report.largest("ptx-jit")["name"], report.largest("ptx-jit")["where"]) == ("libslow.so", "main.py:3")


def test_code_for_another_chip(trace, nvcc):
    capability = subprocess.getoutput("nvidia-smi --query-gpu=compute_cap --format=csv,noheader")
    other = 80 if capability.startswith("7") else 75
    nvcc(f"-gencode=arch=compute_{other},code=sm_{other}", "-o", "slow")
    assert trace("./slow").ids[0] == "no-kernel-image"


@needs("torch")
def test_a_training_step(trace, variables):
    command = [sys.executable, REPOSITORY / "bench/workloads/train_step.py"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as bare:
        report = trace(*command)
        assert report.done.stdout == bare.stdout.read()
    assert report.largest("driver-init", "cuInit")["where"].endswith("train_step.py:5")
    assert report.largest("context")["where"].endswith("train_step.py:8")
    for kind, name in [("kernel-load", "libtorch_cuda.so"), ("library-setup", "cuBLAS"), ("library-setup", "cuDNN")]:
        assert report.largest(kind, name)["where"], name
    assert causes(report) == []
    assert "cudnn-search" not in report.ids


@needs("torch")
def test_a_slow_first_copy_and_its_cure(trace, write):
    program = "import torch\n{}\ntorch.ones(9).to('cuda')\ntorch.ones(9).to('cuda')"
    write("main.py", program.format("torch.cuda.init()"))
    before = trace(sys.executable, "main.py")
    assert before.largest("context")["where"] == "main.py:3"
    if before.seconds("context") > 0.25:
        assert "main.py:3" in before.finding("first-call")["evidence"]

    write("main.py", "import glowplug; gpu = glowplug.start(); " + program.format("assert gpu.wait()"))
    after = trace(sys.executable, "main.py", PYTHONPATH=REPOSITORY / "python")
    assert after.done.returncode == 0
    assert "first-call" not in after.ids
    assert "main.py:3" not in [phase["where"] for phase in after.matching("context")]


@needs("timm")
def test_a_model_that_uses_cudnn_s_older_interface(trace):
    assert trace(sys.executable, REPOSITORY / "bench/workloads/classify.py").done.stdout.startswith("cuda [")


@needs("torch")
def test_eager_loading(trace):
    program = "import torch; x = torch.ones(9, 9).cuda(); x @ x"
    assert "eager-loading" in trace(sys.executable, "-c", program, CUDA_MODULE_LOADING="EAGER").warnings


@needs("torch")
@pytest.mark.parametrize("searches", [True, False])
def test_cudnn_s_search(trace, tmp_path, searches):
    report = trace(sys.executable, "-c", CUDNN_SEARCH.format(searches), options=["--perfetto", "calls.json"])
    events = json.loads((tmp_path / "calls.json").read_text())["traceEvents"]
    print(*(f"{event['ts']} {event['dur']} {event['name']}" for event in events[-400:] if "ts" in event), sep="\n")
    assert report.done.returncode == 0
    assert ("cudnn-search" in report.ids) == searches


COMPILED = {
    "cupy": ("NVRTC", "import cupy\nprint((cupy.arange(5) * 2).sum())"),
    "jax": ("XLA", "import jax.numpy as np\nprint((np.arange(5) * 2).sum())"),
    "numba": ("Numba", "import numba\nprint(numba.njit(lambda x: x * 4)(5))"),
    "triton": (
        "Triton",
        """
        import torch, triton, triton.language as tl
        @triton.jit
        def fill(x):
            tl.store(x, 20)
        x = torch.zeros(1, dtype=torch.int32, device="cuda")
        fill[(1,)](x)
        print(x.item())
        """,
    ),
}


@pytest.mark.parametrize("module", [pytest.param(name, marks=needs(name)) for name in COMPILED])
def test_other_frameworks_and_their_compilers(trace, write, tmp_path, module):
    compiler, source = COMPILED[module]
    write("main.py", source)
    caches = {"CUPY_CACHE_DIR": tmp_path / "cache", "TRITON_CACHE_DIR": tmp_path / "cache"}
    report = trace(sys.executable, "main.py", XLA_PYTHON_CLIENT_PREALLOCATE="false", **caches)
    assert report.done.stdout == "20\n"
    assert report.largest("compiler", compiler)["where"].startswith("main.py:")
    assert module == "numba" or report.seconds("context") > 0


def test_a_training_loop_is_work_at_its_lines_and_waits_for_nothing(trace, write):
    """In backward(), the main thread sleeps while autograd's own thread works."""
    write(
        "main.py",
        """
        import time, torch
        model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(50))).cuda()
        def step(): model(torch.ones(8, 256, device="cuda")).sum().backward()
        step()
        end = time.time() + 3
        while time.time() < end: step()
        time.sleep(0.5)
        """,
    )
    report = trace(sys.executable, "main.py")
    assert report.largest("program")["where"] == "main.py:3"
    assert (report.largest("wait")["name"], report.largest("wait")["where"]) == ("a timer", "main.py:7")
    assert set(report.ids) <= OF_A_BUSY_MACHINE | {"first-call"}
