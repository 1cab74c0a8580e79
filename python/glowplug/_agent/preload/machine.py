"""What imports learn about the machine, and the libraries that they look for. Only that binds a snapshot to it."""

from __future__ import annotations

from posix import access
from typing import Callable

from glowplug._agent import native
from glowplug._agent.loader import LOADERS_CACHE
from glowplug._agent.preload.driver_search import SeekAgain
from glowplug._agent.preload.graph import Effect, Graph, Node
from glowplug._agent.preload.guards import Guards
from glowplug._agent.preload.thread_pools import Pool, pool_in
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import AskedOfMachine, AskedOfPath, Fact, Note, Question, ReadVariable, SoughtLibrary
from glowplug._agent.system import read_file, real_path, to_bytes, to_text

KERNELS_FOLDERS = ("/proc/", "/sys/", "/dev/")
DRIVER_LIBRARIES = ("libcuda.", "libnvidia-")
AS_ANY_FILE = ("/proc/sys/", "/proc/version", "/sys/", "/dev/")
# By the start of a path; the first that fits counts. Most of these files never read the same twice.
FACTS_IN_FILES: dict[tuple[str, ...], tuple[Fact, ...]] = {
    ("/proc/self/cgroup", "/proc/1/cgroup", "/sys/fs/cgroup"): (Fact.cgroup,),
    ("/proc/self/status",): (Fact.own_cores,),
    ("/proc/cpuinfo", "/proc/stat", "/sys/devices/system/"): (Fact.all_cores,),
    ("/proc/meminfo",): (Fact.memory,),
    ("/proc/driver/nvidia", "/dev/nvidia", "/dev/dxg", "/sys/module/nvidia", "/sys/bus/pci"): (Fact.gpus,),
    ("/proc/self", "/proc/thread-self", "/dev/null", "/dev/random", "/dev/urandom", "/dev/shm", "/dev/fd"): (),
    AS_ANY_FILE: (),
    ("/proc/",): (Fact.host_name, Fact.kernel),
}


def name_of(library: str) -> str:
    return library.rpartition("/")[2]


def is_jemallocs(note: AskedOfMachine, before: Note | None) -> bool:
    """It is built into Arrow and others. It reads its options and then counts the cores, only to size its arenas."""
    has_no_options = isinstance(before, ReadVariable) and before.name.endswith(b"MALLOC_CONF") and not before.value
    return has_no_options and note.fact == Fact.own_cores and bool(note.library)


class Machine(Tracker):
    def __init__(self, record: Callable[[Effect], None], graph: Graph, guards: Guards) -> None:
        super().__init__(record)
        self._guards, self._arrival_effects = guards, graph.arrival_effects
        # By module, until it has loaded and can say which it renews.
        self._asked: dict[str, set[Fact]] = {}
        self._sought: dict[str, str] = {}
        self.looked_up: set[str] = set()
        self._pools: dict[str, Pool | None] = {}
        self._last_note: Note | None = None

    def ask(self, facts: tuple[Fact, ...], module: str) -> None:
        if Fact.gpus in facts:
            self._guards.ask_about_gpus(module)
        self._asked.setdefault(module, set()).update(facts)

    def noted(self, note: Note, node: Node) -> None:
        before, self._last_note = self._last_note, note
        if isinstance(note, AskedOfMachine) and not is_jemallocs(note, before):
            self._on_fact(note, node)
        elif isinstance(note, SoughtLibrary):
            self._on_search(note, node)
        elif isinstance(note, AskedOfPath) and note.path.startswith(KERNELS_FOLDERS):
            self._on_path(note, node)

    def _on_search(self, note: SoughtLibrary, node: Node) -> None:
        if self._guards.is_before_gpu and note.constructor and (again := SeekAgain(note)).is_sound():
            return self._arrival_effects.append(again)
        self._sought.setdefault(note.name, node.name)
        if note.constructor:
            self._guards.add(Question.machine, str(Fact.gpus), node.name)  # late, it would leave nothing of PyTorch
        elif name_of(note.name).startswith(DRIVER_LIBRARIES):
            self.ask((Fact.gpus,), node.name)

    def _on_fact(self, note: AskedOfMachine, node: Node) -> None:
        if note.library not in self._pools and note.fact in (Fact.own_cores, Fact.user):
            pool = self._pools[note.library] = pool_in(note.library)
            node.events += [pool] if pool else []
        pool = self._pools.get(note.library)
        if not pool or note.fact not in pool.renewed:
            self.ask((note.fact,), node.name)

    def _on_path(self, note: AskedOfPath, node: Node) -> None:
        folder, _, rest = note.path[1:].partition("/")
        process, _, rest = rest.partition("/")
        path = f"/proc/self/{rest}" if folder == "proc" and process.isdigit() and process != "1" else note.path
        starts, facts = next(row for row in FACTS_IN_FILES.items() if path.startswith(row[0]))
        self.ask(facts, node.name)
        if starts == AS_ANY_FILE:
            self._guards.add(note.question, path, node.name)

    def take_back(self, fact: str, module: str) -> None:
        self._asked[module] = {each for each in self._asked.get(module, ()) if str(each) != fact}

    def _guard_search_for_libraries(self) -> None:
        """Not the loader's cache as a whole: a container's is written anew as it starts."""
        loaded = [to_text(path) for path in native.loaded_libraries() if b"/" in path]
        names = {name_of(path) for path in loaded if not path.startswith("/proc/") and ".cpython-" not in path}
        names.update(self.looked_up, (name for name in self._sought if "/" not in name))
        folders = to_text(native.getenv(b"LD_LIBRARY_PATH") or b"").split(":")
        for place in filter(None, [LOADERS_CACHE, *folders]):
            self._guards.add(
                Question.libraries, "\n".join([place, *sorted({name.partition(".so")[0] for name in names})]), ""
            )
        found = {*map(real_path, loaded), *map(name_of, loaded)}
        cache = read_file(LOADERS_CACHE)
        for name, module in self._sought.items():
            if (real_path(name) if "/" in name else name) in found:
                continue
            if "/" in name:
                self._guards.add(Question.presence, name, module)
            if access(name, 0) if "/" in name else b"/%s\0" % to_bytes(name) in cache:
                # It is there, and lacks a library whose name we were not told.
                self._guards.add(Question.content, LOADERS_CACHE, module)
                self._guards.add(Question.machine, str(Fact.gpus), module)

    def finish(self) -> None:
        self._guard_search_for_libraries()
        for module, facts in self._asked.items():
            for fact in facts:
                self._guards.add(Question.machine, str(fact), module)
