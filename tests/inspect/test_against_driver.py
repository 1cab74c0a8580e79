"""Each verdict is held against what the driver then does with the same file."""

import importlib.util
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.cuda_builds import call, fatbin, gencode, inspect_json, ptx_text, tool

pytestmark = pytest.mark.gpu

UNIT = """
__global__ void NAME_kernel(int* out) { *out = 1; }
int NAME() {
  int* out;
  cudaMalloc(&out, sizeof *out);
  NAME_kernel<<<1, 1>>>(out);
  const int error = cudaGetLastError();
  return error != 0 ? error : cudaDeviceSynchronize();
}
"""
LOAD_MODULE = """
import ctypes, sys
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0) == cuda.cuCtxSetCurrent(handle) == 0
print(*(cuda.cuModuleLoad(ctypes.byref(handle), path.encode()) for path in sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def gpu():
    return int(call("nvidia-smi", "-i", "0", "--query-gpu=compute_cap", "--format=csv,noheader").replace(".", ""))


def without_jit():
    return {**os.environ, "CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}


def observed(error, error_without_jit):
    return (("jit" if error_without_jit else "native"), None) if error == 0 else ("fails", error)


def predicted(glowplug, path, gpu):
    (file,) = inspect_json(glowplug, path)["files"]
    error = file["details"][f"sm_{gpu}"]["error"]
    return file["verdicts"][f"sm_{gpu}"], error and error["code"]


def build_program(folder, units, options):
    """A unit is a list of images. Every kernel is launched; a unit that starts with "stub" has none."""
    folder.mkdir()
    names = [f"unit{index}" for index, images in enumerate(units) if not images.startswith("stub")]
    for index, images in enumerate(units):
        source = folder / f"unit{index}.cu"
        source.write_text(UNIT.replace("NAME", source.stem) if source.stem in names else "__device__ int table[4];")
        call(tool("nvcc"), "-c", *options, *gencode(images.replace("stub", "")), source, cwd=folder)
    calls = "".join(f"int {name}(); if (error == 0) error = {name}();" for name in names)
    (folder / "main.cpp").write_text(f'#include <cstdio>\nint main() {{ int error = 0; {calls} printf("%d", error); }}')
    linking = gencode(units[0]) if "-rdc=true" in options else ["--no-device-link"]
    call(tool("nvcc"), *linking, "main.cpp", *folder.glob("*.o"), "-o", "program", cwd=folder)
    return folder / "program"


def test_programs(glowplug, gpu, tmp_path):
    own, other = f"sm_{gpu}", "sm_75" if gpu // 10 != 7 else "sm_80"
    cases = [
        ([own], []),
        ([other], []),
        (["compute_75"], []),
        ([f"{other} compute_75"], ["-compress-mode=speed"]),
        ([f"{own} compute_75"], ["-compress-mode=size"]),
        (["sm_121 compute_121"], []),
        (["sm_90a"], []),
        (["compute_90a"], []),
        ([own, "compute_75"], []),
        ([f"{own} {other}", other], []),
        ([own, f"stub {other}"], []),
        ([own], ["-rdc=true"]),
        ([f"{other} compute_75"], ["-rdc=true"]),
        ([other], ["-rdc=true"]),
    ]

    def compare(index):
        program = build_program(tmp_path / str(index), *cases[index])
        errors = [int(call(program, env=variables)) for variables in (None, without_jit())]
        return cases[index], predicted(glowplug, program, gpu), observed(*errors)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(compare, range(len(cases))))
    print(*results, sep="\n")
    assert [result for result in results if result[1] != result[2]] == []
    assert {seen[0] for _, _, seen in results} == {"native", "jit", "fails"}


def test_modules(glowplug, gpu, tmp_path):
    archs = ["75", "80", "86", "89", "90", "90a", "100", "100a", "100f", "103", "120", "120f", "121a"]
    paths = [fatbin(tmp_path / f"{kind}_{arch}", f"{kind}_{arch}") for kind in ("sm", "compute") for arch in archs]
    for arch in archs:
        paths += [tmp_path / f"{arch}.ptx", tmp_path / f"{arch}.cubin"]
        paths[-2].write_text(ptx_text(arch))
        call(tool("ptxas"), f"-arch=sm_{arch}", paths[-2], "-o", paths[-1])
    paths.append(tmp_path / "future.ptx")
    paths[-1].write_text(ptx_text("75", isa="19.9"))
    # fatbinary refuses an ISA that it does not know, so the version is raised afterwards.
    for images in ("compute_75", f"sm_{gpu} compute_75"):
        paths.append(fatbin(tmp_path / f"future {images}".replace(" ", "-"), images, options=["--compress=false"]))
        content = paths[-1].read_bytes().replace(b".version 9.0", b".version 9.9")
        paths[-1].write_bytes(content.replace(b"\0\0\x09\0\x4b\0\0\0", b"\x09\0\x09\0\x4b\0\0\0"))

    runs = [call(sys.executable, "-c", LOAD_MODULE, *paths, env=each).split() for each in (None, without_jit())]
    results = [
        (path.name, predicted(glowplug, path, gpu), observed(int(error), int(error_without_jit)))
        for path, error, error_without_jit in zip(paths, *runs)
    ]
    print(*(result for result in results if result[1] != result[2]), len(results), sep="\n")
    assert [result for result in results if result[1] != result[2]] == []


def test_the_default_is_this_machines_gpu_and_driver(glowplug, gpu, tmp_path):
    first = inspect_json(glowplug, fatbin(tmp_path / "own", f"sm_{gpu}"), "--require", "native")["gpus"][0]
    answer = call("nvidia-smi", "-i", "0", "--query-gpu=name,driver_version", "--format=csv,noheader")
    assert [first["name"], first["driver"]] == answer.strip().split(", ")
    assert list(inspect_json(glowplug, tmp_path / "own", "--gpu", first["name"])["verdicts"]) == [f"sm_{gpu}"]


def test_torch_runs_without_jit_where_it_is_called_native(glowplug, gpu):
    site_packages = Path(importlib.util.find_spec("torch").origin).parents[1]
    program = """if True:
        import torch
        x = torch.randn(4, 8, 32, 32, device="cuda")
        torch.nn.functional.conv2d(x, x[:, :, :3, :3]).sum().item(), (x @ x).sum().item(), x.inverse().sum().item()
        print(*torch.cuda.get_arch_list())"""
    listed = [arch for arch in call(sys.executable, "-c", program, env=without_jit()).split() if arch.startswith("sm_")]
    folders = [folder for folder in (site_packages / "torch", site_packages / "nvidia") if folder.exists()]
    verdicts = inspect_json(glowplug, *folders, "--gpu", ",".join([*listed, str(gpu)]))["verdicts"]
    assert set(verdicts.values()) == {"native"}
