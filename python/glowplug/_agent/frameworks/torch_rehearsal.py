"""Runs recorded calls on dummy data, so that kernels, cuBLAS and cuDNN are ready, and then wipes every trace.

Everything goes through torch.ops and torch._C, which leave `torch.cuda` uninitialised.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.frameworks.torch_operators import LARGEST_CALL_BYTES, json

# Above this, torch would share work on the CPU among OpenMP threads, which a later fork would miss.
LARGEST_CPU_ELEMENTS = 16384


class TooLarge(Exception):
    pass


class Rehearsal:
    def __init__(self, torch: Any, may_go_on: Callable[[str], bool]) -> None:
        self._torch = torch
        self._may_go_on = may_go_on
        self._bytes = 0
        self._ran_out_of_memory = False
        self.succeeded = 0

    def _make(self, argument: Any) -> Any:
        torch = self._torch
        if isinstance(argument, list):
            return [self._make(item) for item in argument]
        if not isinstance(argument, dict):
            return argument
        device = torch.device(argument["device"])
        if "dtype" not in argument:
            return device
        dtype, shape, strides = getattr(torch, argument["dtype"]), argument["shape"], argument["strides"]
        span = 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))
        self._bytes += span * dtype.itemsize
        if self._bytes > LARGEST_CALL_BYTES:
            raise TooLarge
        storage = torch.ops.aten.empty.memory_format([span], dtype=dtype, device=device)
        # Zero is a valid index anywhere, and one is a valid probability, variance and divisor.
        for start in range(0, span, LARGEST_CPU_ELEMENTS) if device.type == "cpu" else ():
            storage[start : start + LARGEST_CPU_ELEMENTS].fill_(int(dtype.is_floating_point))
        if device.type != "cpu":
            storage.fill_(int(dtype.is_floating_point))
        return storage.as_strided(shape, strides)

    def _call(self, name: str, recorded: list[Any]) -> None:
        packet, _, overload = name[len("aten::") :].partition(".")
        operator = getattr(getattr(self._torch.ops.aten, packet), overload or "default")
        self._bytes = 0
        positional, named = [], {}
        for formal, argument in zip(operator._schema.arguments, recorded):
            if formal.name == "pin_memory":
                argument = None
            if formal.kwarg_only:
                named[formal.name] = self._make(argument)
            else:
                positional.append(self._make(argument))
        operator(*positional, **named)

    def play(self, calls: list[str]) -> None:
        for call in calls:
            if self._ran_out_of_memory or not self._may_go_on(call):
                return
            name, _, arguments = json().loads(call)
            try:
                self._call(name, arguments)
                self.succeeded += 1
            except Exception as error:  # dummy data does not suit every operator; may_go_on() finds device errors
                self._ran_out_of_memory = "out of memory" in str(error)

    def _play_on_new_thread(self, calls: list[str]) -> None:
        thread = sys.modules["threading"].Thread(target=self.play, args=(calls,), name="rehearsal")
        thread.start()
        thread.join()

    def _play_on_backward_thread(self, calls: list[str], device: str) -> None:
        """cuBLAS handles and cuDNN plans belong to a thread, and autograd has one for each device."""
        leaf = self._make({"dtype": "float32", "device": device, "shape": [], "strides": []}).requires_grad_()
        leaf.register_hook(lambda _gradient: self.play(calls))
        engine = self._torch.autograd.Variable._execution_engine
        engine.run_backward((leaf * 2,), (leaf.detach(),), False, False, (), True, True)

    def run(self, operators: list[str], threads: bool) -> None:
        c = self._torch._C
        settings, calls = json().loads(operators[0]), operators[1:]
        devices = {call: first_gpu(call) for call in calls}
        # cuDNN would reuse our plan in place of its search, so such plans are left on a thread that then ends.
        planless = [call for call in calls if settings["benchmark"] and "conv" in call.partition(",")[0]]
        backward = [call for call in calls if '", true, [' in call and call not in planless]
        saved = c._get_cudnn_deterministic(), c._get_cudnn_enabled(), c._get_warnAlways()
        c._set_cudnn_deterministic(bool(settings["deterministic"]))
        c._set_cudnn_enabled(bool(settings["enabled"]))
        c._set_warnAlways(True)  # or a warning that torch gives once would be spent on us
        try:
            self.play(sorted(set(calls) - set(planless) - set(backward), key=calls.index))
            for device in sorted({devices[call] for call in backward}) if threads else ():
                self._play_on_backward_thread([call for call in backward if devices[call] == device], device)
            if planless or (backward and not threads):
                self._play_on_new_thread(planless + ([] if threads else backward))
        finally:
            c._set_cudnn_deterministic(saved[0])
            c._set_cudnn_enabled(saved[1])
            c._set_warnAlways(saved[2])

    def run_on_gpu(self, operators: list[str], threads: bool) -> bool:
        torch, c = self._torch, self._torch._C
        c._cuda_init()
        generators = torch.cuda.default_generators
        offsets = [generator.get_offset() for generator in generators]
        self.run(operators, threads)
        for generator, offset in zip(generators, offsets):
            generator.set_offset(offset)
        torch.cuda.default_generators = ()
        c._cuda_clearCublasWorkspaces()
        if any("fft" in call for call in operators):
            for index in range(len(generators)):
                torch._cufft_clear_plan_cache(index)
        c._cuda_emptyCache()
        is_clean = not self._ran_out_of_memory and not torch.cuda._initialized
        for index in range(len(generators)):
            statistics = c._cuda_memoryStats(index)
            is_clean = is_clean and not statistics["num_ooms"] and not statistics["reserved_bytes"]["all"]["current"]
            c._cuda_resetPeakMemoryStats(index)
            c._cuda_resetAccumulatedMemoryStats(index)
        return is_clean


def first_gpu(call: str) -> str:
    _, found, rest = call.partition('"device": "cuda')
    return "cuda" + rest.partition('"')[0] if found else "cpu"
