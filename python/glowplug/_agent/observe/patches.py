"""Notices the program changing one module before it imports another, which might copy or read what was changed."""

from __future__ import annotations

from typing import Any

from glowplug._agent import frameworks, native
from glowplug._agent.frameworks.roles import Patcher
from glowplug._agent.hooks import wrappers
from glowplug._agent.namespaces import Namespaces, is_lazy, is_setter, is_submodule, own_writers

# Trackers of their own follow what imports take from these.
FOLLOWED_ELSEWHERE = ("sys", "warnings", "_py_warnings")
# IPython hides the first two, and an import that called one would fail anyway. The third is the last result shown.
HARMLESS_BUILTINS = ("exit", "quit", "_")


class PatchWatch:
    def __init__(self) -> None:
        self._namespaces = Namespaces(native.compare_globals)
        self.watch, self.watch_all = self._namespaces.watch, self._namespaces.watch_all
        # By module and name: the identity of what was there before the program's change, or None.
        self.in_force: dict[tuple[str, str], int | None] = {}
        self._caches: set[tuple[str, str]] = set()
        self._news: set[tuple[str, str]] = set()

    def accept(self) -> None:
        """The changes since the last look were made by preloaded imports, or by the agent."""
        list(self._namespaces.changes())

    def look(self) -> None:
        """The changes since the last look were made by the program, or by an import that ran for real."""
        for namespace, before, now in self._namespaces.changes():
            module = namespace.get("__name__")
            if not isinstance(module, str) or module in FOLLOWED_ELSEWHERE:
                continue
            for name in {name for name, _ in before.items() ^ now.items() if type(name) is str}:
                key = module, name
                if key in self.in_force:
                    self._news.add(key)
                    if self.in_force[key] == now.get(name):
                        del self.in_force[key]
                elif before.get(name) in wrappers or now.get(name) in wrappers:
                    continue
                elif key not in self._caches and self._is_patch(namespace, key, name not in before):
                    self.in_force[key] = before.get(name)
                    self._news.add(key)

    def take_news(self) -> set[tuple[str, str]]:
        """What has been patched or restored since the last call."""
        self.look()
        news, self._news = self._news, set()
        return news

    def _is_patch(self, namespace: dict[str, Any], key: tuple[str, str], is_new: bool) -> bool:
        module, name = key
        if module == "builtins":
            return not is_new and name not in HARMLESS_BUILTINS and not name.startswith("__")
        if name.startswith("__") or is_submodule(namespace, name) or (is_new and is_lazy(namespace)):
            return False
        if any(each.is_harmless(own, key, namespace.get(name)) for _, each, own in frameworks.present(Patcher)):
            return False
        writers = own_writers(namespace, name)
        if writers and not any(is_setter(code, namespace) for code in writers):
            self._caches.add(key)
            return False
        return True
