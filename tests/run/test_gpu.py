"""PyTorch on a real GPU. On a machine with one: python -m pytest -m gpu -n 8"""

import importlib.util
import os
import subprocess

import pytest

from support.lab import PYTHON, eventually
from support.machine import REPOSITORY
from support.nodes import needs_namespaces, without_driver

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
        print(torch._C._cuda_hasPrimaryContext(0), torch.accelerator.memory_stats())
        print(torch.autograd._get_sequence_nr(), torch.utils.hooks.RemovableHandle.next_id)
        torch.cuda.init()
        print({name: value for name, value in torch.cuda.host_memory_stats().items() if value})
        print(torch.cuda.memory_stats(), torch.cuda.default_generators[0].get_offset())
        torch.backends.cudnn.deterministic = True
        train()
        print(torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved(), torch.cuda.memory_stats())
    """,
    "TF32 and autocast": """
        print(torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32)
        torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32 = True, False
        torch.set_float32_matmul_precision("high")
        with torch.autocast("cuda"):
            train()
        train()
    """,
    "RNNs with dropout, packed or not": """
        from torch import nn
        torch.manual_seed(0)
        x = torch.randn(5, 3, 8, device="cuda")
        for kind in (nn.LSTM, nn.GRU, nn.RNN):
            model = kind(8, 8, 2, dropout=0.5).cuda()
            packed = model(nn.utils.rnn.pack_padded_sequence(x, [5, 3, 2]))[0]
            loss = nn.utils.rnn.pad_packed_sequence(packed)[0].sum() + model(x)[0].sum()
            loss.backward()
            print(loss.item().hex(), model.weight_ih_l0.grad.sum().item().hex())
        print(torch.cuda.default_generators[0].get_offset(), torch.cuda.memory_stats())
    """,
    "attention, optimisers, float8 and an extension": """
        import torchvision
        from torch.nn.attention import SDPBackend, sdpa_kernel
        torch.manual_seed(0)
        x = torch.randn(1, 2, 16, 64, device="cuda", requires_grad=True)
        scaler = torch.amp.GradScaler(init_scale=2)
        backends = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION
        for backend, kind in zip(backends, ("fused", "foreach", "fused")):
            optimiser = torch.optim.AdamW([x], **{kind: True})
            with sdpa_kernel([backend, SDPBackend.MATH]), torch.autocast("cuda"):
                loss = torch.nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.25).float().sum()
            scaler.scale(loss).backward(), scaler.step(optimiser), scaler.update()
            print(loss.item().hex(), x.sum().item().hex())
        if torch.cuda.get_device_capability() >= (8, 9):
            small, one = x.detach()[0, 0].to(torch.float8_e4m3fn), torch.ones((), device="cuda")
            print(torch._scaled_mm(small, small.T, one, one, out_dtype=torch.bfloat16).sum().item())
        boxes = torch.rand(9, 4, device="cuda").cumsum(1)
        print(torchvision.ops.nms(boxes, boxes[:, 0], 0.1).tolist(), torch.cuda.memory_stats())
    """,
    "TunableOp, turned on by the program": """
        torch.cuda.tunable.enable(), torch.cuda.tunable.set_filename("tunings.csv")
        torch.cuda.tunable.tuning_enable(not os.path.exists("tunings.csv"))
        x = torch.ones(64, 64, device="cuda")
        print((x @ x).sum().item(), [result[:3] for result in torch.cuda.tunable.get_results()])
    """,
    "a forked child uses autograd until its parent has": """
        def in_child():
            if os.fork() == 0:
                try:
                    torch.ones(1, requires_grad=True).sum().backward()
                    print("it works", flush=True)
                    sys.exit()
                except RuntimeError as error:
                    print(str(error)[:40], flush=True)
                    os._exit(0)
            os.wait()
        __import__("warnings").simplefilter("ignore")
        torch.backends.cudnn.deterministic = True
        torch.cuda.init()
        in_child(), train(), sys.stdout.flush(), in_child()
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
    lab.write("main.py", program(REHEARSED[name]))
    if "TunableOp" in name:
        lab.bare(PYTHON, "main.py")
    assert lab.cold_then_hot(PYTHON, "main.py", level="rehearsed", **options).status == 0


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
    source = f"import os, sys\n{order}print(torch.cuda.is_available() and torch.ones(1).cuda().item())"
    assert lab.check(source, "0", level="rehearsed").stdout == "1.0\n"
    assert lab.again("", level=None).stdout == "False\n"


