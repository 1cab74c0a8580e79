"""What no template may do, or cannot hand to a fork. A module that does any of it is left out."""

from __future__ import annotations

import gc
import sys
from _thread import _count
from posix import access, fstat, umask
from types import FrameType
from typing import Any, Callable, Iterator

from glowplug._agent import native
from glowplug._agent.installed import is_installed
from glowplug._agent.preloading.graph import Effect, Node, Obstacle, Step
from glowplug._agent.preloading.inputs import Inputs
from glowplug._agent.preloading.taken_names import load_opcodes, taken_names
from glowplug._agent.preloading.tracker import Tracker
from glowplug._agent.system import WRITING_FLAGS, list_folder, open_descriptors, read_file, real_path, to_text

HARMLESS_EVENTS = ("ctypes.", "socket.__new__", "socket.bind", "socket.gethostname", "mmap.", "fcntl.", "os.getxattr")
HARMLESS_DESCRIPTORS = ("/dev/null", "/dev/urandom", "/dev/random")
# These threads come with fork handlers but do not end in them.
HARMLESS_THREADS = (b"jemalloc_bg_thd\n",)


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back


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
        "recursion limit": sys.getrecursionlimit(),
    }


def other_threads() -> list[bytes]:
    return [read_file(f"/proc/self/task/{thread}/comm") for thread in list_folder("/proc/self/task")[1:]]


class Obstacles(Tracker):
    def __init__(self, record: Callable[[Effect], None], inputs: Inputs) -> None:
        super().__init__(record)
        self._inputs = inputs
        self._scratch: list[str] = []
        # Names that the program had rebound in the builtins, and in other modules, by the time of this import.
        self._patched_builtins: set[str] = set()
        self._patched_attributes: set[str] = set()
        self._opcodes = load_opcodes()
        native.watch_reads(0)

    def note_patch(self, module: str, name: str) -> None:
        if (module, name) == ("warnings", "filters"):  # catch_warnings does this; lists.py follows it
            return
        if module != "builtins":
            self._patched_attributes.add(name)
        elif name not in ("exit", "quit"):  # IPython hides these, and an import that called one would fail anyway
            self._patched_builtins.add(name)

    def begin(self, step: Step) -> None:
        self._settings = process_settings()
        self._descriptors = open_descriptors()

    def judge(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Raises for an audit event that must not go ahead."""
        path = to_text(arguments[0]) if arguments and isinstance(arguments[0], (str, bytes)) else ""
        if event == "exec":
            self._judge_code(arguments[0])
        elif event.startswith("tempfile."):
            self._scratch.append(path)
        elif event == "open" and not arguments[2] & WRITING_FLAGS:
            self._inputs.note_opened(path or (str(arguments[0]) if hasattr(arguments[0], "parts") else "/proc/"))
        elif event == "os.mkdir" and access(arguments[0], 0):
            self._inputs.note_opened(path)
        elif event in ("subprocess.Popen", "os.posix_spawn", "_posixsubprocess.fork_exec"):
            # A child whose output is read is a question, such as `ldconfig -p`.
            if not any(
                frame.f_code.co_name == "_execute_child" and frame.f_locals["c2pread"] != -1 for frame in frames()
            ):
                raise Obstacle("it starts a program")
        elif not event.startswith(HARMLESS_EVENTS) and not self._is_scratch_work(event, arguments):
            raise Obstacle(f"it has an effect outside Python ({event} {path}".rstrip() + ")")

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
        if "/" in file and not file.startswith("<") and access(file, 0) and not is_installed(file):
            raise Obstacle(f"it runs your own file {file}")
        if (self._patched_builtins | self._patched_attributes).isdisjoint(getattr(code, "co_names", ())):
            return
        bare, attributes = taken_names(code, self._opcodes)
        if "builtins" in code.co_names:
            bare |= attributes
        for name in (self._patched_builtins & bare) | (self._patched_attributes & attributes):
            raise Obstacle(f"it uses `{name}`, which the program replaces beforehand")

    def changes(self, node: Node) -> list[Effect]:
        sys.stdout.flush()
        sys.stderr.flush()
        native.flush_native_streams()
        if fstat(1).st_size:
            raise Obstacle("it prints")
        if _count():
            raise Obstacle("it starts a thread")
        if native.has_consumed_input():
            raise Obstacle("it reads standard input")
        return []

    def leftovers(self, step: Step) -> list[Effect]:
        for what, value in process_settings().items():
            if value != self._settings[what]:
                raise Obstacle(f"it changes the {what}")
        for number, target in open_descriptors().items():
            if number not in self._descriptors and target not in HARMLESS_DESCRIPTORS:
                raise Obstacle(f"it leaves {target} open")
        if any(access(path, 0) for path in self._scratch):
            raise Obstacle("it keeps a temporary file")
        if other_threads():
            native.fork_and_discard()
            if set(other_threads()).difference(HARMLESS_THREADS):
                raise Obstacle("it starts a thread that a fork would lose")
        return []
