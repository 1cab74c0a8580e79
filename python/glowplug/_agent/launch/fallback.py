"""What happens when a guard fails after the program has begun: start again, find another way on, or stop."""

from __future__ import annotations

import sys
from _signal import SIGKILL
from posix import _exit, getpid, getppid, kill, write
from typing import Callable, NoReturn

from glowplug._agent import native
from glowplug._agent.hooks import Hook
from glowplug._agent.messages import journal
from glowplug._agent.protocol import FAILURE_STATUS, RESTART_TITLE, AtRisk, GuardFailed, Launch, Reason, Stopped
from glowplug._agent.system import loaders, to_bytes


class RestartTheKernel(BaseException):
    """Ends a cell, where ending the process would lose the notebook's variables. Libraries do not catch it."""

    __module__ = "glowplug"


def block_of(words: list[bytes]) -> bytes:
    return b"".join(word + b"\0" for word in words)


def in_words(why: Reason) -> str:
    if why.detail:
        return f"{why.module} was preloaded, and {why.detail}" if why.module else why.detail
    return f"{why.subject} is not what it was when {why.module or 'the GPU'} was prepared"


class Fallback:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._program = getpid()
        self._is_holding = False
        # Each says why the run should start again before its first effect, if it should.
        self.risks: list[Callable[[], Reason | None]] = []
        # Each says whether a guard is pending that output should wait for.
        self.reasons_to_hold: list[Callable[[], bool]] = []
        invocation, observation = launch.invocation, launch.observation
        words = [observation.glowplug, invocation.folder, RESTART_TITLE, str(observation.level)]
        words += [f"{observation.journal} {observation.command}", invocation.executable, *invocation.command]
        environment = block_of(invocation.environment)
        native.prepare_restart(block_of(list(map(to_bytes, words))), environment, launch.ignored, launch.blocked)

    def activate(self) -> None:
        """Saving bytecode can be done twice."""
        Hook(
            loaders.SourceFileLoader,
            "set_data",
            lambda *_arguments, **_options: native.excuse_effects(True),
            lambda _arguments, _result: native.excuse_effects(False),
        )
        native.watch_effects(self._before_first_effect, self._launch.fds)

    def _open_risk(self) -> Reason | None:
        return next(filter(None, (risk() for risk in self.risks)), None)

    def _before_first_effect(self, is_output: int) -> bool:
        self._is_holding = bool(is_output) and self._plan_hold()
        risk = None if is_output else self._open_risk()
        if risk and native.can_restart():
            self.restart(risk)
        return self._is_holding

    def _plan_hold(self) -> bool:
        risk = self._open_risk()
        if risk:
            journal(AtRisk(risk))
        native.restart_at_limit(bool(risk))
        return bool(risk) or any(reason() for reason in self.reasons_to_hold)

    def note_progress(self) -> None:
        """Guards have been checked, so output that was held for them may go."""
        if self._is_holding and not self._plan_hold():
            native.commit()

    def restart(self, why: Reason, answer: bytes | None = None) -> None:
        """What is still in the buffers of sys.stdout is lost with the process, and will be printed again."""
        journal(GuardFailed(why, answer))
        native.restart()

    def guard_failed(self, why: Reason, answer: bytes | None = None, go_on: Callable[[], bool] = lambda: False) -> None:
        """Returns only if `go_on` has found a sound way to."""
        if native.can_restart():
            self.restart(why, answer)
        else:
            journal(GuardFailed(why, answer))
        if go_on():
            return
        if self._launch.is_kernel:
            raise RestartTheKernel(f"{in_words(why)}. Restart the kernel, and this import will work.")
        self._stop(in_words(why))

    def _stop(self, why: str) -> NoReturn:
        self.risks = []
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except (OSError, ValueError, AttributeError):
                continue
        message = (
            f"glowplug: stopped the program, because {why}.\n"
            "It had already had effects, so it could not be started again. Run it again: that guess is not repeated.\n"
        )
        journal(Stopped())
        try:
            write(2, to_bytes(message))
        finally:
            if getpid() != self._program and getppid() == self._program:  # which might wait for this worker for ever
                kill(self._program, SIGKILL)
            _exit(FAILURE_STATUS)