def test_an_import_that_asks_about_the_gpu_is_preloaded_for_that_answer(lab):
    library = """
        import torch
        facts = torch.cuda.is_available() and (torch.cuda.get_device_capability(), torch.cuda.get_device_name())
        build = torch.__config__.show()
        memory = facts and torch.cuda.get_device_properties(0).total_memory
    """
    lab.install("asks.py", library)
    source = "import asks, torch\nprint(asks.facts, asks.memory, torch.cuda.is_initialized())\n"
    lab.check(source + "print(asks.facts and torch.ones(1).cuda())", level="rehearsed")
    assert lab.left_out() == ""
    lab.again(flags=["--level", "fork"])
    assert lab.again(level=None, env={"CUDA_VISIBLE_DEVICES": ""}).stdout == "False False False\nFalse\n"


def test_deterministic_algorithms_need_a_variable_that_cublas_reads(lab):
    setting = "os.environ['CUBLAS_WORKSPACE_CONFIG'] = ':16:8'\ntorch.use_deterministic_algorithms(True)\n"
    lab.write("main.py", PREAMBLE + setting + "train()\nprint(torch.cuda.max_memory_allocated())")
    lab.cold_then_hot(PYTHON, "main.py", level="rehearsed")
    lab.write(
        "main.py", PREAMBLE + setting.replace(":16:8", ":4096:8") + "train()\nprint(torch.cuda.max_memory_allocated())"
    )
    assert "chooses_gpu" in lab.again().reason_ids


def test_a_child_that_is_forked_first_can_use_cuda(lab):
    source = (
        PREAMBLE
        + "if os.fork() == 0:\n    print(torch.ones(1).cuda(), flush=True)\n    os._exit(0)\nos.wait()\ntrain(1)"
    )
    assert "child_uses_gpu" in lab.check(source).reason_ids


def test_torch_compile(lab):
    source = PREAMBLE + "print(torch.compile(lambda x: x.sin() + 1)(torch.ones(4, device='cuda')))"
    lab.check(source, level="rehearsed", env={"TORCHINDUCTOR_COMPILE_THREADS": "1"})


def test_an_operator_that_asserts_on_dummy_data_is_struck_off(lab):
    source = "import torch\nx = torch.arange(3, device='cuda')\nprint(x.repeat_interleave(x, output_size=3))"
    lab.check(source, level="rehearsed")
    assert "repeat_interleave" in next(lab.home.glob("cache/profiles/*")).read_text().partition("struck_operators")[2]


def test_an_operator_that_runs_out_of_memory_costs_only_itself(lab):
    """The program's two arguments are one tensor, and the rehearsal's are two."""
    lab.env["PYTORCH_CUDA_ALLOC_CONF"] = "per_process_memory_fraction:0.003"
    source = """
        import torch
        x = torch.ones(min(int(torch.cuda.mem_get_info()[1] * 0.002), 250 << 20) // 4, device="cuda")
        print(x.mul_(x)[0], torch.cuda.memory_stats())
    """
    assert lab.check(source, level="rehearsed").status == 0


@pytest.mark.parametrize("start", ["", "torch.cuda.init()"])
def test_cudnn_benchmark_is_searched_ahead_and_only_for_a_run_that_wants_it(lab, start):
    """A search ends by emptying torch's cache, which shows where it took place."""
    source = f"""
        import os, torch
        print("an effect", flush=True)
        torch.manual_seed(0)
        torch.backends.cudnn.deterministic = True
        {start}
        if os.path.exists("search"):
            torch.backends.cudnn.benchmark = True
        for size in torch.utils.data.DataLoader([1, 3, 5], num_workers=1):
            x = torch.randn(8, 32, 24, 24, device="cuda", requires_grad=True)
            torch.empty(1 << 28, device="cuda")
            torch.nn.Conv2d(32, 48, size.item()).cuda()(x).square().sum().backward()
            print(torch.cuda.memory_reserved() > 1 << 30, x.grad.sum().item().hex())
    """
    lab.write("main.py", source)
    switch = lab.write("search", "")
    assert lab.run(PYTHON, "main.py").stdout.count("False") == 3
    lab.wait()
    assert lab.run(PYTHON, "main.py").stdout.count("True") == 3
    lab.wait()
    switch.unlink()
    result = lab.run(PYTHON, "main.py")
    assert (result, result.level) == (lab.bare(PYTHON, "main.py"), "rehearsed")


