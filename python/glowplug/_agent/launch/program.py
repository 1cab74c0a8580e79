"""The part of Python's own `main` that comes before and after the program: sys.argv, sys.path[0], the exit status."""

from __future__ import annotations

import sys
from _warnings import filters
from posix import access, getcwd
from typing import Any

from glowplug._agent.installed import ADDS_TO_PATH
from glowplug._agent.protocol import Form, Invocation
from glowplug._agent.system import absolute, bootstrap, folder_of, loaders, real_path, to_bytes

R_OK = 4


class NeedsFreshPython(Exception):
    """Only Python itself can run, or word the refusal of, this command."""


def main_globals() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def is_archive_or_folder(path: str) -> bool:
    for hook in sys.path_hooks:
        try:
            sys.path_importer_cache[path] = hook(path)
        except ImportError:
            continue
        return True
    sys.path_importer_cache[path] = None
    return False


def compile_command(source: str) -> object:
    """Python itself is left to report code that does not compile cleanly."""
    is_strict = ("error", None, Warning, None, 0)
    filters.insert(0, is_strict)
    try:
        code = compile(source, "<string>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, Warning) as error:
        raise NeedsFreshPython("the code does not compile cleanly") from error
    finally:
        del filters[0]
    if sys.version_info >= (3, 13):  # tracebacks show the lines of -c
        register = bootstrap._gcd_import("linecache")._register_code
        register(code if "_interactive_cache" in register.__globals__ else "<string>", source, "<string>")
    return code


class Program:
    def __init__(self, invocation: Invocation) -> None:
        self._form, self._target = invocation.form, invocation.target
        self._alters_argv = True
        sys.argv[:] = invocation.argv
        if sys.version_info >= (3, 10):
            sys.orig_argv[:] = invocation.command
        if self._form == Form.script:
            if sys.version_info >= (3, 9):
                self._target = absolute(self._target)
            if is_archive_or_folder(self._target):
                sys.path.insert(0, self._target)
                self._form, self._target, self._alters_argv = Form.module, "__main__", False
            elif not access(self._target, R_OK):
                raise NeedsFreshPython("the script cannot be read")
            elif ADDS_TO_PATH:
                sys.path.insert(0, folder_of(real_path(self._target)))
        elif ADDS_TO_PATH:
            sys.path.insert(0, getcwd() if self._form == Form.module else "")

    def entry(self) -> tuple[str, object, object]:
        """How program.cpp is to start it. Any import here is one that Python itself would make."""
        if self._form == Form.module:
            return "call", bootstrap._gcd_import("runpy")._run_module_as_main, (self._target, self._alters_argv)
        if self._form == Form.script:
            loader = loaders.SourceFileLoader("__main__", self._target)
            main_globals().update(__file__=self._target, __loader__=loader)
            if sys.version_info < (3, 15):
                main_globals()["__cached__"] = None
            return "file", to_bytes(self._target), main_globals()
        source = self._target + "\n"
        if sys.version_info >= (3, 14) and source.lstrip("\n")[:1] in (" ", "\t"):
            raise NeedsFreshPython("the code is indented")
        return "code", compile_command(source), main_globals()

    def on_return(self, exit_request: SystemExit | None) -> int:
        """The exit status, as far as SystemExit decides it."""
        for stream in (sys.stderr, sys.stdout) if self._form == Form.script else ():
            try:
                stream.flush()
            except Exception:
                continue
        code = None if exit_request is None else exit_request.code
        if code is None or isinstance(code, int):
            return (code or 0) & 0xFF if -(1 << 63) <= (code or 0) < 1 << 63 else 0xFF
        if sys.stderr is not None:
            sys.stderr.write(str(code))
            sys.stderr.write("\n")
        return 1

    def forget_script(self) -> None:
        if self._form == Form.script:
            main_globals().pop("__file__", None)
            main_globals().pop("__cached__", None)
