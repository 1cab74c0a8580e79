"""The handle that `glowplug.start()` returns, and the thread behind it."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import time
from collections.abc import Callable

from glowplug import StartError, _driver, _torch, _variables

# How long an exit or a fork waits for the step in progress. Only a hung driver or rehearsal takes longer.
PATIENCE_S = 10.0
# How long the thread looks out for torch. After that, wait() does what is left.
LOOKOUT_S = 120.0
LOOKOUT_PAUSE_S = 0.02


def ordinal_of(device: object) -> int | None:
    """None for the CPU."""
    name = str(device).strip().lower()
    if name in ("cpu", "cuda"):
        return None if name == "cpu" else 0
    number = name[len("cuda:") :] if name.startswith("cuda:") else name
    if not (number.isdecimal() and int(number) < 2**31):
        raise ValueError(f"{device!r} names no device: give a number, 'cuda', 'cuda:1' or a torch.device")
    return int(number)


class Startup:
    """One device being started. `reason` says why nothing was started, once `wait()` has returned False."""

    def __init__(self, device: object, rehearse: Callable[[], object] | None) -> None:
        if rehearse is not None and not callable(rehearse):
            raise TypeError(f"rehearse must be a function, not {type(rehearse).__name__}")
        self.reason = ""
        self._ordinal = ordinal_of(device)
        self._rehearse = rehearse
        self._process = os.getpid()
        self._error: BaseException | None = None
        self._has_context = self._has_torch = self._is_rehearsing = self._is_exiting = False
        self._is_awaited = threading.Event()
        self._in_step = threading.RLock()
        self._launching = threading.Lock()
        self._forking: set[int] = set()
        self._thread = threading.Thread()
        if self._ordinal is None:
            self.reason = "the device is the CPU"
        elif os.environ.get("GLOWPLUG_DISABLE", "").lower() not in ("", "0", "false", "no", "off"):
            self.reason = "GLOWPLUG_DISABLE is set"
        else:
            _variables.remember(_variables.DRIVER_VARIABLES)
            atexit.register(self._before_exit)
            os.register_at_fork(before=self._before_fork, after_in_parent=self._after_fork)
            self._launch()

    def wait(self, timeout: float | None = None) -> bool:
        """True once the GPU is ready, False if there is none.

        Raises StartError, whatever the rehearsal raised, or TimeoutError after `timeout` seconds.
        """
        if self._thread.ident is None:
            return False
        if os.getpid() != self._process:
            if self.reason:
                return False
            raise StartError("CUDA cannot be used in a fork made after glowplug.start(). Use the 'spawn' start method.")
        self._is_awaited.set()
        deadline = None if timeout is None else time.monotonic() + timeout
        self._join(deadline)
        with self._launching:
            if self._has_work() and not self._thread.is_alive():
                self._launch()
        self._join(deadline)
        # The driver may have read either value, so a change outranks whatever it answered.
        if self.reason != _driver.NOT_INSTALLED and _variables.late_change():
            raise StartError(_variables.late_change())
        if self._error:
            raise self._error
        return not self.reason

    def __repr__(self) -> str:
        state = self.reason or self._error or ("started" if self._has_context else "starting")
        return f"<glowplug.Startup: {state}>"

    def _has_work(self) -> bool:
        is_torch_due = _torch.is_imported() and not self._has_torch
        return not (self.reason or self._error) and (is_torch_due or self._rehearse is not None)

    def _launch(self) -> None:
        thread = threading.Thread(target=self._work, name="glowplug", daemon=True)
        thread.start()
        self._thread = thread

    def _join(self, deadline: float | None) -> None:
        self._thread.join(None if deadline is None else max(deadline - time.monotonic(), 0))
        if self._thread.is_alive():
            raise TimeoutError("the GPU is still starting")

    def _work(self) -> None:
        try:
            self._step(self._make_context)
            deadline = time.monotonic() + LOOKOUT_S
            while self._has_context and not _torch.is_imported() and not self._is_awaited.wait(LOOKOUT_PAUSE_S):
                if time.monotonic() > deadline:
                    return
            if self._has_context:
                self._step(self._start_torch)
                self._step(self._run_rehearsal)
        except BaseException as error:
            self._error = error

    def _step(self, action: Callable[[], None]) -> None:
        with self._in_step:
            if not self._is_exiting:
                action()

    def _make_context(self) -> None:
        self.reason = _driver.make_context(self._ordinal or 0)
        self._has_context = not self.reason

    def _start_torch(self) -> None:
        if _torch.is_imported() and not self._has_torch:
            _variables.remember(_torch.VARIABLES)
            _torch.start_runtime(self._ordinal or 0)
            self._has_torch = True

    def _run_rehearsal(self) -> None:
        rehearse, self._rehearse = self._rehearse, None
        if rehearse:
            self._is_rehearsing = True
            try:
                rehearse()
            finally:
                self._is_rehearsing = False

    def _before_exit(self) -> None:
        """The driver and torch can crash if they are torn down under a thread that is inside them."""
        if os.getpid() != self._process:
            return
        self._is_exiting = True
        self._is_awaited.set()
        if self._is_rehearsing:
            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(SystemExit))
        self._thread.join(PATIENCE_S)

    def _before_fork(self) -> None:
        """A child would inherit whichever locks the step holds, with no thread to release them."""
        if os.getpid() == self._process and self._in_step.acquire(timeout=PATIENCE_S):
            self._forking.add(threading.get_ident())

    def _after_fork(self) -> None:
        if os.getpid() == self._process and threading.get_ident() in self._forking:
            self._forking.remove(threading.get_ident())
            self._in_step.release()
