"""Whether a guard that has yet to be checked might fail, with no sound way on.

It is asked just before the run's first effect, which is the last moment at which the run can start again.
"""

from __future__ import annotations

import sys
from typing import Callable

from glowplug._agent import native
from glowplug._agent.installed import is_installed
from glowplug._agent.launch.dropped_imports import DroppedImports
from glowplug._agent.launch.hints import Source, Write, holds_word
from glowplug._agent.launch.project import Project
from glowplug._agent.observe.patches import PatchWatch
from glowplug._agent.preload.graph import CHANGE_FOLDER, Graph, Node, Step
from glowplug._agent.protocol import Launch, Reason, ReasonId
from glowplug._agent.system import current_folder, namespace_of, package_of, to_bytes, to_text

# What follows a variable's name in a call that gives it no value, such as os.getenv("NAME").
ONLY_ASKED = (b'")', b"')")


def awaits(step: Step, name: str) -> bool:
    """Whether its import would fail now, in a way that the function of this name may have put right before."""
    if name in CHANGE_FOLDER and name in step.upset_by:
        return step.folder != current_folder()
    return step.batch is not None and any(name in check.changed_by and check.objection() for check in step.batch.checks)


class Risks:
    def __init__(self, graph: Graph, launch: Launch, patches: PatchWatch) -> None:
        self._graph, self._launch, self._patches = graph, launch, patches
        self._project = Project(graph, launch)
        self._dropped = DroppedImports(graph, launch, self._project)
        self._is_named: dict[str, bool] = {}
        self._settings: dict[str, bytes] = {}
        self._written: set[bytes] = set()
        self._writes: list[Write] | None = None
        self._finals: dict[tuple[object, ...], bool] = {}

    def note_write(self, name: bytes) -> None:
        self._written.add(name)

    def sources(self) -> list[Source]:
        return list(self._project.expected().values())

    def _data(self) -> bytes:
        """The arguments, and the small files that the program has read, in this run or the last."""
        bytecode = self._launch.observation.bytecode  # glowplug's own, which names the variables that modules read
        for path in [*self._launch.data_files, *to_text(native.data_files_read()).split("\0")]:
            if path and path not in self._settings and not (bytecode and path.startswith(bytecode)):
                self._settings[path] = native.read_small_file(to_bytes(path))
        return b"\n".join([*map(to_bytes, self._launch.invocation.argv[1:]), *self._settings.values()])

    def _may_run(self, place: str) -> bool:
        """A definition is dead if the user's own script is in charge, and neither code nor data seems to name it."""
        if not place:
            return True
        main = str(namespace_of(sys.modules.get("__main__")).get("__file__"))
        if not main.endswith(".py") or is_installed(main):
            return True
        name, data = to_bytes(place), self._data().lower()
        is_chosen = any(holds_word(data, part) for part in {name.lower(), *name.lower().split(b"_")} if part)
        if not is_chosen and place not in self._is_named:
            is_named = sum(len(holds_word(source.text, name)) for source in self.sources()) > 1
            self._is_named[place] = is_named or self._project.may_name_in_passing(name)
        return is_chosen or self._is_named[place]

    def has_pending_import(self) -> bool:
        """One that the program itself is expected to make."""
        return not self._launch.is_repeat and any(step.is_asked and step.is_pending() for step in self._graph.steps)

    def first_open(self) -> Reason | None:
        if self._launch.is_repeat:
            return None
        if dropped := self._dropped.first():
            return dropped
        pending = [step for step in self._graph.steps if step.is_pending() and step.is_of_native_package]
        asked = [step for step in pending if step.is_asked]
        if asked and self._project.has_too_much_new_code():
            return Reason(ReasonId.risk_open)
        return self._about_variables(pending) or self._about_patches(asked) or self._about_state(pending)

    def _values_in_sight(self, name: bytes, wanted: bytes | None) -> list[bool]:
        """For each place from which the variable may get a value, whether that is the wanted one."""
        if self._writes is None:
            self._writes = [write for source in self.sources() for write in source.writes()]
            is_free_form = any(write.name is None and self._may_run(write.place) for write in self._writes)
            self._texts = b"\n".join([self._data(), *(source.text for source in self.sources() if is_free_form)])
        writes = [write for write in self._writes if write.name == name and self._may_run(write.place)]
        own = [write.value is not None and write.value == wanted for write in writes]
        mentions = holds_word(self._texts, name) if not own and b"_" in name and name in self._texts else []
        return own + [bool(wanted) and (wanted or b"") in line for line in mentions if not line.startswith(ONLY_ASKED)]

    def may_change(self, name: bytes, wanted: bytes | None) -> bool:
        is_settled = self._launch.is_repeat or (name in self._written and native.getenv(name) == wanted)
        return not is_settled and not all(self._values_in_sight(name, wanted))

    def _is_final(self, is_concerned: Callable[..., bool], *what: object) -> bool:
        """Whether a failed guard would stop the run, because some module that it concerns cannot be imported afresh."""
        if what not in self._finals:
            hidden = (node for step in self._graph.steps if step.is_pending() for node in step.nodes)
            concerned = [node for node in hidden if node.is_hidden() and is_concerned(node, *what)]
            self._finals[what] = any(map(Node.cannot_be_repeated, self._graph.with_importers(*concerned)))
        return self._finals[what]

    def _about_variables(self, pending: list[Step]) -> Reason | None:
        self._writes = None  # the program may have read more files
        for step in pending:
            for name, (read, node) in step.batch.variables.items() if step.batch else ():
                if read.is_set_by_an_import or not node.is_hidden() or node.is_standard:
                    continue
                is_wrong = (step.is_asked or name in self._written) and native.getenv(name) != read.value
                is_open = self.may_change(name, read.value) or (
                    is_wrong and not self._values_in_sight(name, read.value)
                )
                if is_open and self._is_final(Node.reads, name):
                    return Reason(ReasonId.risk_open, to_text(name), node.name)
        return None

    def _about_patches(self, pending: list[Step]) -> Reason | None:
        if not pending:
            return None
        self._patches.look()
        modules = {**self._graph.modules, **sys.modules}
        patches = {patch for source in self.sources() for patch in source.patches() if patch[0] in modules}
        places: dict[tuple[str, str], list[str]] = {patch: [""] for patch in self._patches.in_force}
        for module, name, place in patches:
            places.setdefault((module, name), []).append(place)
        for module, name in places:
            identity = self._patches.in_force.get((module, name), id(namespace_of(modules.get(module)).get(name)))
            for step in pending:
                user = step.batch and step.batch.first_user(module, name, identity)
                if not user or package_of(user.name) == package_of(module):
                    continue
                # No guard would notice a change to `sys`.
                is_fatal = (
                    name not in step.proxied if module == "sys" else self._is_final(Node.uses, module, name, identity)
                )
                if is_fatal and any(map(self._may_run, places[module, name])):
                    return Reason(ReasonId.risk_open, f"{module}.{name}", user.name)
        return None

    def _about_state(self, pending: list[Step]) -> Reason | None:
        """Whether the code now speaks otherwise of changing the folder, a setting or the like. No module is blamed."""
        names = frozenset().union(*(step.upset_by for step in pending))
        files = [source for path, source in self._project.expected().items() if path] if names else []
        now = [mention for source in files for mention in source.mentions(names)]
        before = [mention for mention in self._graph.mentions if mention.partition(" ")[0] in names]
        for mention in sorted({*now, *before}):
            name, growth = mention.partition(" ")[0], now.count(mention) - before.count(mention)
            if growth > 0 or (growth < 0 and any(awaits(step, name) for step in pending)):
                return Reason(ReasonId.state_changed, detail=f"the program's use of `{name}` is not what it was")
        if any("chdir" in step.upset_by and step.folder == current_folder() for step in pending) and any(
            b"true" in rest.lower() for rest in holds_word(self._data(), b"chdir")
        ):
            return Reason(ReasonId.state_changed, detail="a setting, such as Hydra's, may change the current folder")
        return None

    def doomed_by(self, name: bytes, value: bytes | None, is_in_sight: bool) -> Node | None:
        """A module that the program will import, that has read another value, and that cannot be imported afresh.

        `is_in_sight` says that this write may be one of those in the user's code.
        """
        if name in self._graph.restless_variables:
            return None
        # What a library imported for this very program, it will most likely import again.
        is_own_snapshot = not self._launch.is_repeat and not set(self._launch.sources).isdisjoint(self._graph.sources)
        for step in self._graph.steps:
            is_due = step.is_asked or is_own_snapshot
            read, node = step.batch.variables.get(name, (None, None)) if step.batch and is_due else (None, None)
            if read and node and node.is_hidden() and read.value != value and not read.is_set_by_an_import:
                is_set_again = any(self._values_in_sight(name, read.value)[is_in_sight:])
                if not is_set_again and any(map(Node.cannot_be_repeated, self._graph.with_importers(node))):
                    return node
        return None
