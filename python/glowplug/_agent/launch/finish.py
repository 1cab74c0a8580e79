"""Ends a run early where the rest of Python's shutdown could do nothing that shows.

Python's real shutdown runs: it joins threads, calls exit handlers, drops the modules and collects. Preloaded modules
are held and frozen, so this touches only what the run made. Where Python would go on to take the preloaded modules
apart, a sentinel either ends the process, with the C exit handlers of all but a few libraries, or lets go of them.
"""

from __future__ import annotations

import gc
import sys
from _io import BytesIO, StringIO, _IOBase
from posix import fstat
from time import perf_counter, sleep
from typing import Any, Callable

from glowplug._agent import frameworks, native
from glowplug._agent.frameworks.roles import Finalised
from glowplug._agent.launch.exit_calls import NANOBINDS_REPORT, needs_whole_shutdown
from glowplug._agent.launch.gpu_exit import Holdings, leave_gpu_to
from glowplug._agent.launch.native_files import NativeFiles
from glowplug._agent.messages import journal
from glowplug._agent.namespaces import FUNCTION
from glowplug._agent.preload.graph import Graph
from glowplug._agent.protocol import Reason, ReasonId, ToreDown
from glowplug._agent.system import open_descriptors, package_of, read_file, to_text

# Their finalisers only give back what the kernel takes back anyway.
# A lock of filelock's that is still held shows as a file open for writing.
QUIET_PACKAGES = (
    "filelock",
    "torch",
    "triton",
    "jax",
    "jaxlib",
    "cupy",
    "cupy_backends",
    "llvmlite",
    "optree",
    "glowplug",
)
# By the module of its class: whether an object's finaliser would do no more than that.
IS_DONE: dict[str, Callable[[Any], bool]] = {
    "subprocess": lambda child: child.returncode is not None,
    "multiprocessing.connection": lambda connection: hasattr(connection, "_handle"),
    "lightning.pytorch.profilers.base": lambda profiler: profiler._output_file is None,
    "pytorch_lightning.profilers.base": lambda profiler: profiler._output_file is None,
    "execnet.gateway_base": lambda channel: channel._receiveclosed.is_set() and not channel._remoteerrors,
}
# A native thread that asks for the GIL once the shutdown has begun aborts the process, as gloo's workers do when they
# drop their last tensor. A prepared run loses that race more often than a bare one.
SECONDS_FOR_NATIVE_THREADS = 0.02
LOGS_OF_QUIET_LIBRARIES = ("/cufile.log",)
REGULAR_FILE = 8
GENERATOR: Any = type(_ for _ in ())
# By the name of each other built-in class that can be suspended.
FRAME_OF = {"coroutine": "cr_frame", "async_generator": "ag_frame"}


def opcodes_of(body: str) -> set[int]:
    return set(compile(f"def f():\n {body}", "", "exec").co_consts[0].co_code[::2])


# Closing a generator runs none of its code unless it has a `try` or a `with`.
HANDLER_OPCODES = set.intersection(
    *map(opcodes_of, ("try: yield f\n finally: f()", "try: yield f\n except f: f()", "with f: yield f"))
) - opcodes_of("yield f()")
IDLE_OPCODES = opcodes_of("pass") | opcodes_of("return") | opcodes_of("'doc'")


def has_finaliser(kind: type) -> bool:
    """One that does nothing does not count."""
    finaliser = next((vars(base)["__del__"] for base in kind.__mro__ if "__del__" in vars(base)), None)
    if type(finaliser) is FUNCTION:
        return not IDLE_OPCODES.issuperset(finaliser.__code__.co_code[::2])
    return finaliser is not None


def has_nothing_to_write(stream: Any) -> bool:
    """A named file that is open for writing is found by its descriptor."""
    try:
        return isinstance(stream, (BytesIO, StringIO)) or not stream.writable() or stream.fileno() <= 2
    except (ValueError, OSError, AttributeError):
        return bool(getattr(stream, "closed", False))


