"""What a rehearsal leaves in torch's generators, allocators and caches: wiped, or else found out."""

from __future__ import annotations

from typing import Any

from glowplug._agent.frameworks.torch_operators import makes_plan
from glowplug._agent.hooks import Hook

# The pool of pinned memory, which even `.item()` draws on.
PINNED_MEMORY_RESETS = ("_host_emptyCache", "_cuda_resetAccumulatedHostMemoryStats", "_cuda_resetPeakHostMemoryStats")


class Traces:
    """Starts torch's native side of CUDA. `gpus` are those that have a context, as the observed run's had."""

    def __init__(self, torch: Any) -> None:
        self._torch, self._c = torch, torch._C
        self._c._cuda_init()
        self._generators = torch.cuda.default_generators
        self._offsets = [generator.get_offset() for generator in self._generators]
        self.gpus = self._gpus_with_context()
        self._counts_each_block = self._c._cuda_getAllocatorBackend() == "native"
        self._shortages = 0
        self.has_planned_in_shortage = False

    def _gpus_with_context(self) -> list[int]:
        return [index for index in range(len(self._generators)) if self._c._cuda_hasPrimaryContext(index)]

    def _usage(self) -> tuple[int, int]:
        """The bytes in use, and how often an allocation has failed."""
        statistics = [self._c._cuda_memoryStats(index) for index in self.gpus]
        in_use = sum(each["allocated_bytes"]["all"]["current"] for each in statistics)
        return in_use if self._counts_each_block else 0, sum(each["num_ooms"] for each in statistics)

    def are_left_by(self, call: str) -> bool:
        """Whether the call that has just been made did something that wipe() cannot undo."""
        in_use, shortages = self._usage()
        if in_use:
            self._c._cuda_clearCublasWorkspaces()
            in_use = self._usage()[0]
        # Short of memory, cuDNN settles for another plan, and keeps it.
        self.has_planned_in_shortage = shortages > self._shortages and makes_plan(call)
        self._shortages = shortages
        return bool(in_use or self.has_planned_in_shortage or self._torch.cuda._initialized)

    def _wipe_pinned_memory(self) -> None:
        """Some versions never count a block as returned, so what they still show is taken off each later answer."""
        for name in PINNED_MEMORY_RESETS:
            getattr(self._c, name, int)()
        groups: dict[str, Any] = getattr(self._c, "_cuda_hostMemoryStats", dict)()
        left = {
            name: group["current"] for name, group in groups.items() if isinstance(group, dict) and group.get("current")
        }

        def correct(_arguments: object, answer: Any) -> None:
            for name, amount in left.items() if answer else ():
                answer[name]["current"] -= amount
                answer[name]["peak"] -= amount

        if left:
            Hook(self._c, "_cuda_hostMemoryStats", after=correct)

    def wipe(self, operators: list[str]) -> bool:
        """False if something is left."""
        c = self._c
        for generator, offset in zip(self._generators, self._offsets):
            generator.set_offset(offset)
        self._torch.cuda.default_generators = ()
        c._cuda_clearCublasWorkspaces()
        for index in self.gpus if any("fft" in call for call in operators) else ():
            self._torch._cufft_clear_plan_cache(index)
        c._cuda_emptyCache()
        self._wipe_pinned_memory()
        is_clean = self._gpus_with_context() == self.gpus
        for index in self.gpus:
            is_clean = is_clean and not c._cuda_memoryStats(index)["reserved_bytes"]["all"]["current"]
            c._cuda_resetPeakMemoryStats(index)
            c._cuda_resetAccumulatedMemoryStats(index)
        return is_clean
