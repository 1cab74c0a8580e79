"""Starts torch's own CUDA runtime, which a context alone leaves for the first `.to("cuda")`. Never imports torch."""

from __future__ import annotations

import sys

VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")


def is_imported() -> bool:
    """A module is in sys.modules from the moment that its import begins."""
    module = sys.modules.get("torch")
    return module is not None and not getattr(getattr(module, "__spec__", None), "_initializing", False)


def start_runtime(ordinal: int) -> None:
    torch = sys.modules["torch"]
    if getattr(getattr(torch, "version", None), "cuda", None):
        torch.cuda.set_device(ordinal)  # for this thread alone
        torch.zeros(1, device="cpu").to(f"cuda:{ordinal}")
