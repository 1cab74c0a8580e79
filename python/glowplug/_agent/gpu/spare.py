"""A resumed snapshot that starts the GPU ahead of a run, one stage at a time, as the keeper allows."""

from __future__ import annotations

import sys
import time
from posix import _exit, close, dup, environ, fstat, pread, set_inheritable
from typing import Any, NoReturn

from glowplug._agent import frameworks, native
from glowplug._agent.frameworks.roles import GpuUser, Rehearser
from glowplug._agent.gpu.files import why_files_forbid
from glowplug._agent.gpu.page_faults import take_page_faults
from glowplug._agent.launch.handover import take_environment
from glowplug._agent.launch.hints import Source
from glowplug._agent.messages import receive, send, take_notes
from glowplug._agent.preload.graph import Graph
from glowplug._agent.protocol import (
    FIRST_PRIVATE_FD,
    BeSpare,
    Ceiling,
    Digested,
    Level,
    MakeContexts,
    Message,
    ReadVariable,
    Reason,
    ReasonId,
    Rehearse,
    StageDone,
    StartDriver,
    Unfit,
)
from glowplug._agent.system import describe, read_file, set_variable, to_text


def format_uuid(raw: bytes) -> str:
    digits = raw.hex()
    return "-".join(["GPU", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])


class Spare:
    def __init__(self, graph: Graph, order: BeSpare, start_up_writes: list[tuple[bytes, bytes | None]]) -> None:
        self._graph, self._keeper, self._door = graph, order.control, order.door
        self.level = Level.fork
        # Each variable that preparation read, and its value then.
        self.reads: dict[bytes, bytes | None] = {}
        self.driver_reads: set[bytes] = set()
        # Those that the program is expected to set, and whether its own code does or an import.
        self.choices = {choice.name: not choice.depth for choice in order.choices}
        self.operators: list[str] = []
        self.sources = [Source.of_file(path) for path in order.sources]
        self.users = [(adapter, module) for _, adapter, module in frameworks.present(GpuUser, graph.modules)]
        self.rehearsers = [(adapter, module) for _, adapter, module in frameworks.present(Rehearser, graph.modules)]
        self._set_too_late: list[bytes] = []
        self._seconds = 0.0
        for fd in self._keeper, self._door:
            set_inheritable(fd, False)
        take_environment(start_up_writes)
        native.open_secrets(order.secrets)
        for each in order.withheld:
            native.withhold(each.name, each.at)
        for choice in order.choices:
            set_variable(choice.name, choice.value, environ)
            if choice.withheld_at is not None:
                native.withhold(choice.name, choice.withheld_at)

    def _is_called(self) -> bool:
        return native.first_readable(self._door, -1, 0) >= 0

    def prepare_until_called(self) -> None:
        """Returns when a client is at the door."""
        native.set_title(b"glowplug: spare", b"glowplug: spare")
        # The driver's descriptors must not take the numbers that the program will inherit or expect.
        placeholders = [dup(0)]
        while placeholders[-1] < FIRST_PRIVATE_FD - 1:
            placeholders.append(dup(0))
        while native.first_readable(self._door, self._keeper, -1) != self._door:
            order = receive(self._keeper)[0]
            if order is None:  # the keeper has given the door away, or has gone and so closed it
                break
            self._take_stage(order)
        native.close_secrets()
        for fd in (*placeholders, self._keeper):
            close(fd)

    def _take_stage(self, order: Message) -> None:
        ceiling = Level.context if isinstance(order, Rehearse) else Level.fork
        shown_before = dict(sys.modules)
        sys.modules.update(self._graph.modules)
        native.take_notes(True)
        began = time.perf_counter()
        try:
            if isinstance(order, StartDriver):
                self._start_driver(order)
            elif isinstance(order, MakeContexts):
                self._make_contexts(order)
            elif isinstance(order, Rehearse):
                self._rehearse(order)
        except Exception as error:
            self._give_up(ceiling, describe(error))
        if not isinstance(order, Rehearse):  # which also does much that a run would not
            self._seconds += time.perf_counter() - began
        sys.modules.clear()
        sys.modules.update(shown_before)
        self._check_stage(ceiling)
        if isinstance(order, StartDriver):
            self.driver_reads = set(self.reads)
        if isinstance(order, Rehearse) or (isinstance(order, MakeContexts) and order.is_last):
            take_page_faults(lambda: not self._is_called())
        send(self._keeper, StageDone(self.level, [format_uuid(uuid) for uuid in native.device_uuids()], self._seconds))

    def _give_up(self, ceiling: Level, why: str, struck: str = "", kind: ReasonId = ReasonId.spare_failed) -> NoReturn:
        send(self._keeper, Unfit(Ceiling(ceiling, Reason(kind, detail=why)), struck))
        _exit(0)

    def _start_driver(self, order: StartDriver) -> None:
        self._set_too_late = order.set_too_late
        if why := why_files_forbid(environ, is_for_driver=True):
            self._give_up(Level.fork, why, kind=ReasonId.gpu_setting)
        if error := native.start_driver(order.library):
            self._give_up(Level.fork, f"the driver did not start (error {error})")

    def _make_contexts(self, order: MakeContexts) -> None:
        for device in order.devices:
            if error := native.make_context(device):
                self._give_up(Level.fork, f"the driver gave no context (error {error})")
        for adapter, module in self.users:
            adapter.load_libraries(module)
        self.level = Level.context

    def _printed(self) -> bytes:
        native.flush_native_streams()
        return pread(1, 200, 0).strip().partition(b"\n")[0] if fstat(1).st_size else b""

    def _rehearse(self, order: Rehearse) -> None:
        last, printed = "", 0

        def may_go_on(operator: str) -> bool:
            nonlocal last, printed
            if native.synchronize():
                self._give_up(Level.context, "an operator failed on the device", last)
            native.flush_native_streams()
            if last and fstat(1).st_size > printed:
                self._give_up(Level.context, "an operator prints", last)
            last, printed = operator.partition(",")[0], fstat(1).st_size
            return not self._is_called()

        operators = order.operators
        if order.record:
            record = read_file(order.record)
            operators = [each for adapter, module in self.rehearsers for each in adapter.operators(module, record)]
            send(self._keeper, Digested(operators))
        self.operators = [operator for operator in operators if operator.partition(",")[0] not in order.struck]
        warnings: Any = sys.modules["warnings"]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for adapter, module in self.rehearsers if self.operators else ():
                if why := why_files_forbid(environ, False) or adapter.why_not_rehearse(module, self.operators):
                    self._give_up(Level.context, why, kind=ReasonId.gpu_setting)
                if not adapter.rehearse(module, self.operators, may_go_on, not order.children_may_train):
                    culprit = last
                    may_go_on("")
                    self._give_up(Level.context, "its operators could not be rehearsed without a trace", culprit)
        if may_go_on("") and self.operators:
            self.level = Level.rehearsed

    def _check_stage(self, ceiling: Level) -> None:
        for note in take_notes(False):
            if isinstance(note, ReadVariable):
                self.reads.setdefault(note.name, note.value)
        for name in self.reads.keys() & self._set_too_late:
            send(self._keeper, Unfit(Ceiling(ceiling, Reason(ReasonId.chooses_gpu, to_text(name)))))
            _exit(0)
        if printed := self._printed():
            self._give_up(ceiling, f"starting the GPU prints: {to_text(printed)}")
