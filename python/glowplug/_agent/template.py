"""A template's life: import what the plan says, report the guards, then fork for each run and each spare."""

from __future__ import annotations

import gc
import posix
import sys
from posix import _exit, chdir, getpid
from typing import NoReturn

from glowplug._agent import bytecode, native
from glowplug._agent.fallback import Fallback
from glowplug._agent.finish import Finisher
from glowplug._agent.handover import PRIVATE_FDS, Declined, first_free_number, take_process
from glowplug._agent.installed import is_installed
from glowplug._agent.messages import Message, receive, send
from glowplug._agent.observer import Observer
from glowplug._agent.preloading.inputs import split_variable
from glowplug._agent.preloading.preloader import Preloader
from glowplug._agent.program import Program
from glowplug._agent.reveal import Revealer
from glowplug._agent.spare import Spare
from glowplug._agent.system import describe, folder_of, journal, list_folder, namespace_of, read_file


class Outdated(Declined):
    """The template would be wrong for the next run too."""


def start_up_writes() -> list[tuple[bytes, bytes | None]]:
    """What Python's start did to the environment, such as coercing the C locale."""
    before, now = (dict(map(split_variable, entries)) for entries in native.environments())
    return [(name, now.get(name)) for name in {**before, **now} if before.get(name) != now.get(name)]


def start_up_inputs() -> tuple[set[str], set[str], set[bytes]]:
    """The files, folders and variables that Python's start depended on, before there was anyone to watch it."""
    files = {sys.executable, *(f"{folder_of(sys.executable)}{up}/pyvenv.cfg" for up in ("", "/.."))}
    files.update(namespace_of(module).get("__file__") or "" for module in sys.modules.values())
    folders = {entry for entry in sys.path if is_installed(entry)}
    folders.add(namespace_of(sys.modules.get("site")).get("USER_SITE") or "")
    variables: set[bytes] = set()
    for entry in sys.path:
        files.update(f"{entry}/{name}customize{end}" for name in ("site", "user") for end in ("", ".py"))
        for name in list_folder(entry) if entry in folders else ():
            if name.endswith(".pth"):
                files.add(f"{entry}/{name}")
                quoted = read_file(f"{entry}/{name}").replace(b'"', b"'").replace(b"\\", b"").split(b"'")
                variables.update(word for word in quoted if word.isupper() and word.replace(b"_", b"").isalnum())
    return files, folders - {""}, variables


class Template:
    def __init__(self, keeper: int, plan: Message) -> None:
        # Python has put "" in front for -c, unless it was told not to.
        self._adds_to_path = sys.path[0] == ""
        del sys.path[: self._adds_to_path]
        self._start_up_writes = start_up_writes()
        files, folders, variables = start_up_inputs()
        finders = set(sys.path_importer_cache)
        bytecode.use_cache(plan.text("bytecode"))

        def give_up(step: str, culprits: list[str], salvage: list[str], why: str) -> NoReturn:
            send(keeper, "left_out", step=step, exclude=culprits, salvage=salvage, why=why)
            _exit(0)

        preloader = Preloader(plan, give_up)
        preloader.run()
        self._graph, inputs = preloader.graph, preloader.inputs
        self._graph.writes[:0] = self._start_up_writes
        for entry in sys.path_importer_cache.keys() - finders:
            if not is_installed(entry):
                del sys.path_importer_cache[entry]
        self._revealer = Revealer(self._graph)
        self._finisher = Finisher(self._graph.modules)
        files.update(inputs.files, (node.file for node in self._graph.nodes.values()))
        folders.update(entry for step in self._graph.steps for entry in step.installed_path)
        chdir("/")
        freeze()
        send(
            keeper,
            "ready",
            file=files - {""},
            library=native.loaded_libraries(),
            folder=folders,
            variable=variables | inputs.variables,
            prefix=inputs.prefixes,
            circumstance=inputs.circumstances,
        )

    def serve(self, keeper: int) -> tuple[object, ...]:
        """Returns only in a fork that is about to run a program, with what program.cpp needs to start it."""
        door, control = (native.move_up(fd, PRIVATE_FDS) if fd >= 0 else fd for fd in native.serve(keeper))
        spare = Spare(self._graph, control, door) if control >= 0 else None
        if spare:
            spare.prepare_until_called()
        request = receive(door)
        if request is None:
            _exit(0)
        try:
            if spare:
                spare.check(request)
            door = native.move_up(door, first_free_number(request))
            take_process(request, self._start_up_writes)
            return self._launch(request, door, spare)
        except Exception as error:
            why = error if isinstance(error, Declined) else describe(error)
            send(door, "declined", why=why, retire=int(isinstance(error, Outdated)))
            _exit(0)

    def _launch(self, request: Message, door: int, spare: Spare | None) -> tuple[object, ...]:
        program = Program(request, self._adds_to_path)
        objection = self._revealer.objection_at_start()
        if objection:
            raise Outdated(objection)
        native.open_journal(request.number("journal"))
        observer = Observer(request)
        fallback = Fallback(request)
        finisher = self._finisher

        def on_write(name: bytes, value: bytes | None) -> None:
            observer.note_variable(name, value)
            if spare:
                spare.check_write(name, value)

        def on_status(status: int, has_exited: int, was_interrupted: int) -> None:
            if not has_exited:
                program.forget_script()
            if spare and spare.was_wasted() and not status:
                journal("gpu_unused")
            finisher.program_returned(status, bool(was_interrupted))

        native.watch_variables(on_write)
        self._revealer.activate(observer, fallback)
        finisher.activate()
        if spare:
            spare.activate(request, fallback)
        entry = program.entry()
        freeze(collect=False)
        send(door, "ready", pid=getpid(), level=spare.level if spare else "fork")
        return (door, request.number("client"), request.number("blocked"), *entry, program.on_return, on_status)


def freeze(collect: bool = True) -> None:
    """Keeps the collector off the template's pages. `__main__` stays in its care, as it is the program's."""
    main = sys.modules["__main__"]
    if collect:
        gc.collect()
    for value in (main, vars(main)):
        native.set_tracked(value, False)
    gc.freeze()
    for value in (main, vars(main)):
        native.set_tracked(value, True)


def start(keeper: int) -> tuple[object, ...]:
    posix.set_inheritable(keeper, False)
    native.set_title(b"glowplug: template", b"glowplug: template")
    plan = receive(keeper)
    if plan is None:
        _exit(0)
    if plan.text("kind") == "compile":
        del sys.path[: sys.path[0] == ""]
        bytecode.fill_cache(plan.text("bytecode"), plan.texts("file"))
        _exit(0)
    try:
        template = Template(keeper, plan)
    except Exception as error:
        send(keeper, "failed", why=describe(error))
        _exit(1)
    return template.serve(keeper)
