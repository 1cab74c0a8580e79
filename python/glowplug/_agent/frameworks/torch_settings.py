"""The switches that decide which kernels torch runs: read in the observed run, and set for a rehearsal only."""

from __future__ import annotations

from typing import Any, Callable

# A setting's name in a record, and the functions of torch._C that get and set it. The preferred BLAS and linalg
# libraries are left out: setting them prints, and the program can still choose after a rehearsal without them.
SWITCHES = {
    "deterministic": ("_get_cudnn_deterministic", "_set_cudnn_deterministic"),
    "benchmark": ("_get_cudnn_benchmark", "_set_cudnn_benchmark"),
    "enabled": ("_get_cudnn_enabled", "_set_cudnn_enabled"),
    "benchmark_limit": ("_cuda_get_cudnn_benchmark_limit", "_cuda_set_cudnn_benchmark_limit"),
    "fp16_accumulation": ("_get_cublas_allow_fp16_accumulation", "_set_cublas_allow_fp16_accumulation"),
}
# Before torch 2.9. Later, these getters raise in a program that has used `fp32_precision`.
OLD_TF32_SWITCHES = {
    "conv_tf32": ("_get_cudnn_allow_tf32", "_set_cudnn_allow_tf32"),
    "matmul_tf32": ("_get_cublas_allow_tf32", "_set_cublas_allow_tf32"),
}


def has_precisions(c: Any) -> bool:
    return hasattr(c, "_get_fp32_precision_getter")


def switches_of(c: Any) -> dict[str, tuple[Any, Any]]:
    names = SWITCHES if has_precisions(c) else {**SWITCHES, **OLD_TF32_SWITCHES}
    return {key: (getattr(c, get), getattr(c, put)) for key, (get, put) in names.items() if hasattr(c, get)}


def read(torch: Any) -> dict[str, Any]:
    c = torch._C
    values = {key: int(get()) for key, (get, _) in switches_of(c).items()}
    values["algorithms"] = int(c._get_deterministic_algorithms())
    for operation in ("conv", "rnn", "matmul") if has_precisions(c) else ():
        values[f"{operation}_tf32"] = int(c._get_fp32_precision_getter("cuda", operation) == "tf32")
    return values


class Applied:
    """Within `with`, torch has the recorded settings. One that a record lacks stays as it is."""

    def __init__(self, torch: Any, settings: dict[str, Any]) -> None:
        self._torch, self._settings = torch, settings
        self._undo: list[Callable[[], None]] = []

    def _change(self, put: Callable[[Any], None], before: object, wanted: object) -> None:
        if wanted != before:
            put(wanted)
            self._undo.append(lambda: put(before))

    def __enter__(self) -> None:
        c, settings = self._torch._C, self._settings
        self._change(c._set_warnAlways, c._get_warnAlways(), True)  # or a warning given once would be spent on us
        for key, (get, put) in switches_of(c).items():
            before = get()
            self._change(put, before, type(before)(settings.get(key, int(before))))
        if settings.get("algorithms") and not c._get_deterministic_algorithms():
            warns_only = c._get_deterministic_algorithms_warn_only()
            c._set_deterministic_algorithms(True, warn_only=True)
            self._undo.append(lambda: c._set_deterministic_algorithms(False, warn_only=warns_only))
        if has_precisions(c) and "conv_tf32" in settings:
            self._apply_precisions()

    def _apply_precisions(self) -> None:
        """A level that inherits cannot always be made to inherit again, so the one above it is tried first."""
        c, settings = self._torch._C, self._settings
        before = {each: c._get_fp32_precision_getter("cuda", each) for each in ("all", "conv", "rnn", "matmul")}

        def put(operation: str, precision: str) -> None:
            if c._get_fp32_precision_getter("cuda", operation) != precision:
                c._set_fp32_precision_setter("cuda", operation, precision)
                self._undo.append(lambda: c._set_fp32_precision_setter("cuda", operation, before[operation]))

        if not settings["conv_tf32"]:
            for operation in ("all", "conv") if settings.get("rnn_tf32") else ("all", "conv", "rnn"):
                put(operation, "ieee")
        if settings["matmul_tf32"]:
            put("matmul", "tf32")

    def __exit__(self, *_error: object) -> None:
        while self._undo:
            self._undo.pop()()
