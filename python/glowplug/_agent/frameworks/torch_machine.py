"""What PyTorch's compiler takes from the machine as it is imported, which any optimiser does."""

from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.roles import Inquirer, Preloaded
from glowplug._agent.protocol import Fact, Question
from glowplug._agent.system import current_folder

# Settings whose default is the current folder, or this name within it.
IN_CURRENT_FOLDER = {"debug_dir_root": "torch_compile_debug", "xpu.cutlass_dir": ""}


def in_current_folder(name: str) -> str:
    return f"{current_folder().rstrip('/')}/{name}" if name else current_folder()


def default_of(settings: Any, name: str) -> object:
    return getattr(vars(settings).get("_config", {}).get(name), "default", None)


class CacheFolder(Inquirer):
    """It lies under TMPDIR, has the user's name, and is made at the first question."""

    repeated = ("cache_dir",)
    is_distinctive = True


class CompilerSettings(Inquirer, Preloaded):
    def renewed(self, module: Any) -> tuple[Fact | Question, ...]:
        self._paths = {
            key: name for key, name in IN_CURRENT_FOLDER.items() if default_of(module, key) == in_current_folder(name)
        }
        self._counts_cores = "decide_compile_threads" in vars(module) and bool(default_of(module, "compile_threads"))
        return (*([Question.folder] if self._paths else []), *([Fact.own_cores] if self._counts_cores else []))

    def refresh(self, module: Any) -> None:
        for key, name in self._paths.items():
            module._config[key].default = in_current_folder(name)
        if self._counts_cores:
            module._config["compile_threads"].default = module.decide_compile_threads()


class TritonSettings(Inquirer, Preloaded):
    def renewed(self, module: Any) -> tuple[bytes, ...]:
        self._home: Any = vars(getattr(module, "cache_knobs", object)).get("home_dir")
        return (b"HOME",) if type(getattr(self._home, "default", None)) is str else ()

    def refresh(self, module: Any) -> None:
        if type(getattr(self._home, "default", None)) is str:
            self._home.default = module.os.path.expanduser("~/")
