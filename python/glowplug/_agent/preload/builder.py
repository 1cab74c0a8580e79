"""Where the agent starts in a process that becomes a snapshot: import what the plan says, report, and save."""

from __future__ import annotations

import posix
import sys
import time
from posix import _exit, chdir, close, dup

from glowplug._agent import frameworks, native
from glowplug._agent.installed import ADDS_TO_PATH, is_installed
from glowplug._agent.launch.finish import modules_with_finalisers
from glowplug._agent.launch.launcher import Launcher, freeze
from glowplug._agent.messages import receive, send, take_order
from glowplug._agent.observe import bytecode
from glowplug._agent.preload.checkpoints import Checkpoints
from glowplug._agent.preload.compaction import Compaction
from glowplug._agent.preload.graph import Obstacle
from glowplug._agent.preload.guards import AWAITS_GPU, Guards
from glowplug._agent.preload.lazy_members import module_behind
from glowplug._agent.preload.machine import DRIVER_LIBRARIES
from glowplug._agent.preload.preloader import FOUNDATIONS, Preloader
from glowplug._agent.preload.start_up import guard_start_up, start_up_folders, start_up_writes
from glowplug._agent.preload.thread_pools import remove_openmp_marker
from glowplug._agent.protocol import (
    Build,
    Event,
    Failed,
    Import,
    Importing,
    Late,
    OfferedLibraries,
    Patched,
    Preloaded,
    Question,
    Save,
    Saved,
    SetVariable,
    Touched,
)
from glowplug._agent.system import describe, package_of, read_file, to_bytes, to_text

# These take hold of the terminal.
NEVER_PRELOADED = ("readline", "_tkinter")
# A descriptor that an import keeps gets a number from here on, which the program's own will not have.
FIRST_KEPT_FD = 180


def prefixes_of(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]


def private_memory_bytes() -> int:
    _, resident, shared, *_ = map(int, read_file("/proc/self/statm").split() or [b"0"] * 3)
    return (resident - shared) * 4096


