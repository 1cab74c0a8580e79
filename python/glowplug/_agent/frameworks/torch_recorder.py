"""Records the operators of an observed run."""

from __future__ import annotations

import sys
from posix import access, getpid, register_at_fork
from typing import Any

from glowplug._agent import native
from glowplug._agent.frameworks import torch_compiler, torch_early_calls, torch_operators, torch_settings
from glowplug._agent.hooks import Hook
from glowplug._agent.system import to_bytes, write_file

# Start-up is over at whichever comes first. An operator takes about 1 kB and 25 microseconds to record.
RECORD_BYTES = 12 << 20
RECORD_SECONDS = 120
DISABLE_TRACE = b"_ZN5torch8profiler4impl29disableExecutionTraceObserverEv"


class Recorder:
    """Records through torch's execution trace, a RecordFunction callback. Dispatch modes would change results."""

    def __init__(self, torch: Any, file: str) -> None:
        self._torch, self._file = torch, file
        self._trace = torch._C._profiler
        self._process = getpid()
        self._is_open = False
        self._settings: dict[str, Any] = {}
        # The program's own profiler gets the field to itself, whether it comes before or after.
        self._is_unwanted = False
        rivals = [
            ("torch.autograd.profiler", "_run_on_profiler_start", self.stop),
            ("torch.profiler.profiler", "_add_execution_trace_observer", self.close),
        ]
        self._hooks = [
            Hook(sys.modules[module], name, action)
            for module, name, action in rivals
            if hasattr(sys.modules.get(module), name)
        ]
        self._hooks += torch_early_calls.hook_early_calls(torch, self._note_early_call)

    def _is_awaited(self) -> bool:
        """The preparer removes the file as it leaves, and nobody would remove a new one."""
        return getpid() == self._process and access(self._file, 2)

    def _note_early_call(self, name: str) -> None:
        """Nothing will be rehearsed, so nothing more is recorded."""
        self._is_unwanted = True
        if self._is_awaited():
            write_file(self._file, torch_operators.ending({**torch_settings.read(self._torch), "early": name}))

    def start(self) -> None:
        if self._is_unwanted or not self._is_awaited():
            return
        # The trace announces itself in the log. It also logs each tensor that it cannot describe, such as a sparse
        # one, and would crash soon after; so that line must reach us, and switches the trace off on the spot.
        if (native.getenv(b"TORCH_CPP_LOG_LEVEL") or b"1").upper() not in (b"0", b"1", b"INFO", b"WARNING"):
            return
        if not native.mute(b"execution_trace_observer.cpp", b"Exception", b"libtorch_cpu.so", DISABLE_TRACE):
            return
        if native.limit_recording(to_bytes(self._file), RECORD_BYTES, RECORD_SECONDS, self.stop):
            self._is_open = self._trace._add_execution_trace_observer(self._file)
        if self._is_open:
            self._trace._enable_execution_trace_observer()
            sys.modules["atexit"].register(self.close)
            register_at_fork(after_in_child=self.stop)

    def stop(self) -> None:
        """Another thread may be inside the trace's callback, so it is only switched off here."""
        self._is_unwanted = True
        native.end_recording()
        if self._is_open and not self._settings:
            self._trace._disable_execution_trace_observer()
            self._settings = torch_settings.read(self._torch)
            if getpid() == self._process:
                self._settings["limits"] = native.context_limits()
            native.journal_contexts()

    def close(self, *_arguments: object) -> None:
        self.stop()
        for hook in self._hooks:
            hook.remove()
        if self._is_open and getpid() == self._process:
            self._is_open = False
            self._trace._remove_execution_trace_observer()
            native.unmute()
            if self._is_awaited():
                self._settings.update(torch_compiler.needs())
                write_file(self._file, torch_operators.ending(self._settings), "a")