def test_triton_has_hashed_itself_in_the_spare(lab):
    source = """
        import torch, triton, triton.language as tl
        from triton.runtime.cache import triton_key
        @triton.jit
        def double(x):
            tl.store(x, tl.load(x) * 2)
        x = torch.ones(1, device="cuda")
        print(triton_key.cache_info().currsize)
        double[(1,)](x)
        print(x.item(), triton_key())
    """
    lab.write("main.py", source)
    observed = lab.again(level="plain")
    lab.wait()
    assert lab.run(PYTHON, "main.py").stdout == observed.stdout.replace("0", "1", 1)


EARLY_CALLS = {
    "change_current_allocator": "memory.change_current_allocator(memory.CUDAPluggableAllocator('./own.so', 'get', 'put'))",
    "_set_allocator_settings": "torch._C._accelerator_setAllocatorSettings('per_process_memory_fraction:0.5')",
}


@pytest.mark.parametrize("name", EARLY_CALLS)
def test_a_call_that_must_come_before_cuda_starts(lab, name):
    allocator = """
        extern "C" void* get(size_t size, int, void*) { void* block; cudaMalloc(&block, size); return block; }
        extern "C" void put(void* block, size_t, int, void*) { cudaFree(block); }
    """
    lab.write("own.cu", allocator)
    if name == "change_current_allocator":
        subprocess.run(["nvcc", "-shared", "-Xcompiler", "-fPIC", "own.cu", "-o", "own.so"], cwd=lab.work, check=True)
    source = f"""
        import os, torch
        from torch.cuda import memory
        if os.path.exists("early"):
            {EARLY_CALLS[name]}
        ones = torch.ones(4, 4, device="cuda")
        print((ones @ ones).sum().item(), memory.get_allocator_backend() == "native" and memory.get_per_process_memory_fraction())
    """
    usual = lab.check(source, level="rehearsed")
    lab.write("early", "")
    lab.wait()
    unforeseen = lab.run(PYTHON, "main.py")
    expected = lab.bare(PYTHON, "main.py")
    assert expected != usual
    assert unforeseen == expected or (unforeseen.status == 125 and name in unforeseen.stderr)
    lab.wait(), lab.run(PYTHON, "main.py")
    assert name in lab.again(level="context", expected=expected).reason


def test_a_limit_that_must_be_set_before_any_kernel(lab):
    source = """
        import ctypes, torch
        torch.cuda.synchronize()
        print(ctypes.CDLL("libcuda.so.1").cuCtxSetLimit(2, ctypes.c_size_t(32 << 20)), torch.ones(1, device="cuda"))
    """
    assert "limit" in lab.check(source, level="context").reason


def test_only_the_program_reads_and_writes_tunings(lab):
    lab.env["PYTORCH_TUNABLEOP_ENABLED"] = "1"
    source = """
        import sys, torch
        x = torch.ones(int(sys.argv[1]), 64, device="cuda")
        print((x @ x.T).sum().item(), sorted(result[1] for result in torch.cuda.tunable.get_results()))
    """
    lab.write("main.py", source)
    lab.bare(PYTHON, "main.py", "96")
    result = lab.check(source, "64", level="context")
    assert "_96_" in result.stdout
    assert "TunableOp" in result.reason


def test_no_gpu_is_touched_but_the_current_one(lab):
    if subprocess.getoutput("nvidia-smi -L").count("GPU ") < 2:
        pytest.skip("needs two GPUs")
    source = """
        import torch
        torch.cuda.set_device(1)
        torch.ones(4, 4, device="cuda", requires_grad=True).square().sum().backward()
        print([torch._C._cuda_hasPrimaryContext(index) for index in range(2)])
    """
    assert lab.check(source, level="rehearsed").stdout == "[False, True]\n"


