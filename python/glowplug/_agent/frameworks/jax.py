"""JAX: a compile cache, a quicker preallocation, and a spare's guards.

A spare stops at the CUDA context and JAX's libraries. JAX's backend would take most of the GPU's memory, and
fix settings that the program has yet to make.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent import native
from glowplug._agent.frameworks.jax_cache import CompileCache
from glowplug._agent.frameworks.roles import Configurable, GpuUser, Observed, Preloaded
from glowplug._agent.hooks import Hook
from glowplug._agent.protocol import Observation
from glowplug._agent.system import folder_of

# The cache relies on private functions, which these releases are known to have.
CACHED_VERSIONS = ((0, 10), (0, 11), (0, 12))
# Those that decide what the arrays and keys made by an import are.
SETTINGS = ("jax_enable_x64", "jax_default_prng_impl", "jax_threefry_partitionable")


class Jax(Configurable, GpuUser, Observed, Preloaded):
    def loaded(self, module: Any) -> None:
        self._bridge = sys.modules.get("jax._src.xla_bridge")

    def settings(self, module: Any) -> dict[str, str]:
        config = vars(module).get("config")
        return {name: repr(getattr(config, name)) for name in SETTINGS if hasattr(config, name)}

    def apply(self, module: Any, name: str, value: str) -> None:
        module.config.update(name, {"True": True, "False": False, "None": None}.get(value, value.strip("'")))

    def setters(self, name: str) -> tuple[str, ...]:
        return name, name.partition("_")[2]  # for config.update(), and the context manager

    def observe(self, module: Any, observation: Observation) -> None:
        if observation.bytecode and getattr(module, "__version_info__", ())[:2] in CACHED_VERSIONS:
            CompileCache(folder_of(observation.bytecode) + "/jax-1")
        bridge = sys.modules.get("jax._src.xla_bridge")
        if hasattr(bridge, "_init_backend"):
            Hook(bridge, "_init_backend", after=self._hasten_preallocation)

    def _hasten_preallocation(self, _arguments: object, backend: Any) -> None:
        """For each GPU, XLA fills a table in main memory that is a 32nd of what it takes there: 2 GB for an H100."""
        if getattr(backend, "platform", "") != "gpu":
            return
        try:
            table_bytes = backend.local_devices()[0].memory_stats()["bytes_limit"] // 32
        except Exception:  # another allocator, which has no limit and no table
            return
        native.fault_in_large_allocations(b"/xla_cuda_plugin.so", backend.local_device_count(), table_bytes)

    def load_libraries(self, module: Any) -> None:
        """The plugin's module is preloaded only if the program has been seen to start JAX's backend."""
        for name in [name for name in sys.modules if name.startswith("jax_plugins.xla_cuda")]:
            plugin = sys.modules[name]
            if hasattr(plugin, "_load_nvidia_libraries") and hasattr(plugin, "_get_library_path"):
                plugin._load_nvidia_libraries()
                try:
                    plugin.ctypes.CDLL(str(plugin._get_library_path()))
                except OSError:  # the run meets this itself
                    return

    def has_used_gpu(self, module: Any) -> bool | None:
        return "cuda" in self._bridge._backends if self._bridge else None

    def before_gpu_use(self, module: Any, action: Callable[[], None]) -> None:
        def before_start(platform: str) -> None:
            if platform == "cuda":
                hook.remove()
                action()

        if hasattr(self._bridge, "_init_backend"):
            hook = Hook(self._bridge, "_init_backend", before_start)
