"""What Python's own start depended on and did, before there was anyone to watch it."""

from __future__ import annotations

import sys

from glowplug._agent import native
from glowplug._agent.installed import is_installed, is_standard_library
from glowplug._agent.messages import take_notes
from glowplug._agent.preload.graph import Obstacle
from glowplug._agent.preload.guards import Guards
from glowplug._agent.protocol import AskedOfMachine, Fact, Question
from glowplug._agent.system import folder_of, list_folder, namespace_of, read_file, split_variable, to_text

# Code that Python runs as it starts reads its variables unseen, and `site` itself asks who the user is.
SIGNS_OF_THE_USER = (b"HOME", b"expanduser", b"home(", b"getuser", b"uid(")


def start_up_writes() -> list[tuple[bytes, bytes | None]]:
    """Such as coercing the C locale."""
    before, now = (dict(map(split_variable, entries)) for entries in native.environments())
    return [(name, now.get(name)) for name in {**before, **now} if before.get(name) != now.get(name)]


def start_up_folders() -> set[str]:
    user_site = namespace_of(sys.modules.get("site")).get("USER_SITE")
    return {entry for entry in sys.path if is_installed(entry)} | ({user_site} if user_site else set())


def guard_start_up(guards: Guards) -> None:
    files = {f"{folder_of(sys.executable)}{up}/pyvenv.cfg" for up in ("", "/..")}
    files.update(namespace_of(module).get("__file__") or "" for module in sys.modules.values())
    for entry in sys.path:
        for name in "sitecustomize", "sitecustomize.py", "usercustomize", "usercustomize.py":
            guards.add(Question.presence, f"{entry}/{name}", "site")
    for folder in start_up_folders():
        for path in [f"{folder}/{name}" for name in list_folder(folder) if name.endswith(".pth")]:
            files.add(path)
            quoted = read_file(path).replace(b'"', b"'").replace(b"\\", b"").split(b"'")
            for word in [word for word in quoted if word.isupper() and word.replace(b"_", b"").isalnum()]:
                if word in native.withheld_names():
                    raise Obstacle(f"{path} reads {to_text(word)} as Python starts")
                guards.add(Question.variable, to_text(word), "site")
    for path in files - {""}:
        guards.add(Question.content, path, "site")
        is_foreign = path.endswith(("customize.py", ".pth")) or not is_standard_library(path)
        if is_foreign and any(sign in read_file(path) for sign in SIGNS_OF_THE_USER):
            guards.add(Question.variable, "HOME", "site")
            guards.add(Question.machine, str(Fact.user), "site")
    for note in take_notes(False):
        if isinstance(note, AskedOfMachine) and note.fact != Fact.user and not note.library:
            guards.add(Question.machine, str(note.fact), "site")
    if namespace_of(sys.modules.get("site")).get("ENABLE_USER_SITE"):
        guards.add(Question.machine, str(Fact.user_site), "site")
