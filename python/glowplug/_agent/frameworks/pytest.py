"""pytest rewrites the assertions of any file that is named like a test, and torch has such files."""

from __future__ import annotations

import sys
from typing import Any

from glowplug._agent.frameworks.roles import ImportHook
from glowplug._agent.installed import file_of
from glowplug._agent.system import read_file

FINDER_STATE = {"fnpats", "session", "_session_paths_checked", "_basenames_to_check_rewrite", "_must_rewrite"}


class Pytest(ImportHook):
    def loads_as_usual(self, module: Any, spec: Any) -> bool:
        """A plug-in is always left to pytest, which warns of one that it did not load."""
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