def has_last_words(value: Any) -> bool:
    if type(value) is GENERATOR:
        has_begun = value.gi_frame is not None and getattr(value, "gi_suspended", value.gi_frame.f_lasti >= 0)
        is_waiting = has_begun and HANDLER_OPCODES.issubset(value.gi_code.co_code[::2])
        return is_waiting and package_of(value.gi_frame.f_globals.get("__name__", "")) not in QUIET_PACKAGES
    if issubclass(type(value), _IOBase):
        return not has_nothing_to_write(value)
    module = str(type(value).__module__)
    if module == "builtins" and type(value).__name__ in FRAME_OF:
        return getattr(value, FRAME_OF[type(value).__name__], True) is not None
    try:
        return package_of(module) not in QUIET_PACKAGES and not (module in IS_DONE and IS_DONE[module](value))
    except AttributeError:
        return True


def objects_with_last_words() -> list[object]:
    """Of those that are not frozen."""
    values = gc.get_objects()
    kinds = {id(kind): kind for kind in map(type, values)}.values()
    mortal = {id(kind) for kind in kinds if has_finaliser(kind)}
    return [value for value in values if id(type(value)) in mortal and has_last_words(value)]


def modules_with_finalisers() -> set[str]:
    """Bar those whose adapter can tell when they matter."""
    gc.collect()
    found = {str(type(value).__module__) for value in objects_with_last_words() if not issubclass(type(value), _IOBase)}
    return {name for name in found if not frameworks.about(name, Finalised)}


def holders_of(module: object) -> list[tuple[dict[Any, Any], object]]:
    holders = [each for each in gc.get_referrers(module) if type(each) is dict and each is not sys.modules]
    return [(holder, key) for holder in holders for key, value in holder.items() if value is module]


def file_being_written(excepted: dict[str, str]) -> str:
    descriptors = open_descriptors()
    statuses = {}
    for fd in descriptors:
        try:
            statuses[fd] = fstat(fd)
        except OSError:  # another thread has just closed it
            continue
    streams = {status[1:3] for fd, status in statuses.items() if fd <= 2}
    for fd, status in statuses.items():
        path = descriptors[fd]
        is_named = status.st_mode >> 12 == REGULAR_FILE and status.st_nlink > 0 and not path.startswith("/memfd:")
        is_own = status[1:3] not in streams and path not in excepted and not path.endswith(LOGS_OF_QUIET_LIBRARIES)
        if is_named and is_own and native.descriptor_flags(fd) & 3:
            return path
    maps = read_file("/proc/self/maps") if native.may_have_mapped_for_writing() else b""
    for rest in [part for shared in (b"w-s ", b"wxs ") for part in maps.split(shared)[1:]]:
        file = b"".join(rest.partition(b"\n")[0].split(maxsplit=3)[3:])
        is_named = file.startswith(b"/") and not file.endswith(b" (deleted)")
        if is_named and not file.startswith(b"/dev/nvidia") and to_text(file) not in excepted:
            return to_text(file)
    return ""


class Sentinel:
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def __del__(self) -> None:
        self._action()


class Collector:
    """With no frame of the agent's, which a finaliser's warning would name."""

    __del__ = staticmethod(gc.collect)


