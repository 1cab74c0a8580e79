"""Real PyTorch, NumPy, matplotlib and transformers, on the CPU."""

import json

import pytest

from support.lab import PYTHON
from support.machine import REPOSITORY, environment

DUMP = """
import sys
def dump():
    import os
    warnings, logging = sys.modules.get("warnings"), sys.modules.get("logging")
    print(sorted(sys.modules), sys.path, warnings and warnings.filters, [type(each) for each in sys.meta_path])
    print(sorted(item for item in os.environ.items() if "KMP_REGISTERED" not in item[0]))
    print([line for line in open("/proc/self/status") if line.startswith(("SigIgn", "SigBlk"))], sys.path_hooks[2:])
    for name, each in sorted(logging.root.manager.loggerDict.items()) if logging else ():
        if hasattr(each, "handlers"):
            print(name, each.level, each.propagate, each.parent.name, each.handlers, len(each.filters))
    print(logging and [reference() for reference in logging._handlerList])
"""


@pytest.fixture
def lab(lab):
    lab.env["CUDA_VISIBLE_DEVICES"] = ""
    return lab


def test_interpreter_state_around_each_import(lab):
    imports = ["numpy", "torch", "matplotlib", "matplotlib.pyplot", "transformers"]
    source = DUMP + "dump()\n" + "".join(f"import {name}\ndump()\n" for name in imports)
    lab.bare(PYTHON, "-c", source)  # matplotlib imports more the first time, to list the fonts
    assert lab.check(source).status == 0
    assert lab.left_out() == ""


def test_what_researchers_do(lab):
    source = """
        import os
        os.environ["OMP_NUM_THREADS"] = "1"
        os.environ["HF_HOME"] = "/nowhere"
        import matplotlib
        matplotlib.use("Agg")
        import matplotlib.pyplot as plt
        import numpy as np
        import torch
        from huggingface_hub import constants
        print(torch.get_num_threads(), constants.HF_HOME, plt.get_backend())
        if os.environ.get("UNSEEDED"):
            raise SystemExit(f"{torch.rand(1).item()} {np.random.rand()}")
        torch.manual_seed(0), np.random.seed(0)
        weight = torch.randn(4, requires_grad=True)
        for batch in torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=4, shuffle=True, num_workers=2):
            with torch.profiler.record_function("step"):
                (batch @ weight).prod().backward()
        print(weight.grad.tolist(), np.random.rand())
        plt.plot([1, 2]), plt.savefig("out/plot.png")
    """
    assert lab.check(source).stdout.startswith("1 /nowhere Agg\n")
    assert lab.left_out() == ""
    results = [lab.run(PYTHON, "main.py", env={"UNSEEDED": "1"}) for _ in range(3)]
    assert [result.level for result in results[1:]] == ["fork", "fork"]
    assert len({number for result in results for number in result.stderr.split()}) == 6


def test_a_training_script_before_and_after_an_edit(lab):
    source = (REPOSITORY / "bench/workloads/train_step.py").read_text()
    before = lab.check(source)
    assert lab.left_out() == ""
    lab.write("main.py", source.replace("(8,", "(9,"))
    assert lab.again() != before


@pytest.mark.parametrize("is_newest_python", [False, True])
def test_recorded_operators_can_be_rehearsed(lab, is_newest_python):
    """The adapter's own code, on the CPU in place of a GPU."""
    source = f"""
        import json, os, sys, types, torch
        sys.path.insert(0, {str(REPOSITORY / "python")!r})
        sys.modules["glowplug._agent.native"] = types.SimpleNamespace(real_path=os.path.realpath)
        from glowplug._agent.frameworks import torch_operators, torch_rehearsal
        trace = torch._C._profiler
        trace._add_execution_trace_observer("trace.json"), trace._enable_execution_trace_observer()
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.GELU(), torch.nn.Flatten())
        for _ in range(2):
            scores = model(torch.randn(2, 3, 5, 5).to(memory_format=torch.channels_last))
            torch.nn.functional.cross_entropy(torch.cat([scores, scores]), torch.tensor([0, 1, 2, 3])).backward()
        torch._assert_async(torch.ones(1))
        trace._remove_execution_trace_observer()
        record = open("trace.json", "rb").read() + torch_operators.settings_of(torch)
        calls = torch_operators.distinct_calls(record, "cpu")
        rehearsal = torch_rehearsal.Rehearsal(torch, lambda call: True)
        rehearsal.run(calls, True)
        cut_short = torch_operators.distinct_calls(record[: len(record) // 4], "cpu")
        print(json.dumps([calls, rehearsal.succeeded, cut_short, torch_operators.distinct_calls(record, "cuda")]))
    """
    lab.write("main.py", source)
    result = lab.bare(environment("torch3.14") / "bin/python" if is_newest_python else PYTHON, "main.py")
    assert result.status == 0, result.stderr
    calls, succeeded, cut_short, on_gpu = json.loads(result.stdout)
    names = {tuple(json.loads(call)[:2]) for call in calls[1:]}
    assert {("aten::conv2d", False), ("aten::cat", False), ("aten::convolution_backward", True)} <= names
    assert not any("assert" in name for name, _ in names)
    assert len(set(calls)) == len(calls)
    assert succeeded >= 0.9 * len(calls)
    assert 1 < len(cut_short) < len(calls)
    assert on_gpu == []


def test_recording_is_silent_and_survives_tensors_that_it_cannot_describe(lab):
    """The program starts the recorder itself, as torch does when it starts CUDA."""
    source = """
        import gc, torch
        for each in gc.get_objects():
            if type(each) is type and each.__name__ == "Recorder" and each.__module__.startswith("glowplug"):
                open("trace", "w").close()
                each(torch, "trace").start()
        x = torch.eye(3).exp()
        for _ in range(3):
            print((x.to_sparse_csr() @ x).sum(), torch.nested.nested_tensor([x, x]).relu().numel())
    """
    lab.write("main.py", source)
    lab.again(level="plain")
    assert "aten::exp" in (lab.work / "trace").read_text()
