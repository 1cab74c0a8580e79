"""The parts of a spare's rehearsal that need no GPU: the adapter's own code, with the CPU in a GPU's place."""

import json
import textwrap

import pytest

from support.lab import PYTHON
from support.machine import REPOSITORY, environment

PREAMBLE = f"""
import json, os, sys, types, torch
sys.path.insert(0, {str(REPOSITORY / "python")!r})
def wrap(parts, is_method):
    return lambda *arguments: (parts[1](*arguments), parts[0](*arguments))[1]
sys.modules["glowplug._agent.native"] = types.SimpleNamespace(real_path=os.path.realpath, wrap=wrap)
from glowplug._agent.frameworks import torch_compiler, torch_operators, torch_plans, torch_rehearsal, torch_settings

def record(work):
    trace = torch._C._profiler
    trace._add_execution_trace_observer("trace.json"), trace._enable_execution_trace_observer()
    work()
    trace._remove_execution_trace_observer()
    return open("trace.json", "rb").read() + torch_operators.ending(torch_settings.read(torch))

def rehearse(calls, gpus=(), left_trace=lambda call: False):
    rehearsal = torch_rehearsal.Rehearsal(torch, list(gpus), lambda call: True, left_trace)
    rehearsal.run(calls, True)
    return rehearsal.failed

def report(*values):
    print(json.dumps(values))
"""


