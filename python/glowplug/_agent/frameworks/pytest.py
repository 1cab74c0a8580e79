"""pytest rewrites the assertions of any file that is named like a test, and torch has such files."""

from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.adapter import Adapter
from glowplug._agent.installed import file_of
from glowplug._agent.system import read_file


class Pytest(Adapter):
    def loads_as_usual(self, module: Any, spec: Any) -> bool:
        """A plug-in is always left to pytest, which warns of one that it did not load."""
        file = file_of(spec)
        is_named_like_a_test = file.rpartition("/")[2].startswith("test_") or file.endswith("_test.py")
        is_rewritten = type(spec.loader) is vars(module).get("AssertionRewritingHook")
        return is_rewritten and is_named_like_a_test and b"assert" not in read_file(file)
