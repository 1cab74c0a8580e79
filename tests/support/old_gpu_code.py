"""Real GPU code that a current GPU has to compile, and programs that use it.

Each program prints its result and then the seconds that its calls into the library took, with the context made before.
"""

import subprocess
import sys

PART = """
    __global__ void work_PART(float* x) {
      float y = *x;
      _Pragma("unroll") for (int i = 0; i < 150; ++i) y = sinf(y * (PART + i + 1));
      *x = y * 0 + PART;
    }
    extern "C" int launch_PART(float* x) {
      work_PART<<<1, 1>>>(x);
      return cudaGetLastError() || cudaDeviceSynchronize();
    }
"""

PROGRAM = """
import ctypes, time
cuda, context, data = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or cuda.cuCtxSetCurrent(context))
size = ctypes.c_size_t(64)
assert not (cuda.cuMemAlloc_v2(ctypes.byref(data), size) or cuda.cuMemsetD8_v2(data, 0, size))
library = [ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in {paths!r}][-1]
began = time.perf_counter()
errors = {calls}
seconds, result = time.perf_counter() - began, ctypes.c_float()
errors.append(cuda.cuMemcpyDtoH_v2(ctypes.byref(result), data, ctypes.c_size_t(4)))
assert not any(errors), errors
print(result.value, seconds)
"""


def old_extension(folder, parts):
    """Builds a library of several source files for sm_75. Returns it, and a command that prints `parts - 1`."""
    sources = [folder / f"part{part}.cu" for part in range(parts)]
    for part, source in enumerate(sources):
        source.write_text(PART.replace("PART", str(part)))
    nvcc = ["nvcc", "-Xcompiler=-fPIC", "-gencode=arch=compute_75,code=compute_75"]
    compilers = [subprocess.Popen([*nvcc, "-c", source], cwd=folder) for source in sources]
    assert not any([compiler.wait() for compiler in compilers])  # noqa: C419 - all are waited for
    library = folder / "extension.so"
    subprocess.run([*nvcc, "-shared", *(source.with_suffix(".o") for source in sources), "-o", library], check=True)
    calls = f"[getattr(library, 'launch_%d' % part)(data) for part in range({parts})]"
    return library, [sys.executable, "-c", PROGRAM.format(paths=[str(library)], calls=calls)]


def old_npp(folder):
    """NPP's signal library in CUDA 10.2's `lib` folder, and a command that prints 7."""
    paths = [str(folder / name) for name in ("libnppc.so.10", "libnpps.so.10")]
    calls = "[library.nppsSet_32f(ctypes.c_float(7), data, 16)]"
    return paths[-1], [sys.executable, "-c", PROGRAM.format(paths=paths, calls=calls)]


def cache_entries(cache):
    """An entry that is compiled again is a new or a rewritten file."""
    return {str(path.relative_to(cache)): (path.stat().st_ino, path.stat().st_size) for path in cache.glob("*/*/*")}
