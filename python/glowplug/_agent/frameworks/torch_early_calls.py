"""Calls that do something else once CUDA has been started, as a rehearsal does."""

from __future__ import annotations

from typing import Any, Callable

from glowplug._agent.hooks import Hook

# Functions of torch._C that are refused, or partly ignored, once the allocator has been set up; and their public names.
EARLY_CALLS = {
    "_cuda_changeCurrentAllocator": "change_current_allocator",
    "_accelerator_setAllocatorSettings": "_set_allocator_settings",
    "_cuda_cudaCachingAllocator_set_allocator_settings": "_set_allocator_settings",
}


def hook_early_calls(torch: Any, on_call: Callable[[str], None]) -> list[Hook]:
    """Once the program has started CUDA, these do the same with or without a rehearsal."""

    def hook(name: str) -> Hook:
        def before(*_arguments: object, **_options: object) -> None:
            if not torch.cuda._initialized:
                on_call(EARLY_CALLS[name])

        return Hook(torch._C, name, before)

    return [hook(name) for name in EARLY_CALLS if hasattr(torch._C, name)]
