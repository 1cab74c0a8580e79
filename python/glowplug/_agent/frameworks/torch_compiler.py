"""What torch.compile and Triton work out once in each process, from their own files alone.

Only pure functions of installed files are called, so that nothing depends on a variable, a setting or a patch that
the program may yet make. Each step needs its modules to be in sys.modules, and is skipped in a version that lacks it.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

from glowplug._agent.hooks import Hook
from glowplug._agent.system import namespace_of

# Dynamo passes through these for almost any model.
OFTEN_TRACED = ("torch.nn.modules.", "torch.nn.functional")


def loaded(name: str) -> dict[str, Any]:
    return namespace_of(sys.modules.get(name))


def triton_key() -> Any:
    return loaded("triton.runtime.cache").get("triton_key") or loaded("triton.compiler.compiler").get("triton_key")


def needs() -> dict[str, Any]:
    """What this run has had worked out, for its record. Imports say little: any program with an optimiser has both."""
    cache_info = getattr(triton_key(), "cache_info", None)
    files = loaded("torch._dynamo.funcname_cache").get("cache")
    traced = [name for name in list(sys.modules) if loaded(name).get("__file__") in files] if files else []
    return {
        "triton": int(bool(cache_info and cache_info().currsize)),
        "traced": [name for name in traced if name.replace(".", "_").isidentifier()],
    }


def identify_platform() -> None:
    platform = loaded("platform")
    known_before = platform["_uname_cache"]  # it has the host's name
    try:
        loaded("triton.runtime.build")["platform_key"]()
    finally:
        platform["_uname_cache"] = known_before


def identify_assemblers() -> None:
    knobs = loaded("triton.knobs")
    for name, knob in vars(type(knobs["nvidia"])).items():
        if name.startswith("ptxas") and hasattr(knob, "default_path"):
            knobs["NvidiaTool"].from_path(knob.default_path)


def hash_torch() -> None:
    """Without the timer, which would start Dynamo's log of events and add to its metrics."""
    codecache = loaded("torch._inductor.codecache")
    timer = codecache["dynamo_timed"]
    codecache["dynamo_timed"] = lambda *_arguments, **_options: loaded("contextlib")["nullcontext"]()
    try:
        codecache["torch_key"]()
    finally:
        codecache["dynamo_timed"] = timer
    key = codecache["torch_key"]
    if hasattr(key, "set"):  # a compile worker is handed its parent's key, and insists that it has none yet
        Hook(key, "set", lambda _value: key.clear())


def name_functions(modules: list[str]) -> None:
    """Dynamo names the function of each line that it traces, and for that it tokenises the whole file."""
    for file in filter(None, (loaded(name).get("__file__") for name in modules if name != "__main__")):
        loaded("torch._dynamo.funcname_cache")["get_funcname"](file, 1)


def end_when_awaited(process: Any) -> None:
    """No sooner, or the pool would report that its helper has died."""

    def wait(*arguments: object, **options: object) -> Any:
        del process.wait
        process.kill()
        return process.wait(*arguments, **options)

    process.wait = wait


def spare_the_wait_for_idle_workers() -> None:
    """Inductor starts a Python for compiling even when all is cached, and at exit waits for it to import torch."""

    def before_shutdown(pool: Any) -> None:
        probe = getattr(loaded("torch._inductor.async_compile").get("AsyncCompile"), "_ready_future", None)
        # That is its first job, which only asks whether it is ready. A later one may be answered sooner.
        has_had_no_other = repr(getattr(pool, "job_id_count", None)) == "count(1)"
        pending = getattr(pool, "pending_jobs", None) or getattr(pool, "pending_futures", {})
        is_unused = has_had_no_other and [getattr(job, "future", job) for job in pending.values()] == [probe]
        if is_unused and getattr(getattr(pool, "log_file", None), "name", "") == "/dev/null":
            end_when_awaited(pool.process)

    Hook(loaded("torch._inductor.compile_worker.subproc_pool")["SubprocPool"], "shutdown", before_shutdown)


def take_steps(*steps: Callable[[], object]) -> None:
    modules, finders = set(sys.modules), set(sys.path_importer_cache)
    for step in steps:
        try:
            step()
        except Exception:  # another version, or a broken install: the program will do it, or fail, by itself
            continue
    for name in sys.modules.keys() - modules:
        del sys.modules[name]
    for folder in sys.path_importer_cache.keys() - finders:
        del sys.path_importer_cache[folder]


def warm_triton() -> None:
    if triton_key():
        take_steps(triton_key(), identify_platform, identify_assemblers)


def settle(uses_triton: bool = False) -> None:
    """Once, after a snapshot's last import. It needs no GPU, and runs `file` and `ptxas --version` to their end."""
    uses_inductor = "torch._inductor.compile_fx" in sys.modules
    if uses_inductor:
        often_traced = [name for name in sys.modules if name.startswith(OFTEN_TRACED)]
        take_steps(hash_torch, lambda: name_functions(often_traced), spare_the_wait_for_idle_workers)
    if uses_inductor or uses_triton:
        warm_triton()


def prepare_spare(settings: dict[str, Any]) -> None:
    """Whatever the observed run needed and settle() could not know of. A spare has only installed modules."""
    take_steps(lambda: name_functions(settings.get("traced", [])))
    if settings.get("triton"):
        warm_triton()
