"""What a snapshot may not do, or cannot hand to a run. A module that does any of it is late."""

from __future__ import annotations

import gc
import sys
from _thread import _count
from posix import X_OK, _exit, access, fspath, fstat, lseek, rmdir, umask, unlink, waitpid
from typing import Any, Callable

from glowplug._agent import native
from glowplug._agent.installed import is_installed, is_standard_library
from glowplug._agent.loader import LOADERS_CACHE
from glowplug._agent.preload.graph import Effect, Node, Obstacle, Step
from glowplug._agent.preload.guards import Guards
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import IT_PRINTS, Fact, Question
from glowplug._agent.system import WRITING_FLAGS, frames, lazy_import_mode, list_folder, read_file, real_path, to_text

HARMLESS_EVENTS = ("ctypes.", "socket.__new__", "socket.bind", "socket.gethostname", "mmap.", "fcntl.", "os.getxattr")
# These threads come with fork handlers but do not end in them.
HARMLESS_THREADS = (b"jemalloc_bg_thd\n",)
# LLVM's and Intel's OpenMP. thread_pools.py sees to the file in which each registers itself.
KEEP_A_MARKER = ("libomp", "libiomp", "libgomp")
# Before glibc 2.34 these call libc on behalf of shm_open and the like, whose own callers have been judged.
PARTS_OF_LIBC = ("librt.so", "libpthread.so")
# They have no effect, and what they print follows from their arguments, installed files and the kind of machine.
ANSWERING_PROGRAMS = ("ldconfig", "uname", "lscpu", "file", "objdump", "ld", "gcc", "cc", "echo")
FACTS_IN_OUTPUT = {"uname": (Fact.host_name, Fact.kernel), "lscpu": (Fact.all_cores,)}
SAME_EVERYWHERE = (["uname", "-m"], ["uname", "-p"], ["uname", "-s"])
ASKS_FOR_A_VERSION = (["--version"], ["version"], ["-V"], ["-dumpversion"], ["-dumpfullversion", "-dumpversion"])


def process_settings() -> dict[str, object]:
    status = dict(line.partition(b":")[::2] for line in read_file("/proc/self/status").splitlines())
    mask = umask(0)
    umask(mask)
    locale = sys.modules.get("_locale")
    return {
        "blocked signals": status.get(b"SigBlk"),
        "umask": mask,
        "resource limits": read_file("/proc/self/limits"),
        "current folder": real_path("."),
        "CPU set": status.get(b"Cpus_allowed"),
        "locale": locale.setlocale(locale.LC_NUMERIC) if locale else "C",
        "interpreter's settings": (sys.getswitchinterval(), sys.gettrace(), sys.getprofile(), gc.isenabled()),
        "laziness of imports": lazy_import_mode(),
        "state of the GIL": getattr(sys, "_is_gil_enabled", bool)(),
    }


def other_threads() -> list[bytes]:
    return [read_file(f"/proc/self/task/{thread}/comm") for thread in list_folder("/proc/self/task")[1:]]


def shares_memory() -> bool:
    mappings = read_file("/proc/self/maps")
    return b" rw-s " in mappings or b" rwxs " in mappings


def remove_tree(path: str) -> None:
    """It follows no link."""
    try:
        unlink(path)
    except IsADirectoryError:
        for name in list_folder(path):
            remove_tree(f"{path}/{name}")
        rmdir(path)


def refuse_unjudged_program() -> None:
    if not any(frame.f_code.co_name == "_execute_child" for frame in frames()):
        raise Obstacle("it starts a program")


class RaiseRecursionLimit(Effect):
    changed_by = ("setrecursionlimit",)

    def __init__(self, before: int, after: int) -> None:
        self._before, self._after = before, after

    def objection(self) -> str:
        return (
            "" if sys.getrecursionlimit() in (self._before, self._after) else "the recursion limit is not what it found"
        )

    def undo(self) -> None:
        sys.setrecursionlimit(self._before)

    def redo(self) -> None:
        sys.setrecursionlimit(self._after)


