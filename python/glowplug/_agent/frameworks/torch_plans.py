"""Keeps a program from a plan of cuDNN's that it would not have chosen.

torch keeps a plan for each shape and thread, cannot drop it, and reuses it whether or not cudnn.benchmark is on. A
search might choose any plan, but without one the choice is always the same, and so are the bits of the result.
"""

from __future__ import annotations

import sys
from _thread import start_new_thread
from typing import Any, Callable

from glowplug._agent.frameworks.torch_operators import BENCHMARK_ARGUMENT
from glowplug._agent.hooks import Hook


def hook_benchmark(torch: Any, on_set: Callable[[bool], None]) -> None:
    Hook(torch._C, "_set_cudnn_benchmark", on_set)
    Hook(vars(type(torch.backends.cudnn))["benchmark"], "setter", on_set)


class FreshThread:
    """A thread that has no plans yet. It runs an operator just as the caller's thread would."""

    def __init__(self, torch: Any) -> None:
        self._torch, self._new_queue = torch, sys.modules["queue"].SimpleQueue
        self._jobs = self._new_queue()
        start_new_thread(self._serve, ())

    def _serve(self) -> None:
        while True:
            self._jobs.get()()

    def run(self, device: Any, work: Callable[[], Any]) -> Any:
        c, backend = self._torch._C, getattr(self._torch, device.type)
        stream, is_inference = backend.current_stream(device), self._torch.is_inference_mode_enabled()
        keys = c._dispatch_tls_local_include_set(), c._dispatch_tls_local_exclude_set()
        outcomes = self._new_queue()

        def job() -> None:
            try:
                with backend.stream(stream), c._InferenceMode(is_inference), c._ForceDispatchKeyGuard(*keys):
                    outcomes.put((work(), None))
            except Exception as error:
                outcomes.put((None, error))

        self._jobs.put(job)
        result, failure = outcomes.get()
        if failure is not None:
            raise failure
        return result


class SearchGuard:
    """For plans that were searched for. No call announces that a program will leave cudnn.benchmark off.

    So until it is on, a kernel of ours stands in front of torch's; wrapping Python's functions would break TorchScript
    and torch.compile. If a convolution comes first, that and all later ones are sent to a fresh thread.
    """

    def __init__(self, torch: Any, device_type: str, on_wrong_guess: Callable[[], None]) -> None:
        self._torch, self._device_type, self._on_wrong_guess = torch, device_type, on_wrong_guess
        self._library: Any = None
        self._thread: FreshThread | None = None
        self._is_in_use = False
        hook_benchmark(torch, self._note_setting)

    def arm(self) -> None:
        """As CUDA starts. A program that turns the search off after that has usually had its use of it."""
        if not self._torch._C._get_cudnn_benchmark():
            self._library = self._torch._C._dispatch_library("IMPL", "aten", "")
            self._intercept("_convolution")

    def _note_setting(self, is_on: bool) -> None:
        if is_on and self._library is not None and self._thread is None and not self._is_in_use:
            self._library.reset()
            self._library = None

    def _intercept(self, name: str) -> None:
        operator, key = getattr(self._torch.ops.aten, name).default, self._torch._C.DispatchKey.BackendSelect

        def kernel(keys: Any, *arguments: Any) -> Any:
            def usual_kernel() -> Any:
                return operator.redispatch(keys.remove(key), *arguments)

            self._is_in_use = True  # which keeps another thread from removing it meanwhile
            try:
                device = arguments[0].device
                if device.type == self._device_type and self._thread is None:
                    self._judge(*arguments[BENCHMARK_ARGUMENT : BENCHMARK_ARGUMENT + 3])
                if device.type == self._device_type and self._thread is not None:
                    return self._thread.run(device, usual_kernel)
                return usual_kernel()
            finally:
                self._is_in_use = False

        self._library.impl(name, key, kernel, True)

    def _judge(self, benchmark: bool, _deterministic: bool, uses_cudnn: bool) -> None:
        if uses_cudnn and not benchmark:
            self._on_wrong_guess()
            self._thread = FreshThread(self._torch)
            self._intercept("convolution_backward")


def guard_plans(torch: Any, settings: dict[str, Any], on_wrong_guess: Callable[[str, bool], None]) -> None:
    def note_benchmark(is_on: bool) -> None:
        if is_on:
            on_wrong_guess("it turns cudnn.benchmark on, and its convolutions were rehearsed without", True)

    def note_no_benchmark() -> None:
        on_wrong_guess("it leaves cudnn.benchmark off, and its convolutions were rehearsed with it", True)

    if settings.get("search"):
        torch.cuda._queued_calls.append((SearchGuard(torch, "cuda", note_no_benchmark).arm, []))
    elif not settings["benchmark"]:
        hook_benchmark(torch, note_benchmark)
