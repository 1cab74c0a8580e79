"""What each figure should be, and the view of one program's results beside that."""

from __future__ import annotations

import statistics
from typing import Any, Iterator

# In times faster than bare.
ON_A_CPU = {"snapshot": {"import_torch": 100, "train_step": 50, "sweep": 25, "workers": 20}}
EVERYDAY = {
    "molecules": 80,
    "recurrent": 60,
    "own_kernel": 30,
    "research": 25,
    "camera": 25,
    "fine_tune": 18,
    "compile_step": 12,
}
OTHER_PEOPLES = {"nanogpt_compiled": 10, "nanogpt": 15, "word_model": 15}
SMALL = {"first_call": 100, "train_step": 100, "generate": 75, "classify": 20}
ON_A_GPU = {
    "snapshot": {"import_torch": 100, "first_call": 6, "train_step": 5, "classify": 7, "generate": 10},
    "spare": {**SMALL, **EVERYDAY, **OTHER_PEOPLES, "sweep": 6, "workers": 20, "jax_step": 5, "cupy_heat": 5},
    "after an edit": {"train_step": 15},
    "back to back": {"train_step": 5},
}
THAT_COMPILE = ("own_kernel", "compile_step", "nanogpt_compiled")
# With a spare on an H100, as first published.
PUBLISHED_SECONDS = {"first_call": 0.018, "train_step": 0.037, "generate": 0.083, "classify": 0.189}
NOT_STARTS = ("bare", "paired bare", "observed", "preparation")


def medians_of(results: dict[str, Any]) -> dict[str, float]:
    """Without bare runs that had the machine to themselves, those paired with observed runs are the baseline."""
    median = {column: statistics.median(values) for column, values in results["seconds"].items()}
    return {"bare": median["paired bare"], **median} if "paired bare" in median else median


def time_limits(name: str, median: dict[str, float], has_gpu: bool) -> Iterator[tuple[str, str, float]]:
    """Each column that has a target, the target in words, and the most seconds that meet it."""
    for column, times in (ON_A_GPU if has_gpu else ON_A_CPU).items():
        if name in times and "bare" in median:
            yield column, f"{times[name]} times faster", median["bare"] / times[name]
    if "paired bare" in median:
        yield "observed", "at most 10% over bare", 1.1 * median["paired bare"]
        yield "preparation", "twice bare plus 5 s", 2 * median["bare"] + 5
    if has_gpu and name in PUBLISHED_SECONDS:
        yield "spare", "as first published", PUBLISHED_SECONDS[name]
    if not has_gpu or "repeat" not in median:
        return
    if name in SMALL:
        yield "spare", "1.2 times the repeat plus 30 ms", 1.2 * median["repeat"] + 0.030
    if name in EVERYDAY:
        yield "snapshot", "imported plus 0.5 s", median["imported"] + 0.5
    if name in (*EVERYDAY, *OTHER_PEOPLES) and name not in THAT_COMPILE:
        yield "spare", "1.3 times the repeat plus 50 ms", 1.3 * median["repeat"] + 0.050


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def time_lines(name: str, results: dict[str, Any], has_gpu: bool) -> Iterator[str]:
    median = medians_of(results)
    limits = list(time_limits(name, median, has_gpu))
    for column, values in results["seconds"].items():
        spread = f"({1000 * min(values):.0f} to {1000 * max(values):.0f}, n={len(values)})"
        gain = "" if column in NOT_STARTS or "bare" not in median else f"{median['bare'] / median[column]:.1f} times"
        if column == "observed":
            gain = f"{median[column] / median['paired bare'] - 1:+.1%}"
        targets = [
            f"{verdict(median[column] <= most)} {words} ({1000 * most:.0f} ms)"
            for its_column, words, most in limits
            if its_column == column
        ]
        yield f"{column:<14}{1000 * median[column]:9.1f} ms {spread:<24}{gain:<14}{'; '.join(targets)}".rstrip()


def memory_lines(name: str, mib: dict[str, float], has_gpu: bool) -> Iterator[str]:
    for what, size in mib.items():
        target = ""
        if what == "snapshots" and name == "train_step" and has_gpu:
            target = f"  {verdict(0 < size <= 400)} at most 400 MiB"
        if what == "eight resumed":
            target = f"  {verdict(size < mib['eight bare'])} less than eight bare"
        yield f"{what:<16}{size:7.0f} MiB{target}"


def why_line(column: str, why: dict[str, Any]) -> str:
    if "error" in why:
        return f"why, {column}: no answer: {why['error'][-100:]}"
    reasons = ", ".join(reason["id"] for reason in why.get("reasons", ())) or "no reasons"
    return f"why, {column}: level {why.get('level')}, served by {why.get('served_by')}; {reasons}"


def describe(name: str, results: dict[str, Any], has_gpu: bool) -> str:
    lines = [*time_lines(name, results, has_gpu), *memory_lines(name, results["mib"], has_gpu)]
    lines += [why_line(column, why) for column, why in results["why"].items()]
    lines += [f"PROBLEM: {problem}" for problem in results["problems"]]
    return "\n  ".join([name, *lines])