class Builder:
    def __init__(self, order: Build) -> None:
        self._order = order
        self._checkpoints = Checkpoints()
        self._late = {late.module: late for late in order.plan.late}
        self._late.update((name, Late(name, "it takes hold of the terminal")) for name in NEVER_PRELOADED)
        self._seconds = 0.0
        # For each late package that the user's code imports, those of its imports that are preloaded.
        self._brought_by_late: dict[str, set[str]] = {}
        self._finders = set(sys.path_importer_cache)
        self.start_up_writes = start_up_writes()
        self._folders = start_up_folders()
        guards = Guards(order.plan.is_before_gpu)
        guard_start_up(guards)
        self.preloader = Preloader(order, guards, self._late, self._checkpoints.give_up)

    def _is_late(self, name: str) -> bool:
        return any(prefix in self._late for prefix in prefixes_of(name))

    def _try(self, name: str, is_asked: bool) -> None:
        for prefix in prefixes_of(name):
            if prefix not in sys.modules and not self._is_late(prefix):
                send(self._order.socket, Importing(prefix))
                self._late.update((late.module, late) for late in self._checkpoints.before_importing(prefix))
            if not self._is_late(prefix):
                began = time.perf_counter()
                self.preloader.preload(prefix, is_asked)
                self._seconds += time.perf_counter() - began

    def import_all(self, events: list[Event]) -> None:
        """What a module imports is taken one by one only if that module is late."""
        done_from = None
        has_met_late = False
        brought: set[str] = set()
        for event in events:
            depth = event.depth if isinstance(event, (Import, Patched, SetVariable, OfferedLibraries)) else 0
            if done_from is not None and depth >= done_from:
                continue
            if isinstance(event, Patched) and depth and not has_met_late:
                continue  # a second worker's, from an import that is preloaded already
            done_from = None
            if not isinstance(event, Import):
                self.preloader.replay(event)
                continue
            self._try(event.name, bool(event.place))
            for member in event.members or ():
                if behind := module_behind(event.name, member):
                    self._try(behind, False)
            if not depth:
                is_users_late_import = event.place and not event.is_standard and self._is_late(event.name)
                brought = (
                    self._brought_by_late.setdefault(package_of(event.name), set()) if is_users_late_import else set()
                )
            if not self._is_late(event.name):
                brought.add(package_of(event.name))
                done_from = depth + 1
                continue
            has_met_late = True
            if event.file:
                self.preloader.guards.add(Question.content, event.file, event.name)
                self.preloader.copies.load_runtimes_of(to_bytes(event.file))
        self._checkpoints.drop()

    def _load_later_libraries(self) -> None:
        """Nobody watches these as they load. OpenBLAS would size its pool, and NVIDIA's may look for the driver."""
        for library in self._order.plan.libraries:
            name = library.rpartition("/")[2]
            is_for_gpu = not name.startswith(("libmkl", "libtorch_cpu", "libtorch_python", "libtorch.", "libc10."))
            is_unfit = name.startswith(DRIVER_LIBRARIES) or "openblas" in name or not native.is_quiet(to_bytes(library))
            if is_unfit or (is_for_gpu and self._order.plan.is_before_gpu):
                continue
            if self.preloader.offers.clashes_with(to_bytes(library)):
                continue
            loads = native.count_library_loads()
            native.load_library(to_bytes(library))
            if is_for_gpu and native.count_library_loads() != loads:
                self.preloader.guards.ask_about_gpus("")

    def finish(self, events: list[Event]) -> Preloaded:
        preloader, graph = self.preloader, self.preloader.graph
        self._load_later_libraries()
        preloader.hide_everything()
        graph.entangled |= {late for late, brought in self._brought_by_late.items() if brought & graph.entangled}
        graph.finalised |= modules_with_finalisers()
        for entry in sys.path_importer_cache.keys() - self._finders:
            if not is_installed(entry):
                del sys.path_importer_cache[entry]
        names = sorted({*graph.lookups, *preloader.surroundings.distributions})
        for folder in {entry for step in graph.steps for entry in step.installed_path}.union(self._folders):
            preloader.guards.add(Question.packages, "\n".join([folder, *names]), "")
        wanted = {prefix for event in events if isinstance(event, Import) for prefix in prefixes_of(event.name)}
        unasked = set(FOUNDATIONS) - {event.name for event in events if isinstance(event, Import) and not event.depth}
        roots = [
            step for step in graph.steps if (step.name in wanted and step.name not in unasked) or not step.is_standard
        ]
        asked = {package_of(step.name) for step in roots if step.is_asked and not step.is_standard}
        causes = {late.because_of for late in self._late.values()}
        return Preloaded(
            imports=[step.name for step in roots],
            packages=sorted(asked.union(self._brought_by_late)),
            late=[late for name, late in self._late.items() if name in wanted | causes or name not in NEVER_PRELOADED],
            guards=preloader.guards.all(),
            secret=preloader.guards.secret,
            memory_bytes=private_memory_bytes(),
            seconds=self._seconds,
            cpu_seconds=time.process_time(),
            awaits_gpu=any(late.why == AWAITS_GPU for late in self._late.values()),
            touched=[Touched(to_text(path), to_text(stretches)) for path, stretches in native.touched_files()],
        )


def build(order: Build) -> Launcher:
    """Returns in each process that resumes the snapshot."""
    del sys.path[:ADDS_TO_PATH]
    native.open_secrets(order.secrets)
    for each in order.withheld:
        native.withhold(each.name, each.at)
    placeholders = [dup(0)]
    while placeholders[-1] < FIRST_KEPT_FD - 1:
        placeholders.append(dup(0))
    bytecode.use_cache(order.bytecode)
    frameworks.ADAPTERS.update(frameworks.FOR_SNAPSHOTS)
    for name in frameworks.ADAPTERS:
        frameworks.about(name, object)
    events = order.plan.events
    compaction = Compaction()
    builder = Builder(order)
    builder.import_all(events)
    compaction.end_imports()
    report = builder.finish(events)
    graph = builder.preloader.graph
    launcher = Launcher(graph, builder.start_up_writes)
    native.close_secrets()
    remove_openmp_marker()
    send(order.socket, report)
    del builder, events, report, order.plan
    chdir("/")
    freeze()
    compaction.finish(graph)
    while True:
        message, fds = receive(order.socket)
        if not isinstance(message, Save):
            _exit(0)
        outcome = native.save(fds[0])
        if outcome is None:
            return launcher
        close(fds[0])
        send(order.socket, Failed(*outcome) if outcome[0] else Saved())


def start() -> tuple[object, ...]:
    order = take_order()
    if not isinstance(order, Build):
        _exit(0)
    posix.set_inheritable(order.socket, False)
    native.set_title(b"glowplug: build", b"glowplug: builder")
    try:
        launcher = build(order)
    except Obstacle as obstacle:
        send(order.socket, Failed(obstacle.why))
        _exit(1)
    except Exception as error:
        send(order.socket, Failed(describe(error)))
        _exit(1)
    return launcher.start()
