"""PyTorch on a real GPU. On a machine with one: python -m pytest -m gpu -n 8"""

import os
import subprocess

import pytest

from support.lab import PYTHON, eventually
from support.machine import REPOSITORY

pytestmark = pytest.mark.gpu

TRAIN = """
def train(steps=2, batch=8):
    from torch import nn
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.Dropout(), nn.Flatten(), nn.Linear(6 * 36, 4)).cuda()
    for _ in range(steps):
        loss = model(torch.randn(batch, 3, 8, 8, device="cuda")).float().square().mean()
        loss.backward()
        print(loss.item().hex(), model[4].weight.grad.sum().item().hex())
"""
PREAMBLE = "import os, sys\nimport torch\n" + TRAIN

REHEARSED = {
    "a spare looks unused": """
        print(torch.cuda.is_initialized(), torch.cuda.default_generators, torch.cuda.memory_allocated())
        print(torch.backends.cudnn.deterministic, torch.is_warn_always_enabled(), os.open("main.py", 0))
        torch.cuda.init()
        print(torch.cuda.memory_stats(), torch.cuda.default_generators[0].get_offset())
        torch.backends.cudnn.deterministic = True
        train()
        print(torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved(), torch.cuda.memory_stats())
    """,
    "TF32 and autocast": """
        torch.backends.cudnn.deterministic = True
        torch.set_float32_matmul_precision("high")
        with torch.autocast("cuda"):
            train()
        train()
    """,
    "cudnn.benchmark": """
        torch.backends.cudnn.benchmark = True
        ones = torch.ones(4, 4, 16, 16, device="cuda")
        print(torch.nn.functional.conv2d(ones, ones[:, :, :3, :3]).sum().round().item(), torch.backends.cudnn.benchmark)
    """,
    "CUDA graphs": """
        x = torch.ones(4, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x += 1
        graph.replay(), graph.replay()
        print(x)
    """,
    "profiler": """
        x = torch.ones(64, 64, device="cuda")
        with torch.profiler.profile() as profile:
            (x @ x).sum().item()
        print(sorted({event.name for event in profile.events() if event.name.startswith("aten::")}))
    """,
    "DataLoader workers": """
        torch.backends.cudnn.deterministic = True
        for batch in torch.utils.data.DataLoader(range(4), batch_size=2, num_workers=2, pin_memory=True):
            print(batch.cuda().sum().item())
        train()
    """,
    "spawned children": """
        def work(_): print(torch.ones(2, device="cuda").sum().item(), flush=True)
        if __name__ == "__main__":
            work(0)
            torch.multiprocessing.spawn(work)
            torch.multiprocessing.start_processes(work, start_method="forkserver")
    """,
    "sparse tensors and warnings given once": """
        x = torch.eye(3, device="cuda")
        print((x.to_sparse_csr() @ x).sum().item(), torch.multinomial(x, 1).tolist(), torch.fft.fft(x).abs().sum().item())
    """,
    "allocator settings at the top": (
        "import os\nos.environ['PYTORCH_CUDA_ALLOC_CONF'] = 'expandable_segments:True'\nimport torch\n"
        "x = torch.ones(9, device='cuda')\nprint(torch.cuda.memory_snapshot()[0]['is_expandable'])"
    ),
}


@pytest.fixture
def lab(lab):
    lab.env["GLOWPLUG_SPARES"] = "always"
    return lab


def program(source):
    return source if source.startswith("import") else PREAMBLE + "\n".join(line[8:] for line in source.splitlines())


def without_log_prefixes(lab):
    """torch's C++ log lines carry a time and a process id."""
    return {
        "prefix": [
            "bash",
            "-c",
            '"$@" 2> >(grep -vE "^(\\[[WI][0-9]|USDT|STAGE|WARNING:2)" >&2); s=$?; wait $!; exit $s',
            "bash",
        ]
    }


@pytest.mark.parametrize("name", REHEARSED)
def test_rehearsed(lab, name):
    options = without_log_prefixes(lab) if name == "profiler" else {}
    assert lab.check(program(REHEARSED[name]), level="rehearsed", **options).status == 0