class Finisher:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._atexit = graph.modules.get("atexit") or sys.modules["atexit"]
        self._streams: list[Any] = [sys.stdout, sys.stderr]
        self._sentinel_module = type(sys)("sentinel")
        self._libraries = set(native.loaded_libraries())
        self._library_loads = native.count_library_loads()
        self._status: int | None = None
        self._obstacle = ""  # to cutting the shutdown short
        self._finalised: list[tuple[Finalised, Any]] = []
        self._finders: object = None
        self._native_globals: list[dict[str, Any]] = []
        self._holders_of_main = holders_of(sys.modules["__main__"])

    def activate(self, never_asked_for: Callable[[], list[bytes]], is_spare: bool, gpu_closer: bytes) -> None:
        """Registers the first exit handler, which is the last to run."""
        self._never_asked_for = never_asked_for
        self._native_files = NativeFiles()
        self._holdings, self._gpu_closer = Holdings(is_spare) if is_spare or gpu_closer else None, gpu_closer
        self._atexit.register(self._after_exit_handlers)

    def program_returned(self, status: int, was_interrupted: bool) -> None:
        self._status = status
        self._obstacle = "it was interrupted" if was_interrupted else ""

    def _after_exit_handlers(self) -> None:
        # Their native exit handlers might write files, or count on Python's own, which were never registered.
        native.skip_teardown_of(self._never_asked_for())
        if self._status is None:
            return
        native.commit()
        native.journal_contexts()
        self._flush([sys.stdout, sys.stderr])
        self._obstacle = self._obstacle or self._why_teardown_is_wanted()
        if self._obstacle:
            sleep(SECONDS_FOR_NATIVE_THREADS)
        preloaded = [each for each in frameworks.present(Finalised) if each[0] in self._graph.modules]
        self._finalised = [(adapter, module) for _, adapter, module in preloaded]
        self._finders = vars(sys).get("path_importer_cache")  # freeing them would copy a thousand pages
        self._native_globals = self._native_files.globals_of_openers()
        # Python would collect `__main__` along with those that keep it, such as dill. Here they are frozen.
        for holder, key in self._holders_of_main:
            holder[key] = type(sys)("__main__")
        # Python clears the modules that survive its collection last first.
        steps = Sentinel(self._after_collection), Collector(), Sentinel(self._after_whole_collection)
        vars(self._sentinel_module).update(zip(("first", "second", "third"), steps))
        sys.modules["<glowplug>"] = self._sentinel_module

    def _why_teardown_is_wanted(self) -> str:
        new = (
            set(native.loaded_libraries()) - self._libraries
            if native.count_library_loads() != self._library_loads
            else ()
        )
        wanting = [name for name in self._graph.finalised if name in sys.modules]
        wanting += [name for name, adapter, module in frameworks.present(Finalised) if adapter.needs_teardown(module)]
        wanting += [to_text(path) for path in new if needs_whole_shutdown(path, self._graph.leak_reporters)]
        return f"{min(wanting)} has something to do then" if wanting else ""

    def _flush(self, streams: list[Any]) -> None:
        """A stream that fails keeps its data, so Python's own shutdown meets the same error and reports it."""
        for stream in streams:
            try:
                if issubclass(type(stream), _IOBase) and not stream.closed:
                    stream.flush()
            except Exception:
                self._obstacle = "its output could not be written"

    def _why_not_leave(self) -> Reason | None:
        if self._obstacle:
            return Reason(ReasonId.slow_exit, detail=self._obstacle)
        for kind in map(type, objects_with_last_words()):
            if not (issubclass(kind, _IOBase) and file_being_written(self._native_files.openers)):
                return Reason(ReasonId.slow_exit, kind.__name__, str(kind.__module__))
        file = file_being_written(self._native_files.openers)
        # Its name may have been made from an argument, and reasons are stored.
        ending = file.rpartition(".")[2]
        return (
            Reason(ReasonId.slow_exit, "*." + ending if len(ending) <= 8 and ending.isalpha() else "*")
            if file
            else None
        )

    def _after_collection(self) -> None:
        self._flush(self._streams)
        why = self._why_not_leave()
        if why is None:
            for adapter, module in self._finalised:
                adapter.finalise(module)
            for namespace in self._native_globals:
                namespace.update(dict.fromkeys(namespace.keys() - {"__builtins__"}))
            native.make_exit_calls(self._graph.leak_reporters, NANOBINDS_REPORT)
            may_leave_early = self._holdings is not None and self._holdings.are_little()
            if may_leave_early and self._gpu_closer:
                leave_gpu_to(self._gpu_closer)
            native.leave(self._status or 0, may_leave_early)
        # Python would have collected them whole, where it is about to empty them one by one.
        self._why_whole, self._began = why, perf_counter()
        self._finalised, self._finders, self._native_globals = [], None, []
        self._graph.let_go()
        gc.unfreeze()

    def _after_whole_collection(self) -> None:
        self._why_whole.seconds = perf_counter() - self._began
        journal(ToreDown(self._why_whole))
        # Python's own are flushed only as they are freed, which the agent's objects could prevent.
        streams, self._streams = self._streams, []
        for stream in streams:
            try:
                stream.reconfigure(line_buffering=True)
            except (OSError, ValueError, AttributeError):
                continue
