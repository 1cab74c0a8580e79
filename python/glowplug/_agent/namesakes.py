"""Tells `re.compile` from `torch.compile`, which a function's list of names does not."""

from __future__ import annotations

import sys
from typing import Any

from glowplug._agent.syntax import kind_of, names_in, parse, walk
from glowplug._agent.system import namespace_of, package_of, read_file

# What the builder has found lasts for every run.
answers: dict[tuple[str, str, str], bool] = {}


def module_meant_by(node: Any, namespace: dict[str, Any]) -> dict[str, Any]:
    """Its globals; none unless the expression is a name, or a dotted one, of a module."""
    value = None
    if kind_of(node) == "Name":
        value = namespace.get(node.id)
    elif kind_of(node) == "Attribute":
        value = module_meant_by(node.value, namespace).get(node.attr)
    return namespace_of(value) if issubclass(type(value), type(sys)) else {}


def rebound_names(tree: Any) -> set[str]:
    """Those that may not always stand for what an import statement gave them."""
    rebound = names_in(tree, "Store") | {node.arg for node in walk(tree) if kind_of(node) == "arg"}
    meanings: dict[str, object] = {}
    for node in walk(tree):
        for alias in node.names if kind_of(node) in ("Import", "ImportFrom") else ():
            bound = alias.asname or package_of(alias.name)
            meaning = getattr(node, "module", ""), alias.name if alias.asname else bound
            if meanings.setdefault(bound, meaning) != meaning:
                rebound.add(bound)
    return rebound


def has_only_namesakes(namespace: dict[str, Any], module: str, name: str) -> bool:
    """Whether the file of these globals has the name, and never as what could be that module's."""
    file = namespace.get("__file__")
    if type(file) is not str or not file.endswith(".py"):
        return False
    if (file, module, name) not in answers:
        tree = parse(read_file(file))
        rebound = rebound_names(tree)
        steady = {key: value for key, value in namespace.items() if key not in rebound}
        verdicts = []
        for node in walk(tree):
            if kind_of(node) == "Attribute" and node.attr == name:
                verdicts.append(module_meant_by(node.value, steady).get("__name__", module) != module)
            elif kind_of(node) == "ImportFrom" and any(alias.name == name for alias in node.names):
                verdicts.append(not node.level and node.module != module)
            elif kind_of(node) == "Name" and node.id == name:
                verdicts.append(True)
        answers[file, module, name] = bool(verdicts) and all(verdicts)
    return answers[file, module, name]
