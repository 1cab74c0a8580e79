"""A fork of the template that starts the GPU ahead of a run, one stage at a time, as the keeper allows."""

from __future__ import annotations

import sys
from posix import _exit, close, dup, environ, fstat, getpid, pread, register_at_fork
from typing import Callable

from glowplug._agent import frameworks, native
from glowplug._agent.fallback import Fallback
from glowplug._agent.gpu_files import why_files_forbid
from glowplug._agent.handover import PRIVATE_FDS, Declined, take_environment
from glowplug._agent.messages import Message, receive, send
from glowplug._agent.page_faults import take_page_faults
from glowplug._agent.preloading.graph import Graph
from glowplug._agent.preloading.inputs import split_variable
from glowplug._agent.system import describe, read_file, to_text

# torch before 2.8 sets this as it starts CUDA, to what has been the default since CUDA 12.2.
HARMLESS_WRITE = (b"CUDA_MODULE_LOADING", b"LAZY")


class Spare:
    def __init__(self, graph: Graph, keeper: int, door: int) -> None:
        self._graph, self._keeper, self._door = graph, keeper, door
        self.level = "fork"
        self._printed_before = fstat(1).st_size  # the template's forks share this file
        self._environment: dict[bytes, bytes | None] = {}
        # Each variable that preparation read, and its value then.
        self._reads: dict[bytes, bytes | None] = {}
        self._driver_reads: set[bytes] = set()
        self._operators: list[str] = []
        self._adapters = [
            (adapter, graph.modules[name]) for name, adapter in frameworks.ADAPTERS.items() if name in graph.modules
        ]

    def prepare_until_called(self) -> None:
        """Returns when a client is at the door."""
        native.set_title(b"glowplug: spare", b"glowplug: spare")
        send(self._keeper, "hello", pid=getpid())
        # The driver's descriptors must not take the numbers that the program will inherit or expect.
        placeholders = [dup(0)]
        while placeholders[-1] < PRIVATE_FDS - 1:
            placeholders.append(dup(0))
        stages = {"driver": self._start_driver, "context": self._make_contexts, "rehearse": self._rehearse}
        while native.first_readable(self._door, self._keeper, -1) != self._door:
            order = receive(self._keeper)
            if order is None:  # the keeper has given the door away, or has gone and so closed it
                break
            stage = order.text("kind")
            native.take_notes(True)
            try:
                self._with_modules_shown(stages[stage], order)
            except Exception as error:
                self._give_up(f"a spare failed: {describe(error)}", "context" if stage == "rehearse" else "fork")
            self._check_stage(stage, order)
            if order.number("is_last"):
                take_page_faults(lambda: native.first_readable(self._door, -1, 0) < 0)
            send(
                self._keeper, "done", stage=stage, level=self.level, gpu=[format_uuid(u) for u in native.device_uuids()]
            )
        for fd in (*placeholders, self._keeper):
            close(fd)

    def _with_modules_shown(self, stage: Callable[[Message], None], order: Message) -> None:
        shown_before = dict(sys.modules)
        sys.modules.update(self._graph.modules)
        stage(order)
        sys.modules.clear()
        sys.modules.update(shown_before)

    def _give_up(self, why: str, ceiling: str, **more: object) -> None:
        send(self._keeper, "unfit", why=why, ceiling=ceiling, **more)
        _exit(0)

    def _start_driver(self, order: Message) -> None:
        self._environment = dict(map(split_variable, reversed(order.raw("env"))))
        take_environment(order.raw("env"), self._graph.writes)
        if why := why_files_forbid(environ, is_for_driver=True):
            self._give_up(why, "fork")
        native.take_notes(True)
        error = native.start_driver(order.raw("library")[0])
        if error:
            self._give_up(f"the driver did not start (error {error})", "fork")

    def _make_contexts(self, order: Message) -> None:
        for device in order.raw("device"):
            error = native.make_context(int(device))
            if error:
                self._give_up(f"the driver gave no context (error {error})", "fork")
        for adapter, module in self._adapters:
            adapter.load_libraries(module)
        self.level = "context"

    def _rehearse(self, order: Message) -> None:
        last, printed = "", 0

        def may_go_on(operator: str) -> bool:
            nonlocal last, printed
            if native.synchronize():
                self._give_up("an operator failed on the device", "rehearsed", struck=last.partition(",")[0])
            native.flush_native_streams()
            if last and fstat(1).st_size > printed:
                self._give_up("an operator prints", "context", struck=last.partition(",")[0])
            last, printed = operator, fstat(1).st_size
            return native.first_readable(self._door, -1, 0) < 0

        operators = order.texts("operator")
        if order.text("record"):
            record = read_file(order.text("record"))
            operators = [each for adapter, module in self._adapters for each in adapter.operators(module, record)]
            send(self._keeper, "operators", operator=operators)
        struck = order.texts("struck")
        self._operators = [operator for operator in operators if operator.partition(",")[0] not in struck]
        with sys.modules["warnings"].catch_warnings():
            sys.modules["warnings"].simplefilter("ignore")
            for adapter, module in self._adapters if self._operators else ():
                why = why_files_forbid(environ, is_for_driver=False)
                if why := why or adapter.why_not_rehearse(module, self._operators):
                    self._give_up(why, "context")
                if not adapter.rehearse(module, self._operators, may_go_on, not order.number("children_may_train")):
                    culprit = last.partition(",")[0]
                    may_go_on("")
                    self._give_up("its operators could not be rehearsed without a trace", "context", struck=culprit)
        if may_go_on("") and self._operators:
            self.level = "rehearsed"

    def _check_stage(self, stage: str, order: Message) -> None:
        ceiling = "context" if stage == "rehearse" else "fork"
        reads = dict(
            split_variable(value) for key, value in Message(native.take_notes(False)).entries if key == b"getenv"
        )
        self._reads = {**reads, **self._reads}
        if stage == "driver":
            self._driver_reads = set(reads)
        for name in reads.keys() & set(order.raw("written")) - {HARMLESS_WRITE[0]}:
            self._give_up(f"the program sets {to_text(name)}, which is read as the GPU starts", ceiling)
        native.flush_native_streams()
        if fstat(1).st_size > self._printed_before:
            printed = pread(1, 200, self._printed_before).strip().partition(b"\n")[0]
            self._give_up(f"starting the GPU prints: {to_text(printed)}", ceiling)

    def check(self, request: Message) -> None:
        environment = dict(map(split_variable, reversed(request.raw("env"))))
        for name in self._reads:
            if environment.get(name) != self._environment.get(name):
                raise Declined(f"{to_text(name)} has changed since the spare was made")

    def activate(self, request: Message, fallback: Fallback) -> None:
        self._fallback = fallback
        self._forks_were_seen = bool(request.number("forks"))
        self._process = getpid()
        for adapter, module in self._adapters:
            adapter.guard_spare(module, self._operators, self._on_wrong_guess)
        register_at_fork(before=self._before_fork, after_in_child=self._in_child)

    def _has_used_gpu(self) -> bool:
        return any(adapter.has_used_gpu(module) for adapter, module in self._adapters)

    def was_wasted(self) -> bool:
        answers = [adapter.has_used_gpu(module) for adapter, module in self._adapters]
        return False in answers and True not in answers

    def _on_wrong_guess(self, why: str, may_go_on: bool) -> None:
        self._fallback.guard_failed(why, "rerecord", lambda: may_go_on)

    def check_write(self, name: bytes, value: bytes | None) -> None:
        if name not in self._reads or value == self._reads[name] or (name, value) == HARMLESS_WRITE:
            return
        # The driver has read its variables for good at the first CUDA call, with or without us.
        if not (name in self._driver_reads and self._has_used_gpu()):
            why = f"the program sets {to_text(name)}, which was read when the GPU was started ahead of it"
            self._fallback.guard_failed(why, "ceiling fork")

    def _before_fork(self) -> None:
        if not self._forks_were_seen and not self._has_used_gpu():
            self._fallback.guard_failed("the program forks before its first CUDA call", "rerecord", lambda: True)

    def _in_child(self) -> None:
        def on_gpu_use() -> None:
            why = "a child that was forked before the program's first CUDA call uses CUDA"
            self._fallback.guard_failed(why, "ceiling fork")

        for adapter, module in () if self._has_used_gpu() else self._adapters:
            adapter.guard_fork(module, on_gpu_use)


def format_uuid(raw: bytes) -> str:
    digits = raw.hex()
    return "-".join(["GPU", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])
