"""What the agent knows of particular libraries. A new one takes a file here and a line below."""

from __future__ import annotations

import sys

from glowplug._agent.frameworks.adapter import Adapter
from glowplug._agent.frameworks.coverage import Coverage
from glowplug._agent.frameworks.cupy import Cupy
from glowplug._agent.frameworks.ipython import IPython
from glowplug._agent.frameworks.jax import Jax
from glowplug._agent.frameworks.launchers import Launcher
from glowplug._agent.frameworks.numpy import Numpy
from glowplug._agent.frameworks.standard_library import Logging, Multiprocessing, Random, Threading
from glowplug._agent.frameworks.torch import Torch

# By the name of the module that each is about.
ADAPTERS: dict[str, Adapter] = {
    "IPython.core.interactiveshell": IPython(),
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


def first_watched(files: list[str]) -> str:
    present = ((adapter, sys.modules.get(name)) for name, adapter in ADAPTERS.items())
    return next(filter(None, (adapter.first_watched(module, files) for adapter, module in present if module)), "")
