"""pytest rewrites the assertions of its plug-ins' packages, and of any file that is named like a test, as some of
torch's are.
"""

from __future__ import annotations

import sys
from typing import Any

from glowplug._agent.frameworks.roles import ImportHook
from glowplug._agent.installed import file_of
from glowplug._agent.system import read_file

FINDER_STATE = {"fnpats", "session", "_session_paths_checked", "_basenames_to_check_rewrite", "_must_rewrite"}
REWRITER_STATE = {"config", "_must_rewrite", "_rewritten_names"}
REWRITER_FUNCTIONS = {"Path", "PYC_TAIL", "get_cache_dir", "_read_pyc", "_rewrite_test"}


def hook_of(module: Any) -> Any:
    kind = vars(module).get("AssertionRewritingHook")
    return next((finder for finder in sys.meta_path if type(finder) is kind), None)


class Pytest(ImportHook):
    def loads_as_usual(self, module: Any, spec: Any) -> bool:
        file = file_of(spec)
        is_named_like_a_test = file.rpartition("/")[2].startswith("test_") or file.endswith("_test.py")
        is_rewritten = type(spec.loader) is vars(module).get("AssertionRewritingHook")
        return is_rewritten and is_named_like_a_test and b"assert" not in read_file(file)

    def worth_asking(self, module: Any, finder: Any, names: list[str]) -> list[str]:
        """pytest is slow to decline each of thousands of modules, and goes by their names alone."""
        state = vars(finder) if type(finder) is vars(module).get("AssertionRewritingHook") else {}
        if not state.keys() >= FINDER_STATE or any("/" in pattern for pattern in finder.fnpats):
            return names
        if finder.session is not None and not finder._session_paths_checked:  # it has yet to note the named files
            return names
        files = {name: name.rpartition(".")[2] + ".py" for name in names}
        wanted = {f"{stem}.py" for stem in finder._basenames_to_check_rewrite}
        for pattern in finder.fnpats:
            wanted.update(sys.modules["fnmatch"].filter(files.values(), pattern))
        marked = tuple(finder._must_rewrite)
        return [name for name in names if files[name] in wanted or name.startswith(marked)]

    def would_rewrite(self, module: Any, spec: Any) -> bool:
        """Only what is marked by name: a test's own file is imported for real."""
        hook = hook_of(module)
        if hook is None or not vars(hook).keys() >= REWRITER_STATE or not vars(module).keys() >= REWRITER_FUNCTIONS:
            return False
        is_marked = f"{spec.name}.".startswith(tuple(f"{name}." for name in hook._must_rewrite))
        return is_marked and not hook.config.getini("enable_assertion_pass_hook")

    def rewritten_code(self, module: Any, spec: Any) -> object:
        file = module.Path(spec.origin)
        cached = module._read_pyc(file, module.get_cache_dir(file) / (file.stem + module.PYC_TAIL))
        return cached or module._rewrite_test(file, None)[1]

    def adopt(self, module: Any, spec: Any) -> object:
        hook = hook_of(module)
        hook._rewritten_names[spec.name] = module.Path(spec.origin)
        return hook

    def is_instructed_by(self, module: Any, ran: list[tuple[tuple[str, ...], dict[str, Any]]]) -> bool:
        return any("mark_rewrite" in names and "meta_path" in names for names, _ in ran)  # register_assert_rewrite
