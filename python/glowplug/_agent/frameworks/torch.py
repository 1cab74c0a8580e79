"""PyTorch: its generators, the recording of its operators, and a spare's guards."""

from __future__ import annotations

import sys
from posix import access, getpid, register_at_fork
from typing import Any, Callable

from glowplug._agent import native
from glowplug._agent.frameworks import torch_operators
from glowplug._agent.frameworks.adapter import Adapter
from glowplug._agent.frameworks.torch_rehearsal import Rehearsal
from glowplug._agent.hooks import Hook
from glowplug._agent.system import to_bytes, write_file

# Start-up is over at whichever comes first. An operator takes about 1 kB and 25 microseconds to record.
RECORD_BYTES = 12 << 20
RECORD_SECONDS = 120


class Recorder:
    """Records through torch's execution trace, a RecordFunction callback. Dispatch modes would change results."""

    def __init__(self, torch: Any, file: str) -> None:
        self._torch, self._file = torch, file
        self._trace = torch._C._profiler
        self._process = getpid()
        self._is_on = False
        # The program's own profiler gets the field to itself, whether it comes before or after.
        self._is_unwanted = False
        rivals = [
            ("torch.autograd.profiler", "_run_on_profiler_start"),
            ("torch.profiler.profiler", "_add_execution_trace_observer"),
        ]
        self._hooks = [
            Hook(sys.modules[module], name, self.stop)
            for module, name in rivals
            if hasattr(sys.modules.get(module), name)
        ]

    def start(self) -> None:
        if self._is_unwanted or getpid() != self._process or not access(self._file, 2):
            return
        if not native.limit_recording(to_bytes(self._file), RECORD_BYTES, RECORD_SECONDS, self.stop):
            return
        # The trace announces itself, and complains of each tensor that has no strides.
        native.mute(b"execution_trace_observer.cpp")
        self._is_on = self._trace._add_execution_trace_observer(self._file)
        if self._is_on:
            self._trace._enable_execution_trace_observer()
            sys.modules["atexit"].register(self.stop)
            register_at_fork(after_in_child=self._stop_in_child)

    def _stop_in_child(self) -> None:
        if self._is_on:
            self._is_on = False
            self._trace._disable_execution_trace_observer()

    def stop(self, *_arguments: object) -> None:
        self._is_unwanted = True
        native.end_recording()
        for hook in self._hooks:
            hook.remove()
        if self._is_on:
            self._is_on = False
            self._trace._remove_execution_trace_observer()
            native.journal_contexts()
            torch_operators.append_settings(self._torch, self._file)


class Torch(Adapter):
    def __init__(self) -> None:
        self._has_counted_devices = False

    def observe(self, module: Any, record_file: str) -> None:
        can_record = hasattr(getattr(getattr(module, "_C", None), "_profiler", None), "_add_execution_trace_observer")
        if record_file and can_record and module.version.cuda and write_file(record_file, b""):
            # torch runs these as it starts CUDA, just before the program's first GPU operator.
            module.cuda._queued_calls.append((Recorder(module, record_file).start, []))

    def generator_state(self, module: Any) -> object:
        return module.default_generator.get_state().tolist()

    def settle(self, module: Any) -> None:
        # At exit these take every operator out of the dispatcher, one by one, which nobody can see.
        for finalizer, info in sys.modules["weakref"].finalize._registry.items():
            if getattr(info.func, "__module__", "") == "torch.library":
                finalizer.atexit = False

    def refresh(self, module: Any) -> None:
        module.default_generator.seed()

    def operators(self, module: Any, record: bytes) -> list[str]:
        return torch_operators.distinct_calls(record, "cuda")

    def rehearse(self, module: Any, operators: list[str], may_go_on: Callable[[str], bool], threads: bool) -> bool:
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
