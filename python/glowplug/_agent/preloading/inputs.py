"""What imports read from outside: variables, files, the folder, the terminal and the arguments. These become guards."""

from __future__ import annotations

import posix
import sys
from typing import Any, Callable

from glowplug._agent import frameworks, native
from glowplug._agent.hooks import Hook
from glowplug._agent.installed import is_installed
from glowplug._agent.messages import Message
from glowplug._agent.preloading.graph import Effect, Graph, Guard, Node, Obstacle, VariableRead, VariableWrite
from glowplug._agent.preloading.tracker import Tracker
from glowplug._agent.system import calling_frame, read_file, to_bytes, to_text

NOT_FILES = ("/proc/", "/sys/", "/dev/")


def split_variable(entry: bytes) -> tuple[bytes, bytes | None]:
    name, is_set, value = entry.partition(b"=")
    return name, value if is_set else None


def source_line(frame: Any) -> str:
    lines = read_file(frame.f_code.co_filename).decode("latin-1").splitlines()
    return lines[frame.f_lineno - 1] if frame.f_lineno <= len(lines) else ""


class ArgumentsRead(Guard):
    """The program may change sys.argv before the import."""

    def __init__(self, argv: list[str], count: int | None) -> None:
        self._seen, self._count = argv[:count], count

    def objection(self) -> str:
        return "" if sys.argv[: self._count] == self._seen else "sys.argv is not what a preloaded module found in it"


class VariablesScanned(Guard):
    """Guards against a variable that the scan would find now and did not then."""

    def __init__(self, prefixes: tuple[str, ...]) -> None:
        self._prefixes = prefixes
        self.found = self._scan()

    def _scan(self) -> set[bytes]:
        return {name for name in posix.environ if to_text(name).upper().startswith(self._prefixes)}

    def objection(self) -> str:
        new = sorted(self._scan() - self.found)
        return f"{to_text(new[0])} was not set when a preloaded module looked for it" if new else ""


class Inputs(Tracker):
    def __init__(self, record: Callable[[Effect], None], graph: Graph, plan: Message) -> None:
        super().__init__(record)
        self._graph = graph
        self.variables: set[bytes] = set()
        # Of the variables that a scan of the environment looked for; "" stands for all.
        self.prefixes: set[str] = set()
        self.files: set[str] = set()
        # Variables, and "." for the current folder, that name a path which the observed run made for itself.
        self.one_offs: set[bytes] = set()
        self._probed: set[str] = set()
        # Which of "folder", "terminals", "terminal_size", "script" and "arguments" were looked at.
        self.circumstances: set[str] = set()
        self._terminal_size = tuple(map(int, plan.text("terminal_size").split()))
        self.argv = sys.argv
        self.argv[:] = plan.texts("argv")
        del sys.argv
        vars(sys)["__getattr__"] = self._missing_from_sys
        native.pretend_terminals(plan.number("terminals"))

    def _missing_from_sys(self, name: str) -> list[str]:
        if name != "argv":
            raise AttributeError(f"module 'sys' has no attribute '{name}'")
        frame = calling_frame()
        line = source_line(frame) if frame else ""
        if 'hasattr(sys, "argv")' in line.replace("'", '"') and line.count("argv") == 1:
            return self.argv
        is_script_only = line.count("argv") == line.count("argv[0]") > 0
        self.circumstances.add("script" if is_script_only else "arguments")
        self.record(ArgumentsRead(self.argv, 1 if is_script_only else None))
        return self.argv

    def loaded(self, name: str, module: Any) -> None:
        if name == "os":
            self.hooks.append(Hook(module._Environ, "__getitem__", self._on_variable))
            self.hooks.append(Hook(module._Environ, "__iter__", self._on_all_variables))
            self.hooks.append(Hook(module, "get_terminal_size", self._on_terminal_size))

    def _on_variable(self, _environ: object, name: object) -> None:
        frame = calling_frame()
        is_part_of_a_scan = (
            frame and frame.f_code.co_name == "__iter__" and "_collections_abc" in frame.f_code.co_filename
        )
        if isinstance(name, (str, bytes)) and not is_part_of_a_scan:
            native.getenv(to_bytes(name).replace(b"\0", b""))

    def _on_all_variables(self, _environ: object) -> None:
        """A scan is nearly always for a prefix that the scanning code spells out; any other guards everything."""
        frame: Any = calling_frame()
        while frame and frame.f_globals.get("__name__") in ("os", "collections.abc"):
            frame = frame.f_back
        constants = [*frame.f_code.co_consts, *frame.f_locals.values()] if frame else []
        for constant in list(constants):
            if type(constant) is tuple:
                constants += constant
            elif type(constant) is type(frame.f_code):
                constants += constant.co_consts
        prefixes = {text for text in constants if type(text) is str and text.isupper() and text.isidentifier()}
        self.prefixes.update(prefixes or [""])
        if prefixes:
            scan = VariablesScanned(tuple(prefixes))
            for name in scan.found:
                native.getenv(name)
            self.record(scan)

    def _on_terminal_size(self, fd: int = 1) -> tuple[object] | None:
        self.circumstances.add("terminal_size")
        return (posix.terminal_size(self._terminal_size),) if self._terminal_size and posix.isatty(fd) else None

    def changes(self, node: Node) -> list[Effect]:
        for key, value in Message(native.take_notes(False)).entries:
            if key == b"getenv":
                self._refuse_one_off(split_variable(value)[0])
                self.variables.add(split_variable(value)[0])
                node.events.append(VariableRead(*split_variable(value)))
            elif key == b"setenv":
                name, text = split_variable(value)
                self._graph.writes.append((name, text))
                node.events.append(
                    VariableWrite(name, text, posix.environ if posix.environ.get(name) == text else None)
                )
            elif key == b"stat":
                self._probed.add(to_text(value))
            elif key == b"isatty":
                self.circumstances.add("terminals")
            elif key == b"getcwd":
                adapter = frameworks.ADAPTERS.get(node.name)
                if not (adapter and adapter.refreshes_folder):
                    self._refuse_one_off(b".")
                    node.uses_folder = True
                    self.circumstances.add("folder")
            else:
                raise Obstacle("it starts the GPU driver" if key == b"driver" else "it asks too much of the system")
        return []

    def _refuse_one_off(self, name: bytes) -> None:
        if name in self.one_offs:
            what = "the current folder" if name == b"." else to_text(name)
            raise Obstacle(f"it looks at {what}, which the run itself makes")

    def note_opened(self, path: str) -> None:
        if not path.startswith(NOT_FILES) and not path.endswith(".pyc"):
            self.files.add(path)

    def finish(self) -> None:
        super().finish()
        self.files.update(path for path in self._probed if not path.startswith(NOT_FILES) and not is_installed(path))
        del vars(sys)["__getattr__"]
        sys.argv = self.argv
        native.pretend_terminals(-1)
