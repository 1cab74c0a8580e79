"""Real PyTorch, NumPy, matplotlib and transformers, on the CPU."""

import pytest

from support.lab import PYTHON
from support.machine import REPOSITORY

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
