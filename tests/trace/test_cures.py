"""Slow starts from public reports, staged on loopback. Each gets its cause and its line, and the fix is applied."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys

import pytest

from support.machine import environment
from support.slow_mount import can_mount, slow_mount
from support.tracing import OF_A_BUSY_MACHINE, Trace


@pytest.fixture
def silent_port():
    """It takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def code_in(fix, start):
    """The piece of Python that a fix spells out."""
    return re.search(rf"{re.escape(start)}[^)\n]*", fix)[0]


def test_a_hub_that_cannot_be_reached(trace, paste, write, silent_port):
    write("hub/models--demo--tiny/refs/main", "a" * 40)
    write(f"hub/models--demo--tiny/snapshots/{'a' * 40}/config.json", "{}")
    write("main.py", "from huggingface_hub import hf_hub_download\nhf_hub_download('demo/tiny', 'config.json')")
    machine = {"HF_ENDPOINT": f"http://127.0.0.1:{silent_port}", "HF_HUB_ETAG_TIMEOUT": 1, "HF_HUB_CACHE": "hub"}
    machine.update(no_proxy="127.0.0.1", HF_HUB_DISABLE_TELEMETRY=1, HF_HUB_OFFLINE=0)
    finding = trace(sys.executable, "main.py", **machine).finding("model-hub")
    assert re.search(rf"127.0.0.1:{silent_port}, in huggingface_hub.* \(main.py:2\)", finding["evidence"])
    after = trace(sys.executable, "main.py", **paste(finding["fix"], **machine))
    assert (after.done.returncode, "model-hub" in after.ids) == (0, False)


@pytest.mark.parametrize(
    "package, variable", [("albumentations", "NO_ALBUMENTATIONS_UPDATE"), ("unheard_of", "SKIP_NEWS")]
)
def test_a_version_check_at_import(trace, paste, write, silent_port, package, variable):
    """The package is an outline. One has a row in the table, and the other's switch is found in its source."""
    write(
        f"lib/site-packages/{package}/__init__.py",
        f"""
        import contextlib, os, socket
        if not os.getenv("{variable}"):
            with contextlib.suppress(OSError):
                socket.create_connection(("127.0.0.1", {silent_port}), timeout=0.4).recv(1)
        """,
    )
    write("main.py", f"import os\nimport {package}")
    command, machine = [sys.executable, "main.py"], {"PYTHONPATH": "lib/site-packages"}
    finding = trace(*command, **machine).finding("network-at-import")
    assert re.search(rf"importing {package} .*:{silent_port}.* \(main.py:2\)", finding["evidence"])
    assert variable in finding["fix"]
    cured = paste(finding["fix"], **machine) if package == "albumentations" else {**machine, variable: 1}
    assert "network-at-import" not in trace(*command, **cured).ids


@pytest.mark.slow
def test_a_download_is_not_taken_for_a_hub_that_cannot_be_reached(trace, write, silent_port):
    download = f"torch.hub.download_url_to_file('http://127.0.0.1:{silent_port}/weights', 'weights')"
    write("main.py", f"import socket, torch\nsocket.setdefaulttimeout(1.2)\n{download}")
    finding = trace(sys.executable, "main.py", no_proxy="127.0.0.1").finding("model-download")
    assert (finding["severity"], "(main.py:3)" in finding["evidence"]) == ("note", True)


