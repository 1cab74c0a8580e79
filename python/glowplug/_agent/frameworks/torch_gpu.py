"""PyTorch on the GPU: what an observed run records, what a spare rehearses, and a spare's guards."""

from __future__ import annotations

from typing import Any, Callable

from glowplug._agent.frameworks import torch_operators
from glowplug._agent.frameworks.adapter import Adapter
from glowplug._agent.frameworks.torch_recorder import Recorder
from glowplug._agent.frameworks.torch_rehearsal import Rehearsal
from glowplug._agent.hooks import Hook
from glowplug._agent.messages import Message
from glowplug._agent.system import write_file


class TorchGpu(Adapter):
    def __init__(self) -> None:
        self._has_counted_devices = False

    def observe(self, module: Any, settings: Message) -> None:
        record_file = settings.text("record")
        can_record = hasattr(getattr(getattr(module, "_C", None), "_profiler", None), "_add_execution_trace_observer")
        if record_file and can_record and module.version.cuda and write_file(record_file, b""):
            # torch runs these as it starts CUDA, just before the program's first GPU operator.
            module.cuda._queued_calls.append((Recorder(module, record_file).start, []))

    def operators(self, module: Any, record: bytes) -> list[str]:
        return torch_operators.distinct_calls(record, "cuda")

    def rehearse(self, module: Any, operators: list[str], may_go_on: Callable[[str], bool], threads: bool) -> bool:
        getattr(module.cuda, "_device_count_nvml", int)()  # torch asks NVML as it starts CUDA, and NVML starts slowly
        return Rehearsal(module, may_go_on).run_on_gpu(operators, threads)

    def guard_spare(self, module: Any, operators: list[str], on_wrong_guess: Callable[[str], None]) -> None:
        def note_count() -> None:
            self._has_counted_devices = True
            counting.remove()

        def note_benchmark(is_on: bool) -> None:
            if is_on:
                on_wrong_guess("it turns cudnn.benchmark on, and its convolutions were rehearsed without")

        if not hasattr(module._C, "_cuda_getDeviceCount"):
            return
        counting = Hook(module._C, "_cuda_getDeviceCount", note_count)
        if torch_operators.leaves_convolution_plans(operators):
            Hook(module._C, "_set_cudnn_benchmark", note_benchmark)
            Hook(vars(type(module.backends.cudnn))["benchmark"], "setter", note_benchmark)

    def has_used_gpu(self, module: Any) -> bool:
        return self._has_counted_devices or bool(module.cuda._initialized)

    def guard_fork(self, module: Any, on_gpu_use: Callable[[], None]) -> None:
        if hasattr(module._C, "_cuda_getDeviceCount"):
            Hook(module._C, "_cuda_getDeviceCount", on_gpu_use)
            Hook(module.cuda, "_lazy_init", on_gpu_use)
