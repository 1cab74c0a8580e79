"""What happens when a guard fails after the program has begun: start again as the bare command, or stop."""

from __future__ import annotations

import posix
import sys
from _signal import SIGKILL, setitimer
from posix import (
    _exit,
    chdir,
    close,
    execve,
    fstat,
    getpgrp,
    getpid,
    getppid,
    getpriority,
    kill,
    sched_getaffinity,
    set_inheritable,
    write,
)
from typing import Any, Callable, NoReturn

from glowplug._agent import native
from glowplug._agent.handover import PRIVATE_FDS, apply_inherited_settings
from glowplug._agent.hooks import Hook
from glowplug._agent.messages import Message
from glowplug._agent.system import (
    WRITING_FLAGS,
    current_folder,
    journal,
    loaders,
    open_descriptors,
    read_file,
    to_bytes,
)

# Listening slows the program a little, and a start-up this long would be costly to repeat.
LISTENING_SECONDS = 30
OWN_FAILURE = 125


def count_of_writes() -> bytes:
    """Native code raises no audit events, but the kernel counts what it writes."""
    return read_file("/proc/self/io").partition(b"syscw:")[2].partition(b"\n")[0]


class RestartTheKernel(BaseException):
    """Ends a cell, where ending the process would lose the notebook's variables. Libraries do not catch it."""

    __module__ = "glowplug"


class Fallback:
    def __init__(self, request: Message) -> None:
        self._request = request
        self._program = getpid()
        self._fds = [int(number) for number in request.raw("fd")]
        self._folder = current_folder()
        self._standing = self._current_standing()
        self._writes = count_of_writes()
        self._has_had_effect = not self._writes
        self._is_saving_bytecode = False
        for number in self._fds:
            native.watch_reads(number)
        self._hook = Hook(loaders.SourceFileLoader, "set_data", self._before_saving, self._after_saving)
        native.listen(self._on_audit_event, LISTENING_SECONDS)

    def _current_standing(self) -> object:
        """What a restart could not put back."""
        try:
            return (
                getpid(),
                getpgrp(),
                getpriority(0, 0),
                sched_getaffinity(0),
                [fstat(number)[1:3] for number in self._fds],
            )
        except OSError:
            return None

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_reading = event == "open" and not arguments[2] & WRITING_FLAGS
        if not (is_reading or event == "exec" or self._is_saving_bytecode):
            self._has_had_effect = True
            native.listen(None, 0)
            self._hook.remove()

    def _before_saving(self, *_arguments: object, **_options: object) -> None:
        self._has_had_effect |= count_of_writes() != self._writes
        self._is_saving_bytecode = True

    def _after_saving(self, _arguments: object, _result: object) -> None:
        self._writes = count_of_writes()
        self._is_saving_bytecode = False

    def can_restart(self) -> bool:
        return (
            not self._has_had_effect
            and not native.has_consumed_input()
            and count_of_writes() == self._writes
            and self._current_standing() == self._standing
        )

    def guard_failed(self, why: str, lesson: str, go_on: Callable[[], bool] = lambda: False) -> None:
        """Returns only if `go_on` has found a sound way to."""
        journal("lesson", lesson)
        journal("guard", why)
        if self.can_restart():
            self._restart()
        if go_on():
            return
        if self._request.number("is_kernel"):
            raise RestartTheKernel(f"{why}. Restart the kernel, and this import will work.")
        self._stop(why)

    def _restart(self) -> NoReturn:
        """What is still in the buffers of sys.stdout is lost with the process, and will be printed again."""
        request = self._request
        native.listen(None, 0)
        native.watch_variables(None)
        journal("restarted")
        for timer in range(3):
            setitimer(timer, 0)
        for number in open_descriptors().keys() - self._fds:
            close(number)
        environment = dict(entry.partition(b"=")[::2] for entry in request.raw("env") if b"=" in entry[1:])
        chdir(self._folder)
        apply_inherited_settings(request)
        try:
            library = native.move_up(posix.open(request.text("library"), posix.O_RDONLY), PRIVATE_FDS)
        except OSError:
            pass  # the keeper has gone, so there is nobody to observe for
        else:
            set_inheritable(library, True)
            others = [environment[b"LD_PRELOAD"]] if b"LD_PRELOAD" in environment else []
            environment[b"LD_PRELOAD"] = b":".join([b"/proc/self/fd/%d" % library, *others])
            environment[b"GLOWPLUG_PROBE"] = b"o %d %d %d" % (library, request.number("journal"), getpid())
        native.set_signal_mask(request.number("blocked"))
        execve(request.text("executable"), request.raw("command"), environment)

    def _stop(self, why: str) -> NoReturn:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except (OSError, ValueError, AttributeError):
                continue
        message = (
            f"glowplug: stopped the program, because {why}.\n"
            "It had already had effects, so it could not be started again. Run it again: that guess is not repeated.\n"
        )
        try:
            write(2, to_bytes(message))
        finally:
            if getpid() != self._program and getppid() == self._program:  # which might wait for this worker for ever
                journal("stopped")
                kill(self._program, SIGKILL)
            _exit(OWN_FAILURE)
