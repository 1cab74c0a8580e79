"""What the agent knows of particular libraries. A new one takes a file here and a line below."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from glowplug._agent import native
from glowplug._agent.frameworks.roles import ImportHook, ImportWatcher

if TYPE_CHECKING:
    from typing import TypeVar

    Role = TypeVar("Role")

# By the name of the module that each is about: its file and class. One is compiled only once its module is there.
ADAPTERS = {
    "IPython.core.interactiveshell": "ipython IPython",
    "_pydev_bundle.pydev_monkey": "debugpy Debugpy",
    "_pytest.assertion.rewrite": "pytest Pytest",
    "coverage.control": "coverage Coverage",
    "cupy": "cupy Cupy",
    "jax": "jax Jax",
    "joblib.externals.loky.backend.resource_tracker": "standard_library ResourceTracker",
    "multiprocess.process": "standard_library Multiprocessing",
    "multiprocess.resource_tracker": "standard_library ResourceTracker",
    "multiprocessing.process": "standard_library Multiprocessing",
    "multiprocessing.resource_tracker": "standard_library ResourceTracker",
    "numexpr": "numexpr Numexpr",
    "numpy": "numpy Numpy",
    "numpy.random": "numpy NumpyRandom",
    "random": "standard_library Random",
    "threading": "standard_library Threading",
    "torch": "torch Torch",
    "torch.distributed.nn.api.remote_module": "torch_remote RemoteModule",
    "torch.distributed.nn.jit.instantiator": "torch_remote Instantiator",
    "torch.package.package_importer": "shims Shim",
    "typing_extensions": "shims Shim",
}
# An ordinary process has no use for these.
FOR_SNAPSHOTS = {
    "ctypes.util": "standard_questions FindLibrary",
    "inspect": "standard_questions Inspect",
    "numpy._core._add_newdocs_scalars": "numpy ReadsUname",
    "numpy.core._add_newdocs_scalars": "numpy ReadsUname",
    "os": "standard_questions Os",
    "platform": "standard_questions Platform",
    "site": "standard_questions Site",
    "sysconfig": "standard_questions Sysconfig",
    "tempfile": "standard_questions Tempfile",
    "torch._dynamo.config": "torch_machine CompilerSettings",
    "torch._inductor.config": "torch_machine CompilerSettings",
    "torch._inductor.runtime.cache_dir_utils": "torch_machine CacheFolder",
    "triton.knobs": "torch_machine TritonSettings",
}
OBSERVED = ("jax", "torch")
made: dict[str, object] = {}


def about(name: str, role: type[Role]) -> list[Role]:
    """The module's adapter, if it has one that plays this role."""
    if name in ADAPTERS and name not in made:
        file, kind = ADAPTERS[name].split()
        made[name] = getattr(native.load_part(f"frameworks.{file}"), kind)()
    adapter = made.get(name)
    return [adapter] if isinstance(adapter, role) else []


def present(role: type[Role], modules: dict[str, Any] = sys.modules) -> list[tuple[str, Role, Any]]:
    """The name, adapter and module of each that has been imported."""
    names = [name for name in ADAPTERS if modules.get(name) is not None]
    return [(name, adapter, modules[name]) for name in names for adapter in about(name, role)]


def first_watched(files: list[str]) -> str:
    if "coverage.control" not in sys.modules:  # this is asked of every module that is imported
        return ""
    return next(filter(None, (each.first_watched(module, files) for _, each, module in present(ImportWatcher))), "")


def is_harmlessly_claimed(spec: Any) -> bool:
    return any(adapter.loads_as_usual(module, spec) for _, adapter, module in present(ImportHook))


def rewriter_of(spec: Any) -> str:
    """The module whose import hook is about to load this one, if a snapshot can do as that would."""
    own = (each for each in present(ImportHook) if type(spec.loader).__module__ == each[0])
    return next((name for name, adapter, module in own if adapter.would_rewrite(module, spec)), "")


def worth_asking(finder: Any, names: list[str]) -> list[str]:
    for _, adapter, module in present(ImportHook):
        names = adapter.worth_asking(module, finder, names)
    return names
