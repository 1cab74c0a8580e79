"""Runs recorded calls on dummy data, so that kernels, cuBLAS and cuDNN are ready.

Everything goes through torch.ops and torch._C, which leave `torch.cuda` uninitialised.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.frameworks import torch_settings
from glowplug._agent.frameworks.torch_operators import (
    LARGEST_CALL_BYTES,
    is_wrapper,
    json,
    makes_plan,
    name_of,
    settings_in,
)

# Above this, torch would share work on the CPU among OpenMP threads, which a later fork would miss.
LARGEST_CPU_ELEMENTS = 16384


class Unsuitable(Exception):
    pass


class Rehearsal:
    def __init__(
        self, torch: Any, gpus: list[str], may_go_on: Callable[[str], bool], left_trace: Callable[[str], bool]
    ) -> None:
        """Only `gpus` are used. `left_trace(call)` is asked after each call, and True ends the rehearsal."""
        self._torch, self._gpus = torch, gpus
        self._may_go_on, self._left_trace = may_go_on, left_trace
        self._bytes = 0
        self.is_spoilt = False
        self.failed: list[str] = []

    def _device(self, name: str) -> str:
        """An older profile does not say which GPU was current."""
        if name == "cuda" and len(self._gpus) == 1:
            return self._gpus[0]
        if name != "cpu" and name not in self._gpus:
            raise Unsuitable
        return name

    def _make(self, argument: Any) -> Any:
        torch = self._torch
        if isinstance(argument, list):
            return [self._make(item) for item in argument]
        if not isinstance(argument, dict):
            return argument
        device = torch.device(self._device(argument["device"]))
        if "dtype" not in argument:
            return device
        dtype, shape, strides = getattr(torch, argument["dtype"]), argument["shape"], argument["strides"]
        offset = argument.get("offset", 0)
        span = offset + (0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides)))
        self._bytes += span * dtype.itemsize
        if self._bytes > LARGEST_CALL_BYTES:
            raise Unsuitable
        storage = torch.ops.aten.empty.memory_format([span], dtype=dtype, device=device)
        # Zero is a valid index anywhere, and one is a valid probability, variance and divisor.
        filled, value = (storage.view(torch.uint8), 0) if dtype.itemsize == 1 else (storage, dtype.is_floating_point)
        for part in filled.split(LARGEST_CPU_ELEMENTS) if device.type == "cpu" else [filled]:
            part.fill_(int(value))
        return storage.as_strided(shape, strides, offset)

    def _has_native_kernel(self, name: str) -> bool:
        """One in Python could do anything. The dispatcher lists it with no C++ signature."""
        key = "CUDA: " if self._gpus else "CPU: "
        lines = self._torch._C._dispatch_dump(name).splitlines()
        return any(line.startswith(key) and ":: (none)" not in line for line in lines)

    def _call(self, name: str, recorded: list[Any]) -> None:
        namespace, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        if namespace != "aten" and not self._has_native_kernel(name):
            raise Unsuitable
        operator = getattr(getattr(getattr(self._torch.ops, namespace), packet), overload or "default")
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
            if self.is_spoilt or not self._may_go_on(call):
                return
            name, _, arguments = json().loads(call)
            try:
                self._call(name, arguments)
            except Exception as error:  # dummy data does not suit every operator; may_go_on() finds device errors
                self.failed.append(f"{name}: {error!r}")
            self.is_spoilt = self._left_trace(call)

    def _play_on_new_thread(self, calls: list[str]) -> None:
        thread = sys.modules["threading"].Thread(target=self.play, args=(calls,), name="rehearsal")
        thread.start()
        thread.join()

    def _play_on_backward_thread(self, calls: list[str], device: str) -> None:
        """cuBLAS handles and cuDNN plans belong to a thread, and autograd has one for each device."""
        run_in_backward(self._torch, device, lambda: self.play(calls))

    def run(self, operators: list[str], threads: bool) -> None:
        settings = settings_in(operators)
        # An older profile has the wrappers too. Its RNNs would leave their dropout state.
        calls = [call for call in operators[1:] if not is_wrapper(name_of(call))]
        # cuDNN reuses a plan however it was found. Where that varied, plans are left on a thread that then ends.
        keeps_plans = not settings["benchmark"] or settings.get("search")
        by_thread: dict[str, list[str]] = {"main": [], "passing": []}
        for call in calls:
            is_backward = json().loads(call)[1]
            if (makes_plan(call) and not keeps_plans) or (is_backward and not threads):
                by_thread["passing"].append(call)
            else:
                by_thread.setdefault(self._first_gpu(call) if is_backward else "main", []).append(call)
        with torch_settings.Applied(self._torch, settings):
            self.play(by_thread.pop("main"))
            passing = by_thread.pop("passing")
            for device in by_thread.keys() & {"cpu", *self._gpus}:
                self._play_on_backward_thread(by_thread[device], device)
            if passing:
                self._play_on_new_thread(passing)

    def _first_gpu(self, call: str) -> str:
        _, found, rest = call.partition('"device": "cuda')
        return "cuda" + rest.partition('"')[0] if found else "cpu"


def run_in_backward(torch: Any, device: str, action: Callable[[], None]) -> None:
    """The graph is one leaf, which takes none of the sequence numbers that a profiler shows."""
    leaf = torch.ops.aten.empty.memory_format([0], dtype=torch.float32, device=torch.device(device)).requires_grad_()
    hook = leaf.register_hook(lambda _gradient: action())
    torch.autograd.Variable._execution_engine.run_backward((leaf,), (leaf.detach(),), False, False, (), True, True)
    hook.remove()
    type(hook).next_id = hook.id
