"""Whether a spare suits the run that has come for it: before the first line, and while the program sets itself up."""

from __future__ import annotations

from posix import register_at_fork

from glowplug._agent import native
from glowplug._agent.gpu.spare import Spare
from glowplug._agent.launch.fallback import Fallback
from glowplug._agent.launch.hints import Source
from glowplug._agent.launch.risks import Risks
from glowplug._agent.observe.observer import Observer
from glowplug._agent.protocol import HandOver, Level, Reason, ReasonId
from glowplug._agent.system import split_variable, to_text

# torch before 2.8 sets this as it starts CUDA. It decides only when kernels are loaded.
LOADING_MODE = b"CUDA_MODULE_LOADING"
STARTS_PROCESSES = frozenset({"fork", "Pool", "Process", "ProcessPoolExecutor", "set_start_method", "start_processes"})
NAMES_A_GPU = (b"cuda:", b"set_device", b"cuda.device(", b".cuda(", b"Device(")


class Unsuitable(Exception):
    def __init__(self, why: Reason) -> None:
        self.why = why


def lines_naming(sources: list[Source], names: frozenset[str]) -> set[bytes]:
    return {line for source in sources for line in source.lines_naming(names)}


def lines_naming_a_gpu(sources: list[Source]) -> set[bytes]:
    lines = (line.strip().replace(b".cuda()", b"") for source in sources for line in source.text.splitlines())
    return {line for line in lines if any(part in line for part in NAMES_A_GPU)}


class SpareGuards:
    def __init__(self, spare: Spare, call: HandOver) -> None:
        """Raises Unsuitable."""
        self._spare, self._call = spare, call
        self._expected = {name: value for name, value in spare.reads.items() if name != LOADING_MODE}
        environment = dict(map(split_variable, reversed(call.launch.invocation.environment)))
        for name, value in spare.reads.items():
            if name not in spare.choices and environment.get(name) != value:
                raise Unsuitable(Reason(ReasonId.gpu_setting, to_text(name), detail=f"{to_text(name)} has changed"))
        if not call.launch.is_repeat:
            self._judge_changes([Source.of_file(path) for path in call.launch.sources])

    def _judge_changes(self, now: list[Source]) -> None:
        before, call = self._spare.sources, self._call
        same = {source.text for source in before} & {source.text for source in now}
        old, new = ([source for source in sources if source.text not in same] for sources in (before, now))

        def may_differ(names: frozenset[str], follows_arguments: bool) -> bool:
            if follows_arguments and call.has_new_arguments and lines_naming(now, names):
                return True
            return lines_naming(old, names) != lines_naming(new, names)

        if may_differ(STARTS_PROCESSES, follows_arguments=not call.has_forked_before):
            raise Unsuitable(Reason(ReasonId.child_uses_gpu, detail="the program may now start processes"))
        for adapter, _ in self._spare.rehearsers if self._spare.level == Level.rehearsed else ():
            if may_differ(adapter.early_only_names, False) or may_differ(
                adapter.early_only_names - {"benchmark"}, True
            ):
                raise Unsuitable(Reason(ReasonId.gpu_setting, detail="the program may now set the GPU up differently"))
        if call.has_several_gpus and lines_naming_a_gpu(old) != lines_naming_a_gpu(new):
            raise Unsuitable(Reason(ReasonId.chooses_gpu, detail="an edit may choose another GPU"))

    def activate(self, fallback: Fallback, risks: Risks, observer: Observer) -> None:
        self._fallback, self._risks, self._observer = fallback, risks, observer
        fallback.risks.append(self._open_risk)
        for rehearser, module in self._spare.rehearsers:
            rehearser.guard_spare(module, self._spare.operators, self._on_wrong_guess)
        for adapter, module in self._spare.users:
            adapter.before_gpu_use(module, self._before_gpu_use)
        register_at_fork(before=self._before_fork, after_in_child=self._in_child)

    def _has_used_gpu(self) -> bool:
        return any(adapter.has_used_gpu(module) for adapter, module in self._spare.users)

    def was_wasted(self) -> bool:
        answers = [adapter.has_used_gpu(module) for adapter, module in self._spare.users]
        return False in answers and True not in answers

    def _is_still_open(self, name: bytes) -> bool:
        """The driver has read its variables for good at the first CUDA call, with or without us."""
        return name in self._expected and not (name in self._spare.driver_reads and self._has_used_gpu())

    def _about(self, name: bytes) -> Reason:
        return Reason(ReasonId.chooses_gpu, to_text(name), place=self._observer.users_place())

    def _open_risk(self) -> Reason | None:
        for name, value in self._expected.items():
            is_unchosen = self._spare.choices.get(name) and native.getenv(name) != value
            if (is_unchosen or self._risks.may_change(name, value)) and self._is_still_open(name):
                return self._about(name)
        return None

    def _before_gpu_use(self) -> None:
        for name in self._spare.driver_reads.intersection(self._expected):
            if native.getenv(name) != self._expected[name] and (
                name in self._spare.choices or name.startswith(b"CUDA")
            ):
                self._fallback.guard_failed(self._about(name))

    def check_write(self, name: bytes, value: bytes | None) -> None:
        """A variable that is removed is often put back at once, so that counts only at the first use of the GPU."""
        if value is not None and value != self._expected.get(name) and self._is_still_open(name):
            is_about_the_gpu = name.startswith((b"CU", b"NV", b"__NV", b"PYTORCH_", b"TORCH_"))
            self._fallback.guard_failed(self._about(name), go_on=lambda: not is_about_the_gpu)

    def _on_wrong_guess(self, why: str, may_go_on: bool) -> None:
        reason = Reason(ReasonId.gpu_setting, detail=why, place=self._observer.users_place())
        self._fallback.guard_failed(reason, go_on=lambda: may_go_on)

    def _before_fork(self) -> None:
        if not self._call.has_forked_before and not self._has_used_gpu():
            why = Reason(ReasonId.child_uses_gpu, detail="the program forks before its first CUDA call")
            self._fallback.guard_failed(why, go_on=lambda: True)

    def _in_child(self) -> None:
        def on_gpu_use() -> None:
            detail = "a child that was forked before the program's first CUDA call uses CUDA"
            self._fallback.guard_failed(Reason(ReasonId.child_uses_gpu, detail=detail))

        for adapter, module in () if self._has_used_gpu() else self._spare.users:
            adapter.before_gpu_use(module, on_gpu_use)