def outcome(lab, source, python=PYTHON):
    lab.write("main.py", PREAMBLE + textwrap.dedent(source))
    result = lab.bare(python, "main.py", env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.status == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("is_newest_python", [False, True])
def test_recorded_operators_can_be_rehearsed(lab, is_newest_python):
    source = """
        def work():
            model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.GELU(), torch.nn.Flatten())
            for _ in range(2):
                scores = model(torch.randn(2, 3, 5, 5).to(memory_format=torch.channels_last))
                torch.nn.functional.cross_entropy(torch.cat([scores, scores]), torch.tensor([0, 1, 2, 3])).backward()
            torch._assert_async(torch.ones(1))
            torch.nn.GRU(2, 2, 2, dropout=0.5)(torch.ones(3, 1, 2))
            with torch.autocast("cpu"):
                torch.bmm(torch.ones(1, 7, 7), torch.ones(1, 7, 7))
            torch.ones(9)[1:].to(torch.float8_e4m3fn).clone()
            torch._foreach_neg([torch.ones(40, 40)] * 50)
        trace = record(work)
        calls = torch_operators.distinct_calls(trace, "cpu")
        cut_short = torch_operators.distinct_calls(trace[: len(trace) // 4], "cpu")
        report(calls, rehearse(calls), cut_short, torch_operators.distinct_calls(trace, "cuda"))
    """
    python = environment("torch3.14") / "bin/python" if is_newest_python else PYTHON
    calls, failed, cut_short, on_gpu = outcome(lab, source, python)
    parsed = [json.loads(call) for call in calls[1:]]
    names = {(name, is_backward) for name, is_backward, _ in parsed}

    def first_arguments(wanted):
        return [arguments[0] for name, _, arguments in parsed if name == wanted]

    assert {("aten::_convolution", False), ("aten::cat", False), ("aten::convolution_backward", True)} <= names
    assert not any("assert" in name or "gru" in name for name, _ in names)
    assert [tensor["dtype"] for tensor in first_arguments("aten::bmm")] == ["bfloat16"]
    assert "float8_e4m3fn" in [tensor["dtype"] for tensor in first_arguments("aten::clone")]
    assert 1 in [tensor.get("offset") for tensor in first_arguments("aten::_to_copy")]
    assert [tensor["shape"] for tensor in first_arguments("aten::_foreach_neg")[0]] == [[1024]] * 4
    assert len(set(calls)) == len(calls)
    assert len(failed) <= 0.05 * len(calls), failed
    assert 1 < len(cut_short) < len(calls)
    assert on_gpu == []


def test_plain_cuda_means_the_gpu_that_was_current_and_no_other_is_used(lab):
    source = """
        trace = record(lambda: torch.ones(3, device="cpu"))
        trace = trace.replace(b',4,"cpu"]', b',4,"cuda:1"]').replace(b'"cpu"', b'"cuda"')
        calls = torch_operators.distinct_calls(trace, "cuda")
        released = ['{"deterministic": 0, "benchmark": 0, "enabled": 1}', calls[1].replace("cuda:1", "cuda")]
        report(calls[1:], rehearse(calls, ["cuda:0"]), rehearse(released, ["cuda:1", "cuda:2"]))
    """
    calls, on_another_gpu, on_an_unknown_gpu = outcome(lab, source)
    assert "aten::ones" in calls[0]
    assert all('"cuda:1"' in call and '"cuda"' not in call for call in calls)
    assert [failure.rpartition(" ")[2] for failure in on_another_gpu] == ["Unsuitable()"] * len(calls)
    assert on_an_unknown_gpu == ["aten::ones: Unsuitable()"]


def test_a_profile_of_the_first_release_is_rehearsed_as_far_as_the_first_trace(lab):
    source = """
        x = {"dtype": "float32", "device": "cpu", "shape": [2], "strides": [1]}
        names = "aten::lstm.data", "aten::neg", "aten::nothing", "aten::exp", "aten::sin"
        calls = ['{"deterministic": 1, "benchmark": 0, "enabled": 1}', *(json.dumps([name, False, [x]]) for name in names)]
        played = []
        failed = rehearse(calls, left_trace=lambda call: played.append(json.loads(call)[0]) or "exp" in call)
        report(played, len(failed))
    """
    assert outcome(lab, source) == [["aten::neg", "aten::nothing", "aten::exp"], 1]


def test_only_native_operators_of_extensions_are_rehearsed(lab):
    source = """
        runs = []
        library = torch.library.Library("mine", "DEF")
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: runs.append(1) or x * 2, "CPU")
        def work():
            torch.ops.mine.twice(torch.ones(2)), torch.ops.quantized.embedding_bag_byte_prepack(torch.ones(2, 4))
        calls = torch_operators.distinct_calls(record(work), "cpu")
        played = []
        failed = rehearse(calls, left_trace=lambda call: played.append(torch_operators.name_of(call)))
        risky = [("c10d::send", [1]), ("images::write", ["name"]), ("engine::reduce", [[1 << 40]])]
        report(played, failed, runs, [torch_operators.is_self_contained(*each) for each in risky])
    """
    played, failed, runs, risky = outcome(lab, source)
    assert "quantized::embedding_bag_byte_prepack" in played
    assert (failed, runs, risky) == (["mine::twice: Unsuitable()"], [1], [False] * 3)


def test_settings_hold_for_the_rehearsal_and_leave_no_trace(lab):
    source = """
        def inherited():
            torch.backends.fp32_precision = "ieee"
            values = torch_settings.read(torch)
            torch.backends.fp32_precision = "none"
            return values
        before = [torch_settings.read(torch), inherited(), torch.backends.cudnn.allow_tf32]
        flipped = "deterministic", "benchmark", "enabled", "algorithms", "conv_tf32", "rnn_tf32", "matmul_tf32"
        wanted = {**before[0], **{name: 1 - before[0][name] for name in flipped}}
        with torch_settings.Applied(torch, wanted):
            during = torch_settings.read(torch)
        report(wanted, during, before, [torch_settings.read(torch), inherited(), torch.backends.cudnn.allow_tf32])
    """
    wanted, during, before, after = outcome(lab, source)
    assert during == wanted
    assert after == before


def test_searched_plans_are_kept_only_where_every_convolution_searches(lab):
    source = """
        def convolve(*switches):
            for torch.backends.cudnn.benchmark in switches:
                torch.conv1d(torch.ones(1, 1, 2), torch.ones(1, 1, 2))
        def verdict(*switches):
            settings = json.loads(torch_operators.distinct_calls(record(lambda: convolve(*switches)), "cpu")[0])
            return settings["benchmark"], settings["search"]
        report(verdict(True), verdict(False, True), verdict(True, False), verdict(False))
    """
    assert outcome(lab, source) == [[1, 1], [1, 0], [1, 0], [0, 0]]


def test_a_run_that_does_not_search_after_all_has_its_convolutions_on_a_fresh_thread(lab):
    source = """
        import threading
        def gradients():
            torch.manual_seed(0)
            layer = torch.nn.Conv2d(2, 3, 2)
            layer(torch.randn(1, 2, 4, 4)).square().sum().backward()
            with torch.inference_mode():
                return layer.weight.grad.tolist(), layer(torch.ones(1, 2, 4, 4)).is_inference()
        expected, wrong_guesses, threads = gradients(), [], []
        run = torch_plans.FreshThread.run
        def spy(self, device, work):
            return run(self, device, lambda: threads.append(threading.get_native_id()) or work())
        torch_plans.FreshThread.run = spy
        results = []
        for is_on in (True, False):
            torch.backends.cudnn.benchmark = False
            torch_plans.SearchGuard(torch, "cpu", lambda: wrong_guesses.append(is_on)).arm()
            torch.backends.cudnn.benchmark = is_on
            results.append(gradients())
        report(results == [expected] * 2, wrong_guesses, len(threads), os.getpid() in threads)
    """
    assert outcome(lab, source) == [True, [False], 3, False]


def test_the_compiler_is_warmed_without_a_trace(lab):
    source = """
        import threading, torch._inductor.compile_fx
        from torch._dynamo import utils
        from torch._inductor import codecache
        def state():
            logs = utils.counters, utils.compilation_time_metrics, utils.CHROMIUM_EVENT_LOG
            return repr([logs, list(sys.modules), list(sys.path_importer_cache), threading.active_count(), os.environ])
        before = state()
        torch_compiler.settle()
        after = state()
        hasher, codecache.build_code_hash = codecache.build_code_hash, None
        key = codecache.torch_key()
        codecache.build_code_hash = hasher
        codecache.torch_key.set(key)
        codecache.torch_key.clear()
        torch_compiler.prepare_spare({"traced": ["torch.nn.init", "not_installed"]})
        report(before == after, key == codecache.torch_key(), torch_compiler.needs()["traced"])
    """
    has_left_no_trace, has_right_key, traced = outcome(lab, source)
    assert has_left_no_trace
    assert has_right_key
    assert {"torch.nn.modules.linear", "torch.nn.functional", "torch.nn.init"} <= set(traced)


@pytest.mark.parametrize(("has_worked", "status"), [(False, -9), (True, 0)])
def test_only_compile_workers_that_were_never_used_are_not_waited_for(lab, has_worked, status):
    source = f"""
        import functools, time, torch._inductor.compile_fx
        from torch._inductor import async_compile, config
        torch_compiler.spare_the_wait_for_idle_workers()
        config.compile_threads = 2
        if {has_worked}:  # so that the second job overtakes the first
            async_compile.AsyncCompile._get_ready = functools.partial(time.sleep, 1)
        assert not async_compile.AsyncCompile.use_process_pool()
        pool = async_compile.AsyncCompile.process_pool()
        if {has_worked}:
            pool.submit(abs, -1).result()
        async_compile.shutdown_compile_workers()
        report(pool.process.returncode)
    """
    assert outcome(lab, source) == [status]