def test_two_runs_in_a_row_that_each_take_most_of_the_gpu(lab):
    source = "import torch\nx = torch.empty(int(torch.cuda.mem_get_info()[1] * 0.6), dtype=torch.uint8, device='cuda')\nx[0] = 1"
    lab.check(source, level="rehearsed")
    lab.wait()
    assert lab.run(PYTHON, "main.py", prefix=["bash", "-c", '"$@" && "$@" && "$@"', "bash"]).status == 0


def test_runs_from_a_snapshot_leave_nothing_on_the_gpu(lab):
    lab.env["GLOWPLUG_LEVEL"] = "fork"
    lab.check("import torch; print(torch.ones(1).cuda())", level="fork")
    lab.write("main.py", "import os, torch; torch.ones(1).cuda(); print(os.getpid())")
    pids = lab.run(PYTHON, "main.py", prefix=["bash", "-c", '"$@" && "$@" && "$@"', "bash"]).stdout.split()
    lab.wait()
    on_the_gpu = subprocess.getoutput("nvidia-smi --query-compute-apps=pid --format=csv,noheader").split()
    assert (len(pids), set(pids) & set(on_the_gpu)) == (3, set())


def test_stop_gives_the_gpu_back(lab):
    lab.env["GLOWPLUG_SPARES"] = "auto"
    lab.check("import torch; print(torch.ones(1).cuda())", level="rehearsed")
    [spare] = lab.wait()["spares"]
    assert 100 < spare["gpu_memory_mib"] < 1500
    lab.stop()
    query = "nvidia-smi --query-compute-apps=pid --format=csv,noheader"
    eventually(lambda: str(spare["pid"]) not in subprocess.getoutput(query).split())
    assert not os.path.exists(f"/proc/{spare['pid']}/fd/0")


def test_a_run_that_outlasts_stop_leaves_no_record_of_operators(lab):
    lab.env["GLOWPLUG_SPARES"] = "always"
    lab.write("main.py", "import torch\nprint(torch.ones(2, device='cuda').sum().item(), flush=True)\ninput()")
    client = lab.start(PYTHON, "main.py", stdin=subprocess.PIPE)
    assert client.stdout.readline() == "2.0\n"
    assert list(lab.home.glob("run/*operators*"))
    lab.stop()
    client.communicate("\n")
    assert (client.returncode, list(lab.home.glob("run/*operators*"))) == (0, [])


@needs_namespaces
def test_a_snapshot_built_with_no_driver_chooses_the_same_kernels(lab):
    lab.write(
        "main.py",
        """
        import torch
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for kind in torch.float32, torch.float16, torch.bfloat16:
                for size in 64, 1024, 4096:
                    x = torch.ones(size, size, dtype=kind, device="cuda")
                    torch.nn.functional.linear(x @ x, x, x[0]).sum().item()
        print(sorted({each.name for each in profile.events() if each.device_type.name == "CUDA"}))
    """,
    )
    lab.bare(lab.glowplug, "warm", "--", PYTHON, "main.py", prefix=without_driver())
    assert "torch" in lab.prepared()[0]["imports"]
    ours = lab.run(PYTHON, "main.py")
    assert (ours.served_by, ours.stdout) == ("snapshot", lab.bare(PYTHON, "main.py").stdout)


@pytest.mark.parametrize("package", ["lightning", "pytorch_lightning"])
def test_a_lightning_trainer_leaves_by_the_short_exit(lab, package):
    if not importlib.util.find_spec(package):
        pytest.skip(f"needs {package}")
    source = f"""
        import logging, torch, warnings, {package} as L
        from {package}{".pytorch" * (package == "lightning")}.plugins.environments import LightningEnvironment
        logging.disable()
        warnings.simplefilter("ignore")
        class Model(L.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.ones(2))
            def training_step(self, batch):
                return (self.weight * batch).sum()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.5)
        model = Model()
        alone = LightningEnvironment()  # or it would start MPI, where that is installed
        trainer = L.Trainer(max_steps=2, barebones=True, plugins=[alone])
        trainer.fit(model, torch.utils.data.DataLoader(torch.ones(2, 2)))
        print(model.weight.tolist())
    """
    result = lab.check(source, env={"GLOWPLUG_LEVEL": "fork"})
    assert result.stdout == "[0.0, 0.0]\n"
    assert "slow_exit" not in result.reason_ids, result.reason
