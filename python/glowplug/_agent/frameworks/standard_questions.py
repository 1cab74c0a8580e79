"""Standard modules through which imports ask about the machine, the user and their folders."""

from __future__ import annotations

from posix import environ
from typing import Any, ClassVar

from glowplug._agent.frameworks.roles import Inquirer, Preloaded
from glowplug._agent.protocol import Fact


class Os(Inquirer):
    """A caller, such as NumPy, may say that the answer makes no difference to it."""

    answers: ClassVar = {"uname": (Fact.host_name, Fact.kernel)}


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
        if module.tempdir and module.tempdir == module._get_default_tempdir():  # and not one that an import chose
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
