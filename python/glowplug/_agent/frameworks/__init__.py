"""What the agent knows of particular libraries. A new one takes a file here and a line below."""

from __future__ import annotations

import sys
from typing import Any

from glowplug._agent.frameworks.adapter import Adapter


def from_file(name: str) -> Any:
    """A module of this folder. With a list of members, __import__ returns the module and not its top package."""
    return __import__(f"{__name__}.{name}", None, None, ("__name__",), 0)


# By the name of the module that each is about.
ADAPTERS: dict[str, Adapter] = {
    "IPython.core.interactiveshell": from_file("ipython").IPython(),
    "_pytest.assertion.rewrite": from_file("pytest").Pytest(),
    "accelerate.commands.config": from_file("launchers").Launcher("/accelerate/commands/"),
    "coverage.control": from_file("coverage").Coverage(),
    "cupy": from_file("cupy").Cupy(),
    "jax": from_file("jax").Jax(),
    "logging": from_file("standard_library").Logging(),
    "multiprocessing.process": from_file("standard_library").Multiprocessing(),
    "numpy.random": from_file("numpy").Numpy(),
    "random": from_file("standard_library").Random(),
    "threading": from_file("standard_library").Threading(),
    "torch": from_file("torch").Torch(),
    "torch.distributed.elastic.multiprocessing": from_file("launchers").Launcher("/torch/distributed/elastic/"),
    "torch.distributed.nn.api.remote_module": from_file("torch_remote").RemoteModule(),
    "torch.distributed.nn.jit.instantiator": from_file("torch_remote").Instantiator(),
}


def present() -> list[tuple[Adapter, Any]]:
    return [(adapter, sys.modules[name]) for name, adapter in ADAPTERS.items() if sys.modules.get(name) is not None]


def first_watched(files: list[str]) -> str:
    return next(filter(None, (adapter.first_watched(module, files) for adapter, module in present())), "")


def is_harmlessly_claimed(spec: Any) -> bool:
    return any(adapter.loads_as_usual(module, spec) for adapter, module in present())


def worth_asking(finder: Any, names: list[str]) -> list[str]:
    for adapter, module in present():
        names = adapter.worth_asking(module, finder, names)
    return names