def test_a_lock_s_holder_is_named(trace, write, tmp_path):
    write("main.py", "import filelock\nfilelock.FileLock('data.lock').acquire(timeout=0.7)")
    with subprocess.Popen(
        ["flock", "-o", "data.lock", "sh", "-c", "echo; cat"],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        holder.stdout.readline()
        finding = trace(sys.executable, "main.py").finding("lock-wait")
        assert re.search(rf"/data.lock, held by process {holder.pid} .*\(main.py:2\)", finding["evidence"])
        assert "flock -o data.lock" in subprocess.check_output(finding["fix"], shell=True, text=True)
    after = trace(sys.executable, "main.py")
    assert (after.done.returncode, "lock-wait" in after.ids) == (0, False)


def test_a_host_whose_own_name_does_not_resolve(glowplug, write, variables, tmp_path):
    namespaces = ["unshare", "--map-root-user", "--net", "--mount", "--uts"]
    if subprocess.run([*namespaces, "true"]).returncode != 0:
        pytest.skip("needs namespaces")
    write("resolv.conf", "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n")
    write("hosts", "127.0.0.1 localhost\n")
    write(
        "main.py",
        """
        import fcntl, socket, struct
        name_server = socket.socket(type=socket.SOCK_DGRAM)
        fcntl.ioctl(name_server, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
        name_server.bind(("127.0.0.1", 53))
        socket.getaddrinfo(socket.gethostname(), 80, socket.AF_INET)
        """,
    )

    def run(script, command="trace --json /dev/stdout"):
        start = "mount --bind resolv.conf /etc/resolv.conf && mount --bind hosts /etc/hosts || exit\n"
        start += "hostname node7\n"
        traced = f"\n{glowplug} {command} {sys.executable} main.py > report.json"
        done = subprocess.run([*namespaces, "sh", "-c", start + script + traced], cwd=tmp_path, env=variables)
        return done.returncode, json.loads((tmp_path / "report.json").read_text())

    [finding] = [each for each in run("")[1]["findings"] if each["id"] == "name-lookup"]
    assert re.search(r"name lookup of node7 \(DNS, UDP 127.0.0.1:53\).* \(main.py:5\)", finding["evidence"])
    public = run("", "doctor --json --")[1]
    assert public["findings"][0]["id"] == "name-lookup" and "node7" not in json.dumps(public)
    status, after = run(public["findings"][0]["fix"])
    assert (status, [phase for phase in after["phases"] if "DNS" in phase["name"]]) == (0, [])


@pytest.mark.parametrize("rank", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_missing_rank(trace, write, rank):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    write(
        "main.py",
        """
        import datetime, torch.distributed
        torch.distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=2))
        """,
    )
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    finding = trace(sys.executable, "main.py", RANK=rank, WORLD_SIZE=2, **job).finding("missing-rank")
    wait = "TCP connection to 127.0.0.1:" if rank else "others to connect to port "
    assert re.search(rf"{wait}{port}.* \(main.py:2\)", finding["evidence"])
    assert (finding["severity"], "WORLD_SIZE" in finding["fix"]) == ("warning", True)
    if rank == 1:
        after = trace(sys.executable, "main.py", RANK=0, WORLD_SIZE=1, **job)
        assert (after.done.returncode, "missing-rank" in after.ids) == (0, False)


def test_a_script_in_a_huge_folder(trace, paste, write, tmp_path):
    first = write("data/sample", "")
    for number in range(30_000):
        os.link(first, f"{first}{number}")
    write(
        "data/tool.py",
        "import importlib.util\nfor _ in range(40): importlib.invalidate_caches(); importlib.util.find_spec('absent')",
    )
    report = trace(sys.executable, "data/tool.py")
    finding = report.finding("huge-folder")
    assert f"Listing {tmp_path}/data" in finding["evidence"]
    assert "(data/tool.py:2). It has 30,002 entries" in finding["evidence"]
    assert report.seconds("listing") > report.seconds("program")
    assert trace(sys.executable, "data/tool.py", **paste(finding["fix"])).matching("listing") == []


@pytest.mark.skipif(not can_mount(), reason="needs FUSE")
def test_mapped_weights_on_a_slow_disk(trace, paste, write, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "far/it's weights").write_bytes(bytes(10 << 20))
    write(
        "main.py",
        'import mmap\nf = open("mount/it\'s weights")\nmmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)[::-4096]',
    )
    with slow_mount(tmp_path / "far", tmp_path / "mount", delay_ms=15, cache_s=60):
        finding = trace(sys.executable, "main.py").finding("slow-filesystem")
    assert f"page faults on the mapped file {tmp_path}/mount/it's weights, on fuse" in finding["evidence"]
    assert "main.py:3" in finding["evidence"]
    with slow_mount(tmp_path / "far", tmp_path / "mount", delay_ms=15, cache_s=60):
        paste(finding["fix"])
        assert trace(sys.executable, "main.py").seconds("disk") < finding["seconds"] / 3


@pytest.mark.slow
def test_a_list_of_fonts_that_cannot_be_kept(trace, paste, write, tmp_path):
    import matplotlib

    (tmp_path / "share/fonts").mkdir(parents=True)
    shutil.copy(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", tmp_path / "font")
    for number in range(600):
        os.link(tmp_path / "font", tmp_path / f"share/fonts/{number}.ttf")
    write("main.py", "import os\nimport matplotlib.font_manager")
    machine = {"MPLCONFIGDIR": "/dev/null/matplotlib", "XDG_DATA_HOME": tmp_path / "share"}
    finding = trace(sys.executable, "main.py", **machine).finding("font-cache")
    assert re.search(r"\(main.py:2\).* /dev/null/matplotlib, cannot be written", finding["evidence"])
    cured = paste(finding["fix"], **machine)
    if cured["MPLCONFIGDIR"] == machine["MPLCONFIGDIR"]:  # this container has no volume to name
        cured["MPLCONFIGDIR"] = str(tmp_path / "kept")
    subprocess.run([sys.executable, "main.py"], cwd=tmp_path, env=cured, check=True)
    assert "font-cache" not in trace(sys.executable, "main.py", **cured).ids


RANDOM_INIT = """import contextlib, time, torch
checkpoint, end = {{"weight": torch.zeros(1).expand(2048, 2048)}}, time.time() + 1
for _ in range(100):
    with {}: layer = torch.nn.Linear(2048, 2048, bias=False)
    {}
    if time.time() > end: break
"""


def test_random_weights_that_a_checkpoint_replaces(trace, write):
    write("main.py", RANDOM_INIT.format("contextlib.nullcontext()", "layer.load_state_dict(checkpoint, assign=True)"))
    finding = trace(sys.executable, "main.py").finding("random-init")
    assert "torch.nn.init.kaiming_uniform_ (main.py:4)" in finding["evidence"]
    load = "layer." + code_in(finding["fix"], "load_state_dict") + ")"
    write("main.py", RANDOM_INIT.format(code_in(finding["fix"], "torch.device") + ")", load))
    after = trace(sys.executable, "main.py")
    assert (after.done.returncode, "random-init" in after.ids) == (0, False)


LOADER = """import torch.utils.data
if __name__ == "__main__":
    loader = torch.utils.data.DataLoader(range(8), num_workers=1, {})
    for epoch in range(2): list(loader)
"""


@pytest.mark.slow
def test_spawned_workers(trace, write):
    def traced(options):
        write("main.py", LOADER.format(options))
        report = trace(sys.executable, "main.py")
        return report, next(each["processes"] for each in report.document["imports"] if each["package"] == "torch")

    spawn = "multiprocessing_context='spawn'"
    finding = traced(spawn)[0].finding("repeated-import")
    assert re.search("torch was imported in 3 processes.* spawned workers at main.py:4", finding["evidence"])
    assert traced(f"{spawn}, {code_in(finding['fix'], 'persistent_workers')}")[1] == 2
    after, processes = traced(code_in(finding["fix"], "multiprocessing_context"))
    assert (processes, "repeated-import" in after.ids) == (1, False)


def test_a_pool_of_spawned_workers(trace, write):
    write("lib/site-packages/heavy.py", "import time\nend = time.time() + 0.6\nwhile time.time() < end: pass")
    program = "import heavy, multiprocessing\nif __name__ == '__main__':\n  {}).Pool(1).map(abs, [1])"
    write("main.py", program.format("multiprocessing.get_context('spawn'"))
    finding = trace(sys.executable, "main.py", PYTHONPATH="lib/site-packages").finding("repeated-import")
    assert re.search("heavy was imported in 2 processes.* at main.py:3", finding["evidence"])
    write("main.py", program.format(code_in(finding["fix"], "multiprocessing.get_context")))
    assert "repeated-import" not in trace(sys.executable, "main.py", PYTHONPATH="lib/site-packages").ids


@pytest.mark.slow
def test_numba_without_its_cache(trace, write):
    program = "import numba, numpy\n{}\ndef middle(x): return numpy.median(x)\nmiddle(numpy.arange(9.0))"
    command = [environment("numba") / "bin/python", "main.py"]
    write("main.py", program.format("@numba.njit"))
    finding = trace(*command).finding("compile-cache")
    assert re.search(r"Numba compiled .* \(main.py:4\) and kept nothing", finding["evidence"])
    write("main.py", program.format(code_in(finding["fix"], "@numba.njit") + ")"))
    assert "kept nothing" not in trace(*command).done.stderr
    assert trace(*command).matching("compiler", "Numba") == []


@pytest.mark.slow
def test_an_extension_that_is_built_in_each_new_container(glowplug, paste, write, variables, tmp_path):
    write("demo.cpp", '#include <regex>\nstd::regex pattern("a+");')
    write("main.py", "from torch.utils.cpp_extension import load\nload('demo', ['demo.cpp'], is_python_module=False)")
    container = "mkdir -p lost && mount -t tmpfs none lost && mount -t tmpfs none /run && touch /run/.containerenv"

    def run(command, settings):
        script = f"{container} && {glowplug} {command} {sys.executable} main.py"
        settings = {
            **settings,
            "XDG_CACHE_HOME": str(tmp_path / "lost"),
            "PATH": f"{sys.prefix}/bin:{settings['PATH']}",
        }
        return subprocess.run(
            ["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, env=settings, stdout=subprocess.PIPE
        ).stdout

    findings = json.loads(run("doctor --json --", variables))["findings"]
    [finding] = [each for each in findings if each["id"] == "compile-cache"]
    assert re.search(r"torch extension demo .*main.py:2.* is lost with this container", finding["evidence"])
    assert "Inductor" not in finding["evidence"] and "glowplug doctor" not in finding["fix"]
    cured = paste(finding["fix"])
    run("trace", cured)
    run("trace --json trace.json", cured)
    assert "compile-cache" not in Trace(tmp_path / "trace.json").ids


TRAINING = """import os, torch
if "RANK" in os.environ: torch.distributed.init_process_group("gloo")
model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4)))
if "RANK" in os.environ: model = torch.nn.parallel.DistributedDataParallel(model)
data = torch.utils.data.DataLoader(torch.randn(1024, 512), batch_size=32, num_workers=2)
for epoch in range(3):
    for batch in data:
        model(batch).square().mean().backward()
if "RANK" in os.environ: torch.distributed.destroy_process_group()
"""
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


@pytest.mark.parametrize("launcher", [[], pytest.param(TORCHRUN, marks=pytest.mark.slow)], ids=["alone", "torchrun"])
def test_a_healthy_training_run_has_no_finding(trace, write, launcher):
    write("main.py", TRAINING)
    report = trace(sys.executable, *launcher, "main.py", GLOO_SOCKET_IFNAME="lo")
    assert report.done.returncode == 0, report.done.stderr
    assert set(report.ids) <= OF_A_BUSY_MACHINE | {"heavy-import"}, report.done.stderr
    assert any(phase["where"] == "main.py:8" for phase in report.matching("program"))
