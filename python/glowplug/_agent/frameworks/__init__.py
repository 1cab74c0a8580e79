"""What the agent knows of particular libraries. A new one takes a file here and a line below."""

from __future__ import annotations

import sys
from typing import Any

from glowplug._agent.frameworks.adapter import Adapter
from glowplug._agent.frameworks.coverage import Coverage
from glowplug._agent.frameworks.cupy import Cupy
from glowplug._agent.frameworks.ipython import IPython
from glowplug._agent.frameworks.jax import Jax
from glowplug._agent.frameworks.launchers import Launcher
from glowplug._agent.frameworks.numpy import Numpy
from glowplug._agent.frameworks.pytest import Pytest
from glowplug._agent.frameworks.standard_library import Logging, Multiprocessing, Random, Threading
from glowplug._agent.frameworks.torch import Torch

# By the name of the module that each is about.
ADAPTERS: dict[str, Adapter] = {
    "IPython.core.interactiveshell": IPython(),
    "_pytest.assertion.rewrite": Pytest(),
    "accelerate.commands.config": Launcher("/accelerate/commands/"),
    "coverage.control": Coverage(),
    "cupy": Cupy(),
    "jax": Jax(),
    "logging": Logging(),
    "multiprocessing.process": Multiprocessing(),
    "numpy.random": Numpy(),
    "random": Random(),
    "threading": Threading(),
    "torch": Torch(),
    "torch.distributed.elastic.multiprocessing": Launcher("/torch/distributed/elastic/"),
}


def present() -> list[tuple[Adapter, Any]]:
    return [(adapter, sys.modules[name]) for name, adapter in ADAPTERS.items() if sys.modules.get(name) is not None]


def first_watched(files: list[str]) -> str:
    return next(filter(None, (adapter.first_watched(module, files) for adapter, module in present())), "")


def is_harmlessly_claimed(spec: Any) -> bool:
    return any(adapter.loads_as_usual(module, spec) for adapter, module in present())
