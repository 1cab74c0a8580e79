"""PyTorch: its settings, its generators and its exit."""

from __future__ import annotations

import sys
from posix import sched_getaffinity
from typing import Any

from glowplug._agent import native
from glowplug._agent.frameworks import torch_compiler
from glowplug._agent.frameworks.roles import Configurable, Finalised, Generator, Preloaded
from glowplug._agent.frameworks.torch_gpu import TorchGpu
from glowplug._agent.system import namespace_of, to_bytes

SETTERS = {
    "default dtype": ("set_default_dtype", "set_default_tensor_type"),
    "default device": ("set_default_device", "set_default_tensor_type"),
    "gradients": ("no_grad", "enable_grad", "set_grad_enabled", "inference_mode"),
}


class Torch(TorchGpu, Configurable, Finalised, Generator, Preloaded):
    def setters(self, name: str) -> tuple[str, ...]:
        return SETTERS[name]

    def mark(self, module: Any) -> object:
        """How many operations autograd has recorded, if it is recording."""
        count = getattr(getattr(vars(module).get("_C"), "_autograd", None), "_get_sequence_nr", None)
        return count() if count and module._C.is_grad_enabled() else None

    def unused_since(self, module: Any, mark: object, names: set[str]) -> tuple[str, ...]:
        is_unused = mark is not None and mark == self.mark(module) and "is_grad_enabled" not in names
        return ("gradients",) if is_unused else ()

    def settings(self, module: Any) -> dict[str, str]:
        if "get_default_dtype" not in vars(module):  # it is half imported
            return {}
        device = namespace_of(sys.modules.get("torch.utils._device")).get("CURRENT_DEVICE")
        return {
            "default dtype": str(module.get_default_dtype()),
            "default device": str(device or module._C._get_default_device()),
            "gradients": str(module.is_grad_enabled()),
        }

    def apply(self, module: Any, name: str, value: str) -> None:
        if name == "default dtype":
            module.set_default_dtype(getattr(module, value.partition(".")[2]))
        elif name == "gradients":
            module._C._set_grad_enabled(value == "True")

    def generator_state(self, module: Any) -> object:
        return module.default_generator.get_state().tolist()

    def loaded(self, module: Any) -> None:
        self._cores = sched_getaffinity(0)
        self._library = to_bytes(module._C.__file__)
        self._counts = {self._count_threads()}

    def _count_threads(self) -> int | None:
        return native.call_library(self._library, b"omp_get_max_threads", 0)

    def settle(self, module: Any) -> None:
        # At exit these take every operator out of the dispatcher, one by one, which nobody can see.
        for finalizer, info in sys.modules["weakref"].finalize._registry.items():
            if getattr(info.func, "__module__", "") == "torch.library":
                finalizer.atexit = False
        torch_compiler.settle()
        self._counts.add(self._count_threads())

    def refresh(self, module: Any) -> None:
        module.default_generator.seed()
        # Its import has told OpenMP how many threads to use. LLVM's has forgotten that, and GNU's has kept it.
        cores = sched_getaffinity(0)
        if cores != self._cores and not native.getenv(b"OMP_NUM_THREADS"):
            native.call_library(self._library, b"omp_set_num_threads", len(cores))
        if cores != self._cores or self._counts != {len(cores)}:
            module.init_num_threads()

    def needs_teardown(self, module: Any) -> bool:
        """A store removes its file and NCCL warns, TunableOp writes its results, and shared tensors unlink theirs."""
        is_distributed = module.distributed.is_available() and module.distributed.is_initialized()
        is_tuning = native.getenv(b"PYTORCH_TUNABLEOP_ENABLED") == b"1" or (
            module.cuda._initialized and getattr(module._C, "_cuda_tunableop_is_enabled", bool)()
        )
        return bool(is_distributed or is_tuning or module.multiprocessing.get_sharing_strategy() == "file_system")
