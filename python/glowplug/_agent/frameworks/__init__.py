"""What the agent knows of particular libraries. A new one takes a file here and a line below."""

from __future__ import annotations

from glowplug._agent.frameworks.adapter import Adapter
from glowplug._agent.frameworks.numpy import Numpy
from glowplug._agent.frameworks.standard_library import Logging, Multiprocessing, Random, Threading
from glowplug._agent.frameworks.torch import Torch

# By the name of the module that each is about.
ADAPTERS: dict[str, Adapter] = {
    "logging": Logging(),
    "multiprocessing.process": Multiprocessing(),
    "numpy.random": Numpy(),
    "random": Random(),
    "threading": Threading(),
    "torch": Torch(),
}