def test_each_level_and_an_edit(lab):
    source = (REPOSITORY / "bench/workloads/train_step.py").read_text()
    expected = lab.check(source, level="rehearsed")
    for level in ("fork", "context"):
        lab.run(PYTHON, "main.py", flags=["--level", level])
        lab.again(level=level, expected=expected, flags=["--level", level])
    lab.run(PYTHON, "main.py")
    lab.write("main.py", source.replace("(8,", "(13,"))
    assert lab.again(level="rehearsed") != expected
    lab.wait()
    assert "[13, 3, 32, 32]" in next(lab.home.glob("cache/profiles/*")).read_text()


def test_unseeded_numbers_are_fresh(lab):
    lab.write("main.py", "import torch; print(torch.rand(1, device='cuda').item(), torch.rand(1).item())")
    results = [(lab.run(PYTHON, "main.py"), lab.wait())[0] for _ in range(3)]
    assert [result.level for result in results] == ["plain", "rehearsed", "rehearsed"]
    assert len({number for result in results for number in result.stdout.split()}) == 6


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_gpu_is_chosen_from_the_arguments(lab, when):
    choose = "os.environ['CUDA_VISIBLE_DEVICES'] = sys.argv[1]\n"
    order = choose + "import torch\n" if when == "before" else "import torch\n" + choose
    assert lab.check(f"import os, sys\n{order}print(torch.cuda.is_available())", "0").stdout == "True\n"
    assert lab.again("").stdout == "False\n"


def test_deterministic_algorithms_need_a_variable_that_cublas_reads(lab):
    setting = "os.environ['CUBLAS_WORKSPACE_CONFIG'] = ':16:8'\ntorch.use_deterministic_algorithms(True)\n"
    lab.write("main.py", PREAMBLE + setting + "train()\nprint(torch.cuda.max_memory_allocated())")
    expected = lab.again(level="plain")
    lab.wait()
    result = lab.run(PYTHON, "main.py")
    assert result == expected
    assert result.level in ("fork", "context")
    assert "CUBLAS_WORKSPACE_CONFIG" in result.reason


def test_a_child_that_is_forked_first_can_use_cuda(lab):
    source = (
        PREAMBLE
        + "if os.fork() == 0:\n    print(torch.ones(1).cuda(), flush=True)\n    os._exit(0)\nos.wait()\ntrain(1)"
    )
    assert "child" in lab.check(source).reason


def test_torch_compile(lab):
    source = PREAMBLE + "print(torch.compile(lambda x: x.sin() + 1)(torch.ones(4, device='cuda')))"
    lab.check(source, level="rehearsed", env={"TORCHINDUCTOR_COMPILE_THREADS": "1"})


def test_an_operator_that_asserts_on_dummy_data_is_struck_off(lab):
    source = "import torch\nx = torch.arange(3, device='cuda')\nprint(x.repeat_interleave(x, output_size=3))"
    lab.check(source, level="rehearsed")
    assert "repeat_interleave" in next(lab.home.glob("cache/profiles/*")).read_text().partition("struck_operators")[2]


def test_a_rehearsal_that_runs_out_of_memory_is_not_handed_out(lab):
    """The program's two arguments are one tensor, and the rehearsal's are two."""
    lab.env["PYTORCH_CUDA_ALLOC_CONF"] = "per_process_memory_fraction:0.003"
    source = """
        import torch
        x = torch.ones(min(int(torch.cuda.mem_get_info()[1] * 0.002), 250 << 20) // 4, device="cuda")
        print(x.mul_(x)[0])
    """
    assert "without a trace" in lab.check(source, level="context").reason


def test_two_runs_in_a_row_that_each_take_most_of_the_gpu(lab):
    source = "import torch\nx = torch.empty(int(torch.cuda.mem_get_info()[1] * 0.6), dtype=torch.uint8, device='cuda')\nx[0] = 1"
    lab.check(source, level="rehearsed")
    lab.wait()
    assert lab.run(PYTHON, "main.py", prefix=["bash", "-c", '"$@" && "$@" && "$@"', "bash"]).status == 0


def test_stop_gives_the_gpu_back(lab):
    lab.env["GLOWPLUG_SPARES"] = "auto"
    lab.check("import torch; print(torch.ones(1).cuda())", level="rehearsed")
    [spare] = lab.wait()["spares"]
    assert 100 < spare["gpu_memory_mib"] < 1500
    lab.stop()
    query = "nvidia-smi --query-compute-apps=pid --format=csv,noheader"
    eventually(lambda: str(spare["pid"]) not in subprocess.getoutput(query).split())
    assert not os.path.exists(f"/proc/{spare['pid']}/fd/0")