class Obstacles(Tracker):
    def __init__(self, record: Callable[[Effect], None], guards: Guards, scratch: list[str]) -> None:
        super().__init__(record)
        self._guards, self._scratch = guards, scratch

    def begin(self, step: Step) -> None:
        self._settings, self._recursion_limit = process_settings(), sys.getrecursionlimit()

    def judge(self, event: str, arguments: tuple[Any, ...], node: Node) -> None:
        """Raises for an audit event that must not go ahead."""
        path = to_text(arguments[0]) if arguments and isinstance(arguments[0], (str, bytes)) else ""
        if event == "exec":
            self._judge_code(arguments[0])
        elif event == "native":
            self._judge_native_effect(path, *arguments[1:])
        elif event.startswith("tempfile."):
            self._scratch.append(path)
        elif (event == "open" and not arguments[2] & WRITING_FLAGS) or (
            event == "os.mkdir" and access(arguments[0], 0)
        ):
            return  # the probe has noted these as questions
        elif event.startswith("_thread.start"):
            raise Obstacle("it starts a thread")
        elif event == "subprocess.Popen":
            self._judge_program([to_text(fspath(each)) for each in arguments[1]], node)
        elif event in ("os.posix_spawn", "_posixsubprocess.fork_exec"):
            refuse_unjudged_program()
        elif not event.startswith(HARMLESS_EVENTS) and not self._is_scratch_work(event, arguments):
            raise Obstacle(f"it has an effect outside Python ({event})")

    def _judge_native_effect(self, path: str, function: str, library: bytes) -> None:
        """The standard library's calls have been judged by their own events."""
        name = to_text(library).rpartition("/")[2]
        if function == "exec":
            return refuse_unjudged_program()
        is_known = (
            native.is_quiet(library)
            or is_standard_library(to_text(library))
            or name.startswith(KEEP_A_MARKER + PARTS_OF_LIBC)
        )
        if not is_known and not path.startswith(tuple(self._scratch)):
            raise Obstacle(f"its native code has an effect outside the process ({function}, in {name})")

    def _judge_program(self, command: list[str], node: Node) -> None:
        name = command[0].rpartition("/")[2]
        is_read = any(
            frame.f_code.co_name == "_execute_child" and frame.f_locals["c2pread"] != -1 for frame in frames()
        )
        if not is_read or (name not in ANSWERING_PROGRAMS and command[1:] not in ASKS_FOR_A_VERSION):
            raise Obstacle(f"it runs the program {name}")
        folders = to_text(native.getenv(b"PATH") or b"").split(":")
        places = [command[0]] if "/" in command[0] else [f"{folder}/{name}" for folder in folders]
        found = next((place for place in places if access(place, X_OK)), None)
        if found and not read_file(found).startswith(b"\x7fELF") and name != "ldconfig":
            raise Obstacle(f"it runs the script {name}")
        if found:
            self._guards.add(Question.content, found, node.name)
        if name == "ldconfig":
            self._guards.add(Question.content, LOADERS_CACHE, node.name)
        for fact in FACTS_IN_OUTPUT.get(name, ()) if [name, *command[1:]] not in SAME_EVERYWHERE else ():
            self._guards.add(Question.machine, str(fact), node.name)

    def _is_scratch_work(self, event: str, arguments: tuple[Any, ...]) -> bool:
        if (event != "open" and not event.startswith(("os.", "shutil."))) or not arguments:
            return False
        path = str(arguments[0])
        if isinstance(arguments[0], int) and event == "open":
            return True
        if path == "/dev/null" or path.startswith(tuple(self._scratch)):
            return True
        return any(
            frame.f_globals.get("__name__") == "tempfile" or frame.f_code.co_name == "_cache_bytecode"
            for frame in frames()
        )

    def _judge_code(self, code: Any) -> None:
        file = getattr(code, "co_filename", "")
        if "/" in file and not file.startswith("<") and not is_installed(file) and access(file, 0):
            raise Obstacle(f"it runs your own file {file}")

    def remove_scratch(self) -> None:
        """A builder that gives up runs no exit handlers."""
        for path in self._scratch:
            try:
                remove_tree(path)
            except OSError:
                continue

    def changes(self, node: Node) -> list[Effect]:
        native.flush_native_streams()
        if fstat(1).st_size:
            raise Obstacle(f"{IT_PRINTS} from native code or through a logger")
        if _count():
            raise Obstacle("it starts a thread")
        if lseek(0, 0, 1):
            raise Obstacle("it reads standard input")
        return []

    def leftovers(self, step: Step) -> list[Effect]:
        for what, value in process_settings().items():
            if value != self._settings[what]:
                raise Obstacle(f"it changes the {what}")
        if any(access(path, 0) for path in self._scratch):
            raise Obstacle("it keeps a temporary file")
        if not all(node.is_standard for node in step.nodes) and shares_memory():
            raise Obstacle("it keeps memory that it shares with other processes, such as a lock of multiprocessing")
        if other_threads():
            child = native.fork_natively()
            waitpid(child, 0) if child else _exit(0)
            if set(other_threads()).difference(HARMLESS_THREADS):
                raise Obstacle("it starts a thread that a snapshot would lose")
        limit = sys.getrecursionlimit()
        return [RaiseRecursionLimit(self._recursion_limit, limit)] if limit != self._recursion_limit else []
