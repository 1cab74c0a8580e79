"""Repeats a run's imports, in its order and circumstances, and builds the graph of what each one did."""

from __future__ import annotations

import builtins
import sys
from typing import Any, Callable, NoReturn

from glowplug._agent import frameworks, native
from glowplug._agent.frameworks.roles import Preloaded
from glowplug._agent.hooks import Hook
from glowplug._agent.installed import file_of, is_installed, is_standard_library, is_users, places_of
from glowplug._agent.messages import take_notes
from glowplug._agent.namespaces import modules_held_by
from glowplug._agent.preload.audit_hooks import AuditHooks
from glowplug._agent.preload.containers import Containers
from glowplug._agent.preload.derived_paths import DerivedPaths
from glowplug._agent.preload.exit_handlers import ExitHandlers
from glowplug._agent.preload.extension_imports import ExtensionImports
from glowplug._agent.preload.fork_handlers import ForkHandlers
from glowplug._agent.preload.freshness import Freshness
from glowplug._agent.preload.generators import Generators
from glowplug._agent.preload.gpu_questions import GpuQuestions
from glowplug._agent.preload.graph import Batch, Call, Effect, Graph, Node, Obstacle, Step
from glowplug._agent.preload.guards import Guards
from glowplug._agent.preload.import_warnings import ImportWarnings
from glowplug._agent.preload.inquiries import Inquiries
from glowplug._agent.preload.lazy_imports import LazyImports
from glowplug._agent.preload.libraries import Libraries
from glowplug._agent.preload.library_copies import LibraryCopies
from glowplug._agent.preload.lists import Lists
from glowplug._agent.preload.loggers import Loggers
from glowplug._agent.preload.machine import Machine
from glowplug._agent.preload.main_module import MainModule
from glowplug._agent.preload.methods import Methods
from glowplug._agent.preload.obstacles import Obstacles
from glowplug._agent.preload.offered_libraries import LateOffers
from glowplug._agent.preload.outlines import add_outlines
from glowplug._agent.preload.patches import ABSENT, Patch, Patches
from glowplug._agent.preload.rewritten import Rewritten
from glowplug._agent.preload.settings import Settings
from glowplug._agent.preload.signal_handlers import SignalHandlers
from glowplug._agent.preload.streams import Streams
from glowplug._agent.preload.surroundings import Surroundings
from glowplug._agent.preload.temporary_folders import TemporaryFolders
from glowplug._agent.preload.thread_pools import remove_openmp_marker
from glowplug._agent.preload.tracker import Tracker
from glowplug._agent.preload.traps import Traps
from glowplug._agent.preload.variables import Variables
from glowplug._agent.protocol import Build, Event, Late, Question, RanSource
from glowplug._agent.system import bootstrap, current_folder, namespace_of, package_of, real_path

# Loaded first, and hidden like any other, because the trackers must be in them before anything else is.
FOUNDATIONS = ("os", "warnings", "atexit")


