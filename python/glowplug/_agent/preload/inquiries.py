"""Functions that ask many questions to give one answer. Those do not count; an adapter says what does."""

from __future__ import annotations

from typing import Any, Callable

from glowplug._agent import frameworks, native
from glowplug._agent.frameworks.roles import Inquirer
from glowplug._agent.hooks import Hook
from glowplug._agent.preload.derived_paths import DerivedPaths
from glowplug._agent.preload.fresh_values import DEEPEST, holders_in, members_of, renewal_of
from glowplug._agent.preload.graph import Effect, Node, VariableRead
from glowplug._agent.preload.guards import Guards
from glowplug._agent.preload.machine import Machine
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.protocol import Fact, Question
from glowplug._agent.system import calling_frame, namespace_of, to_text


class CallAgain(Effect):
    """The function gives a path. What the calling module has kept under the old one moves to the new."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        self.old: Any = None
        self._new: Any = None
        self._moves: list[Callable[[], None]] = []

    def find_paths_in(self, module: Any) -> None:
        name, seen = namespace_of(module).get("__name__"), set()
        unvisited: list[tuple[Any, int]] = [(namespace_of(module), 0)]
        while unvisited:
            holder, depth = unvisited.pop()
            for key, value in members_of(holder):
                if type(value) is str and f"{value}/".startswith(f"{self.old}/"):
                    rest = value[len(self.old) :]
                    self._moves.append(renewal_of(holder, key, lambda rest=rest: self._new + rest))  # type: ignore[misc]
                elif depth < DEEPEST and id(value) not in seen and not str(key).startswith("__"):
                    seen.add(id(value))
                    unvisited += [(inner, depth + 1) for inner in holders_in(value, name) if type(inner) is not tuple]

    def redo(self) -> None:
        try:
            self._new = self._function()
        except OSError:
            if self.old is None:
                return  # nothing was kept of it, and whoever asks next gets the error
            raise
        for move in self._moves:
            move()


class Inquiries(Tracker):
    def __init__(
        self,
        record: Callable[[Effect], None],
        guards: Guards,
        machine: Machine,
        paths: DerivedPaths,
        current: Callable[[], Node],
        set_aside: Callable[[bool], None],
    ) -> None:
        super().__init__(record)
        self._guards, self._machine, self._current, self._set_aside = guards, machine, current, set_aside
        self._paths = paths
        self._depth = 0
        # Those whose functions the outermost one has called.
        self._within: list[tuple[Inquirer, Any]] = []
        self._calls: dict[str, list[CallAgain]] = {}

    def loaded(self, name: str, module: Any) -> None:
        for call in self._calls.pop(name, ()):
            call.find_paths_in(module)
        for adapter in frameworks.about(name, Inquirer):
            for function in {*adapter.answers, *adapter.repeated}.intersection(vars(module)):
                self._watch(adapter, module, function)
            for question in adapter.renewed(module):
                self._take_back(question, self._current())

    def _take_back(self, question: Fact | bytes | Question, node: Node) -> None:
        if isinstance(question, bytes):
            node.events = [each for each in node.events if not isinstance(each, VariableRead) or each.name != question]
            self._guards.take_back(Question.variable, to_text(question), node.name)
        elif question == Question.folder:
            node.uses_folder = False
            self._guards.take_back(Question.folder, "", node.name)
        else:
            self._machine.take_back(str(question), node.name)

    def _tell(self, caller: str, answers: tuple[Fact | bytes, ...]) -> None:
        needless = [fact for adapter in frameworks.about(caller, Inquirer) for fact in adapter.needless]
        for answer in answers:
            if isinstance(answer, bytes):
                native.getenv(answer)
            elif answer not in needless:
                self._machine.ask((answer,), self._current().name)

    def _watch(self, adapter: Inquirer, module: Any, function: str) -> None:
        original = vars(module)[function]
        calls: list[CallAgain] = []

        def before(*arguments: object, **options: object) -> None:
            self._depth += 1
            if self._depth > 1:
                self._within.append((adapter, module))
                if function in adapter.repeated and not adapter.is_distinctive:
                    self.record(CallAgain(original))
                return
            frame: Any = calling_frame()
            answers = adapter.answers.get(function, ()) if frame.f_globals is not vars(module) else ()
            variables = [answer for answer in answers if isinstance(answer, bytes)]
            if not (variables and function in adapter.repeated and self._paths.takes_over(frame, variables)):
                self._tell(str(frame.f_globals.get("__name__")), answers)
            self._machine.looked_up.update(adapter.libraries_sought((*arguments, *options.values())))
            if function in adapter.repeated:
                calls.append(CallAgain(original))
                self.record(calls[-1])
            self._set_aside(True)

        def after(_arguments: object, result: object) -> None:
            self._depth -= 1
            if self._depth:
                return
            for each, its_module in dict.fromkeys([(adapter, module), *self._within]):
                each.forget_answers(its_module)
            self._within.clear()
            self._set_aside(False)
            if calls and adapter.is_distinctive:
                calls[-1].old = result
                self._calls.setdefault(self._current().name, []).append(calls[-1])

        self.hooks.append(Hook(module, function, before, after))
