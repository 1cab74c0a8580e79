import subprocess
from pathlib import Path

import pytest

from support.lab import PYTHON
from support.machine import environment

JAX = """
import jax, jax.numpy as jnp
seen = []
jax.monitoring.register_event_listener(lambda event, **_: seen.append(event))
print(jax.jit(lambda x: jnp.tanh(x * x).sum())(jax.random.normal(jax.random.key(0), (8, 8))), jax.default_backend())
print(jax.config.jax_compilation_cache_dir, jax.config.jax_persistent_cache_min_compile_time_secs)
open("hits", "w").write(str(seen.count("/jax/compilation_cache/cache_hits")))
"""
ON_THE_CPU_TOO = """
import gc, jax
for each in gc.get_objects():
    if type(each).__name__ == "CompileCache" and type(each).__module__.startswith("glowplug"):
        each.platforms = ("cpu",)
"""


def hits(lab):
    return int((lab.work / "hits").read_text())


def test_jax_keeps_what_it_compiles_unless_it_has_a_cache_of_its_own(lab):
    python = environment("jax") / "bin/python"
    lab.write("main.py", ON_THE_CPU_TOO + JAX)
    expected = lab.same(python, "main.py", level="plain").stdout
    assert hits(lab) == 0
    assert lab.left_out() == ""
    result = lab.run(python, "main.py")
    assert (result.level, result.stdout) == ("fork", expected)
    assert hits(lab) > 0

    for entry in (lab.home / "cache/jax-1").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    result = lab.run(python, "main.py")
    assert (result.stdout, result.stderr, hits(lab)) == (expected, "", 0)
    lab.run(python, "main.py", env={"JAX_COMPILATION_CACHE_DIR": str(lab.folder / "own")})
    assert hits(lab) == 0
    lab.bare(lab.glowplug, "cache", "clear")
    assert not (lab.home / "cache/jax-1").exists()


def test_what_jax_compiled_shows_names_and_lines_as_they_are_after_an_edit(lab):
    source = """
import re
def step(x):
    with jax.named_scope("before"):
        return jax.numpy.sin(x) * 2
text = jax.jit(step).lower(jax.numpy.ones(4)).compile().as_text()
print(*set(re.findall("/(before|after)/", text)), re.findall(r"line=(\\d+)", text))
print(jax.config.jax_compilation_cache_include_metadata_in_key)
"""
    command = environment("jax") / "bin/python", lab.write("main.py", ON_THE_CPU_TOO + source)
    assert lab.run(*command).stdout.startswith("before [")
    assert list((lab.home / "cache/jax-1").iterdir())
    lab.write("main.py", ON_THE_CPU_TOO + "\n" + source.replace('"before"', '"after"'))
    assert lab.run(*command).stdout == lab.bare(*command).stdout


def test_only_xla_s_table_for_each_gpu_is_faulted_in(lab):
    """The plugin needs a GPU, so a library of the same name allocates in its place."""
    plugin = """
        #include <new>
        #include <sys/mman.h>
        extern "C" int is_resident_when_new(unsigned long size) try {
          unsigned char page;
          mincore((void*)(((unsigned long)operator new(size) + size / 2) & ~4095UL), 1, &page);
          return page & 1;
        } catch (std::bad_alloc&) { return -1; }
    """
    subprocess.run(
        ["g++", "-shared", "-fPIC", lab.write("plugin.cc", plugin), "-o", lab.work / "xla_cuda_plugin.so"], check=True
    )
    source = """
        import ctypes, jax, resource, types
        from jax._src import xla_bridge
        is_resident = ctypes.CDLL("./xla_cuda_plugin.so").is_resident_when_new
        is_resident.argtypes = [ctypes.c_ulong]
        is_resident(8)
        backend = types.SimpleNamespace(platform="gpu", device_count=lambda: 2, local_device_count=lambda: 2)
        gpu = types.SimpleNamespace(memory_stats=lambda: {"bytes_limit": 32 * 200 << 20})
        backend.local_devices, backend.process_index = lambda: [gpu], int
        xla_bridge.register_backend_factory("stand_in", lambda: backend)
        xla_bridge._init_backend("stand_in")
        resource.setrlimit(resource.RLIMIT_AS, (int(open("/proc/self/statm").read().split()[0]) * 4096, -1))
        refused = is_resident(200 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        print([refused] + [is_resident(size << 20) for size in (64, 400, 200, 200)])
    """
    command = environment("jax") / "bin/python", lab.write("main.py", source)
    assert lab.bare(*command).stdout == "[-1, 0, 0, 0, 0]\n"
    for level in ("plain", "fork"):
        lab.wait()
        result = lab.run(*command)
        assert (result.level, result.stdout) == (level, "[-1, 0, 0, 1, 0]\n"), result.stderr


@pytest.mark.gpu
def test_jax_takes_few_page_faults_as_it_preallocates(lab):
    source = """
        import jax, numpy, resource
        [gpu] = jax.devices()[:1]
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        jax.device_put(numpy.ones(4)).block_until_ready()
        print(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before, gpu.memory_stats()["bytes_limit"])
    """
    result = lab.run(PYTHON, lab.write("main.py", source), env={"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.1"})
    faults, preallocated = map(int, result.stdout.split())
    if preallocated < 4 << 30:
        pytest.skip("the GPU is too small for XLA's table to matter")
    assert faults < preallocated / 32 / 4096 / 2


@pytest.mark.gpu
def test_a_spare_for_jax_holds_no_preallocation(lab):
    lab.env.update(GLOWPLUG_SPARES="always", XLA_PYTHON_CLIENT_MEM_FRACTION="0.05")
    assert " gpu\n" in lab.check(JAX, level="context").stdout
    assert hits(lab) > 0
    [spare] = lab.wait()["spares"]
    assert spare["gpu_memory_mib"] < 1500, subprocess.getoutput("nvidia-smi")
    assert "/xla_cuda_plugin.so" in Path(f"/proc/{spare['pid']}/maps").read_text()


@pytest.mark.gpu
def test_cupy(lab):
    lab.env.update(GLOWPLUG_SPARES="always", CUPY_CACHE_DIR=str(lab.folder / "kernels"))
    source = """
        import cupy
        print(cupy.get_default_memory_pool().total_bytes())
        cupy.random.seed(0)
        x = cupy.random.rand(8, 8)
        print((x @ x).sum())
    """
    assert lab.check(source, level="context").status == 0
    # Beside a toolkit, CuPy opens the wheels' copy of a library by hand just before it imports its binding.
    assert [why for why in lab.prepared()[0]["left_out"] if "would load another lib" not in why] == []
    assert "cupy" in lab.prepared()[0]["imports"]


@pytest.mark.gpu
def test_triton_and_cupy_get_a_cache_where_the_home_is_unwritable(lab):
    source = """
        import os, cupy, triton, triton.language as tl, torch
        @triton.jit
        def fill(x):
            tl.store(x + tl.arange(0, 4), 2.0)
        x = torch.zeros(4, device="cuda")
        fill[(1,)](x)
        print(x.tolist(), cupy.arange(3) * 2)
    """
    lab.write("main.py", source)
    result = lab.run(PYTHON, "main.py", flags=["--level", "plain"], env={"HOME": "/dev/null"})
    assert result.stdout == "[2.0, 2.0, 2.0, 2.0] [0 2 4]\n", result.stderr
    assert list(lab.home.glob("cache/triton/*/fill.cubin"))
    assert list(lab.home.glob("cache/cupy/*"))