class Preloader:
    def __init__(
        self, order: Build, guards: Guards, late: dict[str, Late], give_up: Callable[[list[Late]], NoReturn]
    ) -> None:
        """`give_up` ends the process, with the modules that must be added to `late`."""
        self.graph, self.guards = Graph(), guards
        self._late, self._give_up = late, give_up
        sources = [order.script, *(event.path for event in order.plan.events if isinstance(event, RanSource))]
        self.graph.sources = sorted({real_path(path) for path in sources if path})
        self._step = Step("", [], "", False)
        self._loading: list[Node] = []
        self._known_modules = dict(sys.modules)
        self._start_up_modules = dict(sys.modules)
        self._searching = 0
        self._searches_interrupted: list[int] = []
        self._aside_in: Node | None = None
        # Submodules that their package did not load itself, and what it had under their name until then.
        self._loaded_after_parent: dict[Node, object] = {}
        # Parts of the foundations that the program would not have by now.
        self._not_asked_for: set[Node] = set()
        self._effects_in_order: list[Effect] = []
        record = self._record
        self.surroundings = Surroundings(record, guards, order)
        variables = Variables(record, self.graph, guards)
        self.machine = Machine(record, self.graph, guards)
        self._obstacles = Obstacles(record, guards, self.surroundings.scratch)
        self._streams = Streams(record, self._current)
        self.copies = LibraryCopies(record, self.graph, order.plan.libraries)
        self.offers = LateOffers(record, self.graph)
        lazy_imports, paths = LazyImports(record), DerivedPaths(record, self._current, variables)
        self._trackers: list[Tracker] = [
            TemporaryFolders(record),  # which removes its own before Obstacles looks for any
            *(variables, self.surroundings, MainModule(record, guards, order), self._streams, self._obstacles),
            *(self.copies, Libraries(record, self.graph, guards, variables), self.offers),
            *(Freshness(record, self._current), ForkHandlers(record, self._current), lazy_imports),
            *(self.machine, paths, Inquiries(record, guards, self.machine, paths, self._current, self._set_aside)),
            GpuQuestions(record, guards, self._current, self._fail),
            Rewritten(record, order.plan.events),
            *(kind(record) for kind in (Traps, Loggers, Lists, ImportWarnings, ExitHandlers)),
            Patches(record, self._current),
            *(kind(record) for kind in (Containers, Methods, Settings, SignalHandlers, Generators, AuditHooks)),
        ]
        self._hooks: list[Hook | ExtensionImports] = [
            ExtensionImports(self._rely_on),
            Hook(builtins, "__import__", lazy_imports.before_import, self._after_import_statement),
            Hook(bootstrap, "_find_and_load", after=self._after_import_by_name),
            Hook(bootstrap, "_find_spec", self._before_search, self._after_search),
            Hook(bootstrap, "_load_unlocked", self._before_load, self._after_load),
        ]
        for name, module in self._start_up_modules.items():
            self._announce(name, module)
            self.graph.start_up_effects += [Call(each.refresh, module) for each in frameworks.about(name, Preloaded)]
        for name in FOUNDATIONS:
            self.preload(name, is_asked=False)
        self._not_asked_for = {node for step in self.graph.steps for node in step.nodes}

    def replay(self, event: Event) -> None:
        for tracker in self._trackers:
            tracker.replay(event)

    def _current(self) -> Node:
        return self._loading[-1] if self._loading else self._step.leftovers

    def _fail(self, obstacle: Obstacle) -> NoReturn:
        *importers, culprit = (
            [obstacle.module] if obstacle.module else [node.name for node in self._loading] or [self._step.name]
        )
        asked = self.guards.variables_asked_by({package_of(culprit), package_of(self._step.name)})
        root = self._late.get(culprit, Late(culprit, obstacle.why, unset=asked))
        cause = root.because_of or culprit
        self._obstacles.remove_scratch()
        native.listen(None)
        remove_openmp_marker()
        self._give_up([root, *(Late(name, f"it imports {cause}", cause) for name in importers if name != culprit)])

    def preload(self, name: str, is_asked: bool) -> None:
        if self.graph.nodes.get(name) in self._not_asked_for:
            self._not_asked_for.difference_update(Batch(self.graph.nodes[name], self._not_asked_for.__contains__).nodes)
        if name in sys.modules:
            return
        path = [entry for entry in sys.path if is_installed(entry)]
        step = self._step = Step(name, path, current_folder(), is_asked)
        for tracker in self._trackers:
            tracker.begin(step)
        native.listen(self._on_audit_event)
        native.take_notes(True)
        try:
            builtins.__import__(name)
        except BaseException as error:
            self._fail(Obstacle(f"it raises {type(error).__name__}"))
        self._catch_up()
        native.watch_calls(None)
        native.take_notes(False)
        native.listen(None)
        try:
            self._close(step)
        except Obstacle as obstacle:
            self._fail(obstacle)

    def _close(self, step: Step) -> None:
        if not step.nodes:
            self._streams.leftovers(step)
            return
        root = step.nodes[-1]
        # The search for the root, and for its parents, came before there was a node to book it to.
        root.lookups.update(step.leftovers.lookups)
        root.events[:0] = [event for event in step.leftovers.events if event is not root]
        step.leftovers.events = []
        for node in step.nodes:
            parent, _, child = node.name.rpartition(".")
            namespace = namespace_of(sys.modules.get(parent))
            if (
                node in self._loaded_after_parent
                and child in namespace
                and namespace[child] is node.modules.get(node.name)
            ):
                self._book(node, Patch(namespace, child, self._loaded_after_parent[node], namespace[child]))
        self._reconcile_modules(step, root)
        for tracker in self._trackers:
            for effect in tracker.leftovers(step):
                suspects = [node for node in step.nodes if not node.is_standard and effect.is_named_by(node)]
                self._book(root if suspects else step.leftovers, effect)
                for node in suspects:
                    node.events += [effect] if node is not root else []
        # Nobody knows which module made the leftovers, so any that could have brings them along.
        for node in step.nodes if step.leftovers.events else ():
            if node is root or not node.is_standard:
                node.events.append(step.leftovers)
        step.name = root.name
        step.batch = Batch(root, lambda node: node.step is step or node in self._not_asked_for)
        self._not_asked_for.difference_update(step.batch.nodes)
        self.graph.steps.append(step)
        self.graph.lookups.update(step.batch.lookups)

    def _reconcile_modules(self, step: Step, root: Node) -> None:
        """Brings the nodes in line with sys.modules, where a module may have replaced or removed another."""
        own: set[str] = set()
        for node in step.nodes:
            node.modules = {name: sys.modules[name] for name in node.modules if name in sys.modules}
            own.update(node.modules)
        for name in sys.modules.keys() - self._known_modules.keys():
            root.modules[name] = sys.modules[name]
            self.graph.nodes[name] = root
        for name, before in self._known_modules.items():
            after = sys.modules.get(name, ABSENT)
            if (
                after is not before
                and name not in own
                and (name not in self.graph.nodes or self.graph.nodes[name].step is not step)
            ):
                self._book(step.leftovers, Patch(sys.modules, name, before, after))
                self.graph.replaced.add(name)
        self._known_modules = dict(sys.modules)

    def _book(self, node: Node, effect: Effect) -> None:
        node.events.append(effect)
        self._effects_in_order.append(effect)

    def _record(self, effect: Effect) -> None:
        self._catch_up()
        self._book(self._current(), effect)

    def _catch_up(self) -> None:
        """Books to the module being imported whatever has happened since the last call."""
        node = self._current()
        node.ran += [
            (code.co_names, namespace)
            for code, namespace in native.take_calls()
            if not code.co_filename.startswith(("<glowplug", "<frozen importlib"))
        ]
        try:
            for note in take_notes(False):
                for tracker in self._trackers:
                    tracker.noted(note, node)
            for tracker in self._trackers:
                for effect in tracker.changes(node):
                    self._book(node, effect)
        except Obstacle as obstacle:
            self._fail(obstacle)
        native.take_notes(not self._searching)

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if sys._getframe(1).f_code.co_filename.startswith("<glowplug") or self._aside_in is self._current():
            return
        try:
            self._obstacles.judge(event, arguments, self._current())
        except Obstacle as obstacle:
            self._fail(obstacle)

    def _set_aside(self, is_start: bool) -> None:
        """What happens between a start and its end is not watched, bar the modules that it imports."""
        self._searching += 1 if is_start else -1
        self._aside_in = self._current() if is_start else None
        self._catch_up()

    def _rely_on(self, name: str) -> None:
        node, current = self.graph.nodes.get(name), self._current()
        if node is not None and node is not current:
            if next(reversed(sys.modules)) not in self._known_modules:
                self._claim_new_modules()
            current.events.append(node)

    def _after_import_by_name(self, arguments: tuple[Any, ...], _module: object) -> None:
        self._rely_on(arguments[0])

    def _after_import_statement(self, arguments: tuple[Any, ...], module: object) -> None:
        """Also sees the imports that sys.modules answers, which the import system never hears of."""
        members = arguments[3] if len(arguments) > 3 else None
        name = namespace_of(module).get("__name__", "") if members else arguments[0] if arguments else ""
        if members and len(arguments) > 4 and not arguments[4]:
            name = arguments[0]
        self._rely_on(name)
        for member in members or ():
            self._rely_on(f"{name}.{member}")

    def _before_search(self, *_arguments: object, **_options: object) -> None:
        """The search is guarded by its result, so the files and folders that it looks at are not."""
        self._searching += 1
        self._catch_up()

    def _after_search(self, arguments: tuple[Any, ...], spec: Any) -> None:
        self._searching -= 1
        if "." not in arguments[0]:
            self._current().lookups[arguments[0]] = spec and places_of(spec)
        elif spec is None:
            for folder in arguments[1] or ():
                self.guards.add(Question.listing, folder, self._current().name)
        native.take_notes(not self._searching)

    def _before_load(self, spec: Any) -> None:
        self._catch_up()
        self._claim_new_modules()
        node = Node(spec.name, self._step)
        node.file, node.importer = file_of(spec), self._current().name
        node.is_standard = all(map(is_standard_library, places_of(spec)))
        if node.file:
            self.guards.add(Question.content, node.file, node.name)
        parent, _, child = spec.name.rpartition(".")
        if parent and all(loading.name != parent for loading in self._loading):
            self._loaded_after_parent[node] = namespace_of(sys.modules.get(parent)).get(child, ABSENT)
        self._current().events.append(node)
        self._loading.append(node)
        if spec.name in self._late or is_users(spec):
            self._fail(Obstacle("it is your own code"))
        self._rely_on(parent)
        self.graph.nodes.setdefault(spec.name, node)  # a fresh copy does not stand for the first
        self._searches_interrupted.append(self._searching)
        self._searching = 0
        try:
            for tracker in self._trackers:
                tracker.loading(spec, node)
        except Obstacle as obstacle:
            self._fail(obstacle)
        native.take_notes(True)

    def _after_load(self, _arguments: tuple[Any, ...], module: Any) -> None:
        self._catch_up()
        self._claim_new_modules()
        node = self._loading[-1]
        native.take_notes(False)
        self._searching = self._searches_interrupted.pop()
        if module is None and self.graph.nodes.get(node.name) is node:
            del self.graph.nodes[node.name]
        if module is not None:
            node.modules.pop(node.name, None)
            node.modules[node.name] = self._known_modules[node.name] = module
            for name in modules_held_by(module) if node.file.endswith(".so") else ():
                self._rely_on(name)  # a submodule that is its package's attribute is taken with no import
            self._announce(node.name, module)
            for adapter in frameworks.about(node.name, Preloaded):
                self._book_renewal(node, adapter, module)
        self._step.nodes.append(self._loading.pop())
        native.take_notes(not self._searching)

    def _book_renewal(self, node: Node, adapter: Preloaded, module: Any) -> None:
        if adapter.is_run_again(module):
            node.events = [event for event in node.events if not isinstance(event, Effect)]
            self._book(node, Call(module.__spec__.loader.exec_module, module))
        self._book(node, Call(adapter.refresh, module))

    def _claim_new_modules(self) -> None:
        """Modules put aliases and submodules of their own into sys.modules."""
        names_loading = {loading.name for loading in self._loading}
        names: list[str] = []
        for name in reversed(sys.modules):
            if name in self._known_modules:
                break
            if name not in names_loading:
                names.insert(0, name)
        if names:
            extras = Node("", self._step)
            extras.modules = {name: sys.modules[name] for name in names}
            self._known_modules.update(extras.modules)
            self.graph.nodes.update(dict.fromkeys(names, self._current()))
            self._current().events.append(extras)
            self._step.nodes.append(extras)

    def _announce(self, name: str, module: Any) -> None:
        for adapter in frameworks.about(name, Preloaded):
            adapter.loaded(module)
        try:
            for tracker in self._trackers:
                tracker.loaded(name, module)
        except Obstacle as obstacle:
            self._fail(obstacle)

    def hide_everything(self) -> None:
        graph = self.graph
        for _, adapter, module in frameworks.present(Preloaded):
            adapter.settle(module)
        graph.sum_up()
        add_outlines(graph, set(sys.modules))
        graph.finders = list(sys.meta_path)
        graph.modules = {name: module for name, module in sys.modules.items() if name not in self._start_up_modules}
        for effect in reversed(self._effects_in_order):
            effect.undo()
        for tracker in self._trackers:
            tracker.finish()
        for hook in self._hooks:
            hook.remove()
        graph.nodes = {name: node for name, node in graph.nodes.items() if name in graph.modules}
        sys.modules.clear()
        sys.modules.update(self._start_up_modules)
        # Frozen garbage lasts for ever, and must not keep `__main__` alive at exit.
        self._start_up_modules = self._known_modules = {}
        self._trackers, self._effects_in_order = [], []
