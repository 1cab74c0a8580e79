"""PyTorch on the GPU: what an observed run records, what a spare rehearses, and a spare's guards."""

from __future__ import annotations

from posix import register_at_fork
from typing import Any, Callable

from glowplug._agent import native
from glowplug._agent.frameworks import torch_compiler, torch_early_calls, torch_operators, torch_plans
from glowplug._agent.frameworks.roles import GpuOracle, GpuUser, Observed, Rehearser
from glowplug._agent.frameworks.torch_recorder import Recorder
from glowplug._agent.frameworks.torch_rehearsal import Rehearsal, run_in_backward
from glowplug._agent.frameworks.torch_traces import Traces
from glowplug._agent.hooks import Hook
from glowplug._agent.protocol import Observation
from glowplug._agent.system import write_file

EARLY_ONLY_NAMES = frozenset(
    {
        *torch_early_calls.EARLY_CALLS,
        *torch_early_calls.EARLY_CALLS.values(),
        *("benchmark", "benchmark_limit", "_set_cudnn_benchmark"),
        # A context's printf buffer and heap: by the runtime, the driver, CuPy and Triton.
        *("cudaDeviceSetLimit", "cuCtxSetLimit", "deviceSetLimit", "set_printf_fifo_size"),
    }
)
QUESTIONS = (
    *("_device_count_nvml", "current_device", "is_bf16_supported"),
    *("get_device_capability", "get_device_name", "get_device_properties"),
)
# The second describes the build, and the GPU with it.
START_THE_DRIVER = ("_cuda_getDeviceCount", "_show_config")
FALSE_UNTIL_STARTED = ("_accelerator_isAllocatorInitialized", "_cuda_hasPrimaryContext")
# Every backward pass goes through this function of torch.autograd.
FIRST_BACKWARD = "_engine_run_backward"


class TorchGpu(GpuOracle, GpuUser, Observed, Rehearser):
    early_only_names = EARLY_ONLY_NAMES

    def __init__(self) -> None:
        self._has_counted_devices = False
        self._settings: dict[str, Any] = {}  # of the rehearsal, if there was one
        self._owes_fork_handlers = False

    def observe(self, module: Any, observation: Observation) -> None:
        record_file = observation.record
        can_record = hasattr(getattr(getattr(module, "_C", None), "_profiler", None), "_add_execution_trace_observer")
        native.excuse_effects(True)  # the file is glowplug's own
        has_file = record_file and can_record and module.version.cuda and write_file(record_file, b"")
        native.excuse_effects(False)
        if has_file:
            # torch runs these as it starts CUDA, just before the program's first GPU operator.
            start = Recorder(module, record_file).start
            start() if module.cuda._initialized else module.cuda._queued_calls.append((start, []))

    def gpu_questions(self, module: Any) -> list[tuple[object, str]]:
        if not hasattr(module._C, "_cuda_getDeviceCount"):
            return []
        return [
            *((module._C, name) for name in START_THE_DRIVER),
            *((module.cuda, name) for name in QUESTIONS if name in vars(module.cuda)),
        ]

    def operators(self, module: Any, record: bytes) -> list[str]:
        return torch_operators.distinct_calls(record, "cuda")

    def why_not_rehearse(self, module: Any, operators: list[str]) -> str:
        settings, limits = torch_operators.settings_in(operators), native.context_limits()
        if "early" in settings:
            return f"the program calls {settings['early']}, which must come before any use of the GPU"
        if (settings.get("limits") or limits) != limits:
            return "the program sets a limit of the GPU, which must come before any kernel"
        # torch would keep this for good, and read and write the tunings at the first product.
        if native.getenv(b"PYTORCH_TUNABLEOP_ENABLED") == b"1":
            return "TunableOp is on, and only the program may read and write its tunings"
        if not hasattr(module.autograd, FIRST_BACKWARD):
            return "this version of PyTorch is too old to be rehearsed"
        return ""

    def rehearse(self, module: Any, operators: list[str], may_go_on: Callable[[str], bool], threads: bool) -> bool:
        getattr(module.cuda, "_device_count_nvml", int)()  # torch asks NVML as it starts CUDA, and NVML starts slowly
        self._settings = torch_operators.settings_in(operators)
        traces = Traces(module)
        has_backward = any('", true, [' in call for call in operators)
        is_safe_to_fork = not has_backward or self._start_autograd(module)
        rehearsal = Rehearsal(module, [f"cuda:{index}" for index in traces.gpus], may_go_on, traces.are_left_by)
        rehearsal.run(operators, threads or is_safe_to_fork)
        if rehearsal.is_spoilt and not traces.has_planned_in_shortage:
            return False
        if may_go_on(""):  # whatever else is wrong, no one operator is to blame
            torch_compiler.prepare_spare(self._settings)
        return traces.wipe(operators) and not rehearsal.is_spoilt and (threads or is_safe_to_fork)

    def _start_autograd(self, module: Any) -> bool:
        """Starts its threads, but withholds the fork handler with which it then refuses to work in any child."""
        native.withhold_fork_handlers(True)
        try:
            run_in_backward(module, "cpu", lambda: None)
        finally:
            self._owes_fork_handlers = native.withhold_fork_handlers(False) > 0
        return self._owes_fork_handlers

    def _guard_autograd(self, module: Any) -> None:
        def note_backward(*_arguments: object, **_options: object) -> None:
            self._owes_fork_handlers = False
            native.register_withheld_fork_handlers()
            first_backward.remove()

        def renew_engine() -> None:
            """Any use makes a child's engine forget the threads, which it would otherwise wait for at exit."""
            if self._owes_fork_handlers:
                module.autograd.Variable._execution_engine.is_checkpoint_valid()

        first_backward = Hook(module.autograd, FIRST_BACKWARD, note_backward)
        register_at_fork(after_in_child=renew_engine)

    def guard_spare(self, module: Any, operators: list[str], on_wrong_guess: Callable[[str, bool], None]) -> None:
        def note_count() -> None:
            self._has_counted_devices = True
            for hook in counting:
                hook.remove()

        def note_early_call(name: str) -> None:
            on_wrong_guess(f"it calls {name}, which must come before any use of the GPU", False)

        def deny(*_arguments: object) -> tuple[bool] | None:
            return None if module.cuda._initialized else (False,)

        def remove_hooks() -> None:
            for hook in hooks:
                hook.remove()

        if not hasattr(module._C, "_cuda_getDeviceCount"):
            return
        counting = [Hook(module._C, name, note_count) for name in START_THE_DRIVER]
        if not self._settings:
            return
        hooks = torch_early_calls.hook_early_calls(module, note_early_call)
        hooks += [Hook(module._C, name, deny) for name in FALSE_UNTIL_STARTED if hasattr(module._C, name)]
        module.cuda._queued_calls.append((remove_hooks, []))
        if any(map(torch_operators.makes_plan, operators[1:])):
            torch_plans.guard_plans(module, self._settings, on_wrong_guess)
        if self._owes_fork_handlers:
            self._guard_autograd(module)

    def has_used_gpu(self, module: Any) -> bool:
        return self._has_counted_devices or bool(module.cuda._initialized)

    def before_gpu_use(self, module: Any, action: Callable[[], None]) -> None:
        def on_use() -> None:
            for hook in hooks:
                hook.remove()
            action()

        if hasattr(module._C, "_cuda_getDeviceCount"):
            hooks = [Hook(module._C, name, on_use) for name in START_THE_DRIVER]
            hooks.append(Hook(module.cuda, "_lazy_init", on_use))
