"""What a resumed snapshot does between its arrival and the program's first line."""

from __future__ import annotations

import gc
import sys
from posix import _exit, close

from glowplug._agent import native
from glowplug._agent.gpu.spare import Spare
from glowplug._agent.gpu.spare_guards import SpareGuards, Unsuitable
from glowplug._agent.launch import handover
from glowplug._agent.launch.fallback import Fallback
from glowplug._agent.launch.finish import Finisher
from glowplug._agent.launch.hidden_libraries import HiddenLibraries
from glowplug._agent.launch.new_offers import NewOffers
from glowplug._agent.launch.program import NeedsFreshPython, Program
from glowplug._agent.launch.reveal import Revealer
from glowplug._agent.launch.risks import Risks
from glowplug._agent.messages import journal, receive, send, take_order
from glowplug._agent.observe.observer import Observer
from glowplug._agent.observe.patches import PatchWatch
from glowplug._agent.preload.graph import Graph
from glowplug._agent.protocol import (
    FAILURE_STATUS,
    BeSpare,
    Declined,
    Go,
    HandOver,
    Launch,
    LeftGpuUnused,
    Ready,
    Reason,
    ReasonId,
    Resumed,
    Run,
)
from glowplug._agent.system import describe, to_text


def freeze(collect: bool = True) -> None:
    """Keeps the collector off the snapshot's pages. `__main__` stays in its care, as it is the program's."""
    main = sys.modules["__main__"]
    if collect:
        gc.collect()
    for value in (main, vars(main)):
        native.set_tracked(value, False)
    gc.freeze()
    for value in (main, vars(main)):
        native.set_tracked(value, True)


def reason_for(error: Exception) -> Reason:
    if isinstance(error, Unsuitable):
        return error.why
    if isinstance(error, (NeedsFreshPython, handover.CannotStandIn)):
        return Reason(ReasonId.needs_fresh_python, detail=str(error))
    return Reason(ReasonId.own_failure, detail=describe(error))


class Launcher:
    def __init__(self, graph: Graph, start_up_writes: list[tuple[bytes, bytes | None]]) -> None:
        """All that can be worked out before the snapshot is saved."""
        self._graph, self._start_up_writes = graph, start_up_writes
        self._patches = PatchWatch()
        self._patches.watch_all({**graph.modules, **sys.modules})
        self._revealer = Revealer(graph, self._patches)
        self._finisher = Finisher(graph)

    def start(self) -> tuple[object, ...]:
        """Returns what program.cpp needs to start the program. All signals are blocked until then."""
        order = take_order()
        for effect in self._graph.arrival_effects:
            effect.redo()
        if isinstance(order, BeSpare):
            return self._start_spare(order)
        if not isinstance(order, Run):
            _exit(FAILURE_STATUS)
        native.open_journal(order.launch.observation.journal)
        journal(Resumed())
        fallback = Fallback(order.launch)
        try:
            return (0, *self._launch(order.launch, fallback, None))
        except Exception as error:
            native.watch_effects(None, order.launch.fds)
            fallback.restart(reason_for(error))
            raise

    def _start_spare(self, order: BeSpare) -> tuple[object, ...]:
        spare = Spare(self._graph, order, self._start_up_writes)
        spare.prepare_until_called()
        call, fds = receive(order.door)
        if not isinstance(call, HandOver):
            _exit(0)
        door, launch = native.move_up(order.door, handover.first_free_number(call.launch.fds)), call.launch
        try:
            guards = SpareGuards(spare, call)
            handover.take_clients_place(call, fds)
            native.open_journal(launch.observation.journal)
            entry = self._launch(launch, Fallback(launch), guards)
        except Exception as error:
            send(door, Declined(reason_for(error)))
            _exit(0)
        native.excuse_effects(True)
        send(door, Ready(spare.level))
        # Until this word the client may still run the command another way, so nothing of the program may happen.
        if not isinstance(receive(door)[0], Go):
            _exit(0)
        close(door)
        native.excuse_effects(False)
        journal(Resumed())
        return (call.client, *entry)

    def _launch(self, launch: Launch, fallback: Fallback, spare: SpareGuards | None) -> tuple[object, ...]:
        handover.take_environment(self._start_up_writes)
        handover.take_streams(launch.fds)
        handover.take_signals(launch.ignored)
        for effect in self._graph.start_up_effects:
            effect.redo()
        program = Program(launch.invocation)
        if objection := self._revealer.objection_at_start():
            raise Unsuitable(objection)
        observer = Observer(launch.observation, self._patches, is_ordinary=False)
        risks = Risks(self._graph, launch, self._patches)
        fallback.risks.append(risks.first_open)
        offers = NewOffers(self._graph, observer)
        if not launch.is_repeat:
            fallback.risks.append(offers.first_clash_ahead)
        fallback.reasons_to_hold.append(risks.has_pending_import)

        written_by_import: set[bytes] = set()

        def stop_if_doomed(name: bytes, value: bytes | None, is_in_sight: bool) -> None:
            """Where there will be no way on at the import, it is better to stop here than after the work."""
            doomed = None if launch.is_kernel else risks.doomed_by(name, value, is_in_sight)
            if doomed and not native.can_restart():
                why = Reason(ReasonId.variable_changed, to_text(name), doomed.name, place=observer.users_place())
                fallback.guard_failed(why, value)

        def on_write(name: bytes, value: bytes | None) -> None:
            observer.note_variable(name, value)
            risks.note_write(name)
            if spare:
                spare.check_write(name, value)
            # An import may yet put the old value back, and so may a library that clears the environment.
            if observer.depth:
                written_by_import.add(name)
            elif value is not None or observer.is_called_by_user():
                stop_if_doomed(name, value, is_in_sight=True)

        def after_import() -> None:
            while written_by_import:
                name = written_by_import.pop()
                stop_if_doomed(name, native.getenv(name), is_in_sight=False)

        def on_status(status: int, has_exited: int, was_interrupted: int) -> None:
            if not has_exited:
                program.forget_script()
            if spare and spare.was_wasted() and not status:
                journal(LeftGpuUnused())
            self._finisher.program_returned(status, bool(was_interrupted))

        observer.after_import = after_import
        libraries = HiddenLibraries(self._graph, fallback)
        self._revealer.activate(observer, fallback, offers, libraries)
        self._finisher.activate(libraries.never_asked_for, spare is not None, launch.gpu_closer)
        if spare:
            spare.activate(fallback, risks, observer)
        entry = program.entry()
        native.watch_variables(on_write)
        fallback.activate()
        self._patches.accept()
        freeze(collect=False)
        return (launch.blocked, *entry, program.on_return, on_status)
