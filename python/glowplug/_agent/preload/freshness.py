"""What an import keeps of the process id, the time or entropy is made afresh in each run.

A statement of the module's body that asked for one, and gave a plain value, is run again. In any other value the
answers themselves are looked for.
"""

from __future__ import annotations

import posix
import sys
import time
from typing import Any, Callable

from glowplug._agent import frameworks, native
from glowplug._agent.frameworks.roles import Generator
from glowplug._agent.hooks import Hook
from glowplug._agent.preload.fresh_values import Answers, Asked, is_plain
from glowplug._agent.preload.graph import Effect, Node, Obstacle, Step
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import IT_PRINTS
from glowplug._agent.syntax import kind_of, names_in, parse
from glowplug._agent.system import frames, namespace_of, read_file

CLOCKS = ("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "strftime", "ctime")
# They ask for their own ends: a time limit, a file's name, a record that is made again in each run.
KEEP_NOTHING = ("subprocess", "selectors", "threading", "tempfile", "logging", "_strptime")
IS_FUNCTION = 0x1  # CO_OPTIMIZED
ASSIGNMENTS = ("Assign", "AnnAssign")


class Renewal(Effect):
    """One module's. It is booked at the first question, and filled in when the module has loaded."""

    def __init__(self) -> None:
        # By the line of each statement that asked: the names that it could see then.
        self.lines: dict[int, dict[str, Any]] = {}
        self.asked = Asked()
        self.statements: list[tuple[Any, dict[str, Any], Any, list[str]]] = []
        self.leaves: list[Callable[[], None]] = []
        self.copies: dict[int, list[tuple[dict[str, Any], str]]] = {}

    def redo(self) -> None:
        # The draws from the global generator are repeated by effects of their own.
        random = sys.modules.get("random") if self.statements else None
        state = random and random.getstate()
        renewed: dict[str, Any] = {}
        for code, visible, owner, names in self.statements:
            scope = {**visible, **renewed}
            exec(code, scope)
            for name in names:
                renewed[name] = scope[name]
                self._put(owner, name, scope[name])
        if random:
            random.setstate(state)
        for renew in self.leaves:
            renew()

    def _put(self, owner: Any, name: str, value: object) -> None:
        if name not in vars(owner):
            return
        old = vars(owner)[name]
        for namespace, key in self.copies.get(id(old), ()):
            if namespace.get(key) is old:
                namespace[key] = value
        type.__setattr__(owner, name, value) if isinstance(owner, type) else vars(owner).update({name: value})


class Freshness(Tracker):
    def __init__(self, record: Callable[[Effect], None], current: Callable[[], Node]) -> None:
        super().__init__(record)
        self._current = current
        self._answers = Answers()
        self._asking: dict[str, Renewal] = {}
        self._renewals: list[Renewal] = []
        for function in (
            posix.getpid,
            posix.getppid,
            time.localtime,
            time.gmtime,
            *(getattr(time, name) for name in CLOCKS),
        ):
            native.report_calls_of(function)

    def begin(self, step: Step) -> None:
        native.watch_calls(self._on_question)

    def _on_entropy(self, _arguments: object, data: bytes | None) -> None:
        self._answers.entropy.append(data or b"")
        self._on_question(posix.urandom)

    def _on_process_id(self) -> tuple[int]:
        self._on_question(posix.getpid)
        return (self._answers.process_id(),)

    def _is_unseeded(self, value: object) -> bool:
        return any(adapter.is_unseeded(module, value) for _, adapter, module in frameworks.present(Generator))

    def _on_question(self, function: Any) -> None:
        is_draw = function.__name__ in ("random", "getrandbits")
        if is_draw and not self._is_unseeded(function.__self__):
            return
        body: Any = None
        for frame in frames():
            file = frame.f_code.co_filename
            if file.startswith("<frozen importlib"):
                if not self._current().file.endswith(".so"):
                    return
                body = None  # an extension's has no frame
                break
            if file.startswith("<glowplug"):
                continue
            if frame.f_code.co_flags & IS_FUNCTION:
                if frame.f_globals.get("__name__") in KEEP_NOTHING:
                    return
                body = None
                continue
            body = body or frame
            if (frame.f_code.co_name == "<module>" and file == self._current().file) or file.startswith("<frozen "):
                break
        else:
            return
        name = self._current().name
        if name not in self._asking:
            self._asking[name] = Renewal()
            self.record(self._asking[name])
        renewal = self._asking[name]
        renewal.asked.process_id |= function is posix.getpid
        if function in (time.monotonic, time.perf_counter):
            renewal.asked.uptime_since = min(renewal.asked.uptime_since, time.monotonic())
        if body and body.f_lineno not in renewal.lines:
            renewal.lines[body.f_lineno] = {**body.f_globals, **body.f_locals}

    def loaded(self, name: str, module: Any) -> None:
        if name == "os":
            self.hooks.append(Hook(module, "urandom", after=self._on_entropy))
            self.hooks.append(Hook(module, "getpid", self._on_process_id))
        elif name == "random":
            for function in module._inst.random, module._inst.getrandbits:
                native.report_calls_of(function)
            if module._urandom is posix.urandom:
                self.hooks.append(Hook(module, "_urandom", after=self._on_entropy))
        elif name == "_datetime":
            for function in module.datetime.now, module.datetime.utcnow, module.date.today:
                native.report_calls_of(function)
        if name in self._asking:
            self._fill(self._asking.pop(name), module)

    def _fill(self, renewal: Renewal, module: Any) -> None:
        if self._current().prints:
            raise Obstacle(f"{IT_PRINTS}, and may print a time or an id")
        file = self._current().file
        tree = parse(read_file(file)) if file.endswith(".py") else None
        if tree is not None and namespace_of(module):
            self._plan(renewal, tree.body, module, module, set(), is_sure_to_run=True)
        renewed = {
            (id(vars(owner) if owner is module else owner), name)
            for *_, owner, names in renewal.statements
            for name in names
        }
        renewal.leaves = self._answers.renewals_in(module, renewed, renewal.asked)
        renewal.lines = {}
        self._renewals.append(renewal)

    def _plan(
        self, renewal: Renewal, body: list[Any], module: Any, owner: Any, fresh: set[str], is_sure_to_run: bool
    ) -> None:
        """`fresh` has the names whose values follow from an answer."""
        for statement in body:
            asked = [seen for line, seen in renewal.lines.items() if statement.lineno <= line <= statement.end_lineno]
            if kind_of(statement) == "ClassDef":
                kind = vars(owner).get(statement.name)
                if isinstance(kind, type):
                    self._plan(renewal, statement.body, module, kind, set(fresh), is_sure_to_run)
            elif kind_of(statement) in ("If", "Try", "With", "For", "While"):
                blocks = [statement.body, *(getattr(statement, part, []) for part in ("orelse", "finalbody"))]
                for block in blocks + [handler.body for handler in getattr(statement, "handlers", ())]:
                    self._plan(renewal, block, module, owner, fresh, is_sure_to_run=False)
            elif kind_of(statement) in ASSIGNMENTS and statement.value is not None:
                targets = names_in(statement, "Store")
                is_derived = is_sure_to_run and not fresh.isdisjoint(names_in(statement, "Load"))
                if asked or is_derived:
                    visible = asked[0] if asked else {**vars(module), **vars(owner)}
                    self._plan_assignment(renewal, statement, visible, owner, fresh)
                elif is_sure_to_run and not fresh.isdisjoint(targets):
                    raise Obstacle(f"it keeps a time, an id or a random number in {min(fresh & targets)} for a while")

    def _plan_assignment(
        self, renewal: Renewal, statement: Any, visible: dict[str, Any], owner: Any, fresh: set[str]
    ) -> None:
        names = sorted(names_in(statement, "Store") - names_in(statement.value, "Store"))
        values = [vars(owner)[name] for name in names if name in vars(owner)]
        is_rerun = names and all(is_plain(value) or self._is_unseeded(value) for value in values)
        if is_rerun and not (values and all(map(self._is_unseeded, values))):
            tree = parse(b"")
            tree.body = [statement]
            used = names_in(statement, "Load") | {"__builtins__", "__name__"}
            code = compile(tree, self._current().file, "exec", dont_inherit=True)
            renewal.statements.append((code, {name: visible[name] for name in used if name in visible}, owner, names))
        if is_rerun:
            fresh.update(names)

    def finish(self) -> None:
        """Finds where `from module import name` has copied the values."""
        super().finish()
        by_identity = {
            id(vars(owner)[name]): renewal
            for renewal in self._renewals
            for *_, owner, names in renewal.statements
            for name in names
            if vars(owner).get(name) not in (None, "", b"", (), *range(-5, 257))
        }
        for namespace in map(namespace_of, sys.modules.values()) if by_identity else ():
            for key in [key for key, value in namespace.items() if id(value) in by_identity]:
                by_identity[id(namespace[key])].copies.setdefault(id(namespace[key]), []).append((namespace, key))
