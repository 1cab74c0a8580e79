"""Standard modules that keep something of the process that imported them."""

from __future__ import annotations

from posix import environ, getpid
from typing import Any, ClassVar

from glowplug._agent.frameworks.roles import Finalised, Inquirer, Preloaded, Twister
from glowplug._agent.hooks import Hook
from glowplug._agent.protocol import Fact
from glowplug._agent.system import absolute


class Multiprocessing(Preloaded):
    refreshes_folder = True

    def refresh(self, module: Any) -> None:
        module.ORIGINAL_DIR = absolute(".")


class Threading(Preloaded):
    def refresh(self, module: Any) -> None:
        module.main_thread()._native_id = getpid()


class Platform(Inquirer):
    """Whatever it is asked, it looks up the host's name too, and keeps it."""

    answers: ClassVar = {
        **dict.fromkeys(("system", "machine", "processor"), ()),
        **dict.fromkeys(("release", "version", "platform"), (Fact.kernel,)),
        "node": (Fact.host_name,),
        "uname": (Fact.host_name, Fact.kernel),
    }

    def forget_answers(self, module: Any) -> None:
        module._uname_cache = None
        module._platform_cache.clear()


class FindLibrary(Inquirer):
    """It reads all of the loader's cache from `ldconfig`, to look up one name."""

    answers: ClassVar = {"find_library": (b"LIBRARY_PATH",)}

    def libraries_sought(self, arguments: tuple[Any, ...]) -> list[str]:
        return [f"lib{name}" for name in arguments]


class Inspect(Inquirer):
    """To find an object's module, it looks for the file of every other, from the current folder."""

    answers: ClassVar = {"getmodule": ()}


class Tempfile(Inquirer):
    """Its folder matters only to a caller that is told of it, and not to one that makes a file there for a moment."""

    answers: ClassVar = dict.fromkeys(("gettempdir", "gettempdirb"), (b"TMPDIR", b"TEMP", b"TMP"))
    repeated = ("gettempdir", "gettempdirb")

    def forget_answers(self, module: Any) -> None:
        module.tempdir = None


class Site(Preloaded):
    """The user's site folder is missing in both homes, or the snapshot would not have been used."""

    def loaded(self, module: Any) -> None:
        self._home = environ.get(b"HOME")

    def refresh(self, module: Any) -> None:
        if environ.get(b"HOME") != self._home and module.USER_SITE is not None:
            module.USER_BASE = module.USER_SITE = None
            module.getusersitepackages()


class Sysconfig(Inquirer, Preloaded):
    answers: ClassVar = {"_getuserbase": ()}

    def renewed(self, module: Any) -> tuple[bytes, ...]:
        return (b"HOME",)

    def refresh(self, module: Any) -> None:
        if "userbase" in (module._CONFIG_VARS or ()):
            module._CONFIG_VARS["userbase"] = module._getuserbase()


class Random(Preloaded, Twister):
    """`random` reseeds its global generator in a fork or a resumed snapshot, but not those that other modules made."""

    def __init__(self) -> None:
        self._unseeded: dict[int, Any] = {}

    def loaded(self, module: Any) -> None:
        self._hook = Hook(module.Random, "seed", self._note_seed)

    def _note_seed(self, generator: object, a: object = None, version: int = 2) -> None:
        if a is None:
            self._unseeded[id(generator)] = generator
        else:
            self._unseeded.pop(id(generator), None)

    def is_unseeded(self, module: Any, value: object) -> bool:
        return id(value) in self._unseeded or value is module._inst

    def generator_state(self, module: Any) -> object:
        return module.getstate()

    def generator_at(self, module: Any, state: Any) -> object:
        generator = module.Random(0)
        generator.setstate(state)
        return generator

    def draw(self, generator: Any, words: int) -> None:
        generator.getrandbits(32 * words)

    def settle(self, module: Any) -> None:
        self._hook.remove()

    def refresh(self, module: Any) -> None:
        for generator in self._unseeded.values():
            generator.seed()


class ResourceTracker(Finalised):
    def needs_teardown(self, module: Any) -> bool:
        return False

    def finalise(self, module: Any) -> None:
        """It waits for the tracking process, which may have a warning to print."""
        getattr(module._resource_tracker, "__del__", bool)()
