"""Native libraries size their pools of threads by the cores that they find as they load. A job may have others."""

from __future__ import annotations

from posix import getpid, getuid, sched_getaffinity, unlink

from glowplug._agent import native
from glowplug._agent.messages import take_notes
from glowplug._agent.preload.graph import Effect
from glowplug._agent.protocol import BINDING_VARIABLES, AskedOfMachine, Fact
from glowplug._agent.symbols import LibraryFile
from glowplug._agent.system import to_bytes, to_text

# Their count is never above the cores'. The first that is set decides.
OPENBLAS_VARIABLES = (b"OPENBLAS_NUM_THREADS", b"OPENBLAS_DEFAULT_NUM_THREADS", b"GOTO_NUM_THREADS", b"OMP_NUM_THREADS")
OPENBLAS_SPELLINGS = (b"openblas_%s", b"openblas_%s64_", b"scipy_openblas_%s", b"scipy_openblas_%s64_")
WITH_OWN_THREADS = 1
MKL_HAS_COUNTED = (b"__threads_env_NOT_readed", b"api_probe_is_called")
HOLD_MKL = (b"libmkl_", b"libtorch_cpu.")


class Pool(Effect):
    renewed: tuple[Fact, ...] = (Fact.own_cores,)

    def __init__(self, library: bytes) -> None:
        self.library, self._cores = library, sched_getaffinity(0)

    def redo(self) -> None:
        if sched_getaffinity(0) != self._cores:
            self.resize()

    def resize(self) -> None:
        raise NotImplementedError


class Mkl(Pool):
    """It counts once how many of its cores are not twins of another, and has no call to count again."""

    def __init__(self, library: bytes) -> None:
        super().__init__(library)
        self._flags = LibraryFile(library).variables(MKL_HAS_COUNTED)

    def is_usable(self) -> bool:
        """Whether this version does count again once its flags are put back."""
        self.resize()
        native.take_notes(True)
        native.call_library(self.library, b"mkl_serv_get_max_threads", 0)
        return AskedOfMachine(Fact.own_cores, to_text(self.library)) in take_notes(False)

    def resize(self) -> None:
        for address, value in self._flags:
            native.write_into_library(self.library, address, value)


class LlvmOpenMp(Pool):
    """It starts afresh after a fork, which saving is, but for its default count."""

    renewed = (Fact.own_cores, Fact.user)

    def resize(self) -> None:
        if not native.getenv(b"OMP_NUM_THREADS"):
            native.call_library(self.library, b"kmp_set_defaults", b"OMP_NUM_THREADS=%d" % len(sched_getaffinity(0)))


class GnuOpenMp(Pool):
    """Its own call sets the count for one thread only."""

    def __init__(self, library: bytes, default_at: int) -> None:
        super().__init__(library)
        self._default_at = default_at

    def resize(self) -> None:
        if not native.getenv(b"OMP_NUM_THREADS"):
            native.write_into_library(self.library, self._default_at, len(sched_getaffinity(0)).to_bytes(8, "little"))


class OpenBlas(Pool):
    def __init__(self, library: bytes) -> None:
        super().__init__(library)
        self._threads = self._call(b"get_num_threads")

    def _call(self, function: bytes, number: int = 0) -> int | None:
        answers = (native.call_library(self.library, spelling % function, number) for spelling in OPENBLAS_SPELLINGS)
        return next((answer for answer in answers if answer is not None), None)

    def is_usable(self) -> bool:
        return self._threads is not None

    def resize(self) -> None:
        if self._call(b"get_parallel") != WITH_OWN_THREADS or self._call(b"get_num_threads") != self._threads:
            return  # OpenMP decides, or an import has
        values = [native.getenv(name) or b"" for name in OPENBLAS_VARIABLES]
        wishes = [int(number) for value in values if (number := value.partition(b",")[0].strip()).isdigit()]
        cores = len(sched_getaffinity(0))
        self._call(b"set_num_threads", min(cores, next(filter(None, wishes), cores)))


def remove_openmp_marker() -> None:
    """LLVM's OpenMP removes it as the process exits, which a builder never does."""
    try:
        unlink(f"/dev/shm/__KMP_REGISTERED_LIB_{getpid()}_{getuid()}")
    except OSError:
        return


def pool_in(path: str) -> Pool | None:
    """What a run does for a library that has asked which cores it has. None if nothing can be done."""
    library = to_bytes(path)
    if not library or any(native.getenv(name) for name in BINDING_VARIABLES.encode().split()):
        return None
    name = library.rpartition(b"/")[2]
    if b"blas" in name and (openblas := OpenBlas(library)).is_usable():
        return openblas
    if native.library_exports(library, b"__kmpc_fork_call"):
        return LlvmOpenMp(library)
    if name.startswith(b"libgomp"):
        default_at = native.find_default(library, b"omp_get_max_threads")
        return GnuOpenMp(library, default_at) if default_at else None
    return mkl if name.startswith(HOLD_MKL) and (mkl := Mkl(library)).is_usable() else None
