"""`glowplug kernel`, through a real jupyter_client."""

import json
import os
import queue
import signal
import subprocess
import sys

import pytest

from support.lab import PYTHON, eventually, is_alive

jupyter_client = pytest.importorskip("jupyter_client")


class Notebook:
    def __init__(self, lab, name="glowplug", **options):
        specs = jupyter_client.kernelspec.KernelSpecManager(kernel_dirs=[str(lab.folder / "jupyter/kernels")])
        self.manager = jupyter_client.KernelManager(kernel_name=name, kernel_spec_manager=specs, **options)
        self.manager.start_kernel(env=lab.env, cwd=str(lab.work))
        self.connect()

    def connect(self):
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def restart(self):
        self.client.stop_channels()
        self.manager.restart_kernel()
        self.connect()

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel()

    def run(self, code, on_output=lambda: None):
        """What the cell shows."""
        shown = []

        def show(message):
            content = message["content"]
            shown.append(content.get("text") or content.get("data", {}).get("text/plain") or "")
            if message["msg_type"] == "error":
                shown.append(f"{content['ename']}: {content['evalue']}")
            if message["msg_type"] == "stream":
                on_output()

        try:
            self.client.execute_interactive(code, output_hook=show, timeout=120)
        except queue.Empty:
            pytest.fail(f"no answer to {code}")
        return "".join(shown).strip()

    def is_prepared(self):
        return self.run("__import__('gc').get_freeze_count() > 1000") == "True"


def kernel(lab, *arguments):
    return lab.bare(lab.glowplug, "kernel", *arguments)


@pytest.fixture
def lab(lab):
    lab.env.update(JUPYTER_DATA_DIR=str(lab.folder / "jupyter"), IPYTHONDIR=str(lab.folder / "ipython"))
    lab.env["PYTHONPATH"] += "".join(f":{path}" for path in os.environ.get("PYTHONPATH", "").split(":") if path)
    return lab


@pytest.fixture
def notebook(lab):
    assert kernel(lab, "install", "--python", PYTHON).status == 0
    notebook = Notebook(lab)
    yield notebook
    notebook.close()


def test_the_first_restart_is_prepared_and_cells_show_the_same(lab, notebook):
    lab.install(
        "by_builtin.py",
        "def where():\n try: return type(get_ipython()).__name__\n except NameError: return ''\nplace = where()",
    )
    lab.install("by_package.py", "import IPython\nplace = type(IPython.get_ipython()).__name__")
    cell = """
import sys
print("numpy" in sys.modules)
import numpy, by_builtin, by_package
numpy.arange(3), by_builtin.place, by_package.place
"""
    expected = notebook.run(cell)
    assert expected.count("ZMQInteractiveShell") == 2
    assert not notebook.is_prepared()
    assert "numpy" in lab.prepared()[0]["imports"]
    notebook.restart()
    assert notebook.is_prepared()
    assert notebook.run(cell) == expected

    waiting = "kept = 7\nprint('waiting', flush=True)\nimport time\ntime.sleep(100)"
    assert notebook.run(waiting, notebook.manager.interrupt_kernel).endswith("KeyboardInterrupt:")
    assert notebook.run("kept") == "7"
    program = int(notebook.run("import os; os.getpid()"))
    notebook.restart()
    assert notebook.run("kept").startswith("NameError")
    assert notebook.is_prepared()
    assert not is_alive(program)


def test_what_each_session_imports_adds_up(lab, notebook):
    for name in "first", "second", "last":
        lab.install(f"{name}.py", "")
    for module in "first", "second":
        notebook.run(f"import atexit, {module}\n_ = atexit.register(__import__, 'last')")
        lab.wait()
        notebook.restart()
    assert any({"first", "second", "last"} <= set(each["imports"]) for each in lab.prepared())


def test_a_failed_guard_ends_the_cell_and_not_the_kernel(lab, notebook):
    choose = "import os\nkept = 7\nos.environ['NPY_DISABLE_CPU_FEATURES'] = ''\n"
    notebook.run("import numpy")
    lab.wait()
    notebook.restart()
    assert "NPY_DISABLE_CPU_FEATURES is not what it was" in notebook.run(choose + "import numpy")
    assert notebook.run("kept") == "7"
    for _ in range(2):
        notebook.restart()
        assert notebook.run(choose + "import numpy") == ""
        assert "numpy" in lab.prepared()[0]["imports"]
    assert notebook.is_prepared()


def test_a_kernel_ends_when_jupyter_is_killed(lab):
    assert kernel(lab, "install", "--python", PYTHON).status == 0
    source = f"""
import jupyter_client, subprocess, time
manager, client = jupyter_client.manager.start_new_kernel(kernel_name="glowplug")
subprocess.run([{lab.glowplug!r}, "status", "--wait"], capture_output=True)
manager.restart_kernel()
client.wait_for_ready(60)
client.execute_interactive("import gc, os; print(os.getpid(), gc.get_freeze_count())")
time.sleep(100)
"""
    with subprocess.Popen([sys.executable, "-uc", source], stdout=subprocess.PIPE, **lab.options()) as jupyter:
        program, frozen = map(int, jupyter.stdout.readline().split())
        jupyter.send_signal(signal.SIGKILL)
    assert frozen > 1000
    eventually(lambda: not is_alive(program))


def test_the_spec_is_ipykernels_own_and_so_the_kernel_can_be_encrypted(lab):
    assert kernel(lab, "install", "--python", PYTHON).status == 0
    assert lab.bare(PYTHON, "-m", "ipykernel", "install", "--user", "--name", "own").status == 0
    kernels = lab.folder / "jupyter/kernels"
    own, ours = (json.loads((kernels / name / "kernel.json").read_text()) for name in ("own", "glowplug"))
    del ours["metadata"]["glowplug"]
    assert {**ours, "display_name": "own"} == {**own, "argv": [lab.glowplug, "run", "--", *own["argv"]]}

    notebook = Notebook(lab, transport_encryption="required")
    try:
        assert notebook.run("6 * 7") == "42"
        assert "curve_publickey" in notebook.manager.get_connection_info()
    finally:
        notebook.close()


def test_a_broken_ipykernel_installs_no_kernel(lab):
    lab.install("ipykernel/__init__.py", "import missing_part")
    result = kernel(lab, "install", "--python", PYTHON)
    assert (result.status, "No module named 'missing_part'" in result.stderr) == (2, True)
    assert not (lab.folder / "jupyter").exists()


def test_installing_and_removing(lab):
    folder = lab.folder / "env/share/jupyter/kernels/mine"
    place = ["--name", "Mine", "--prefix", lab.folder / "env"]
    assert kernel(lab, "install", "--python", PYTHON, "--display-name", 'a "b"', *place).status == 0
    assert json.loads((folder / "kernel.json").read_text())["display_name"] == 'a "b"'
    assert (folder / "logo-64x64.png").exists()
    assert kernel(lab, "remove", *place).status == 0
    assert not folder.exists()
    assert "there is no kernel" in kernel(lab, "remove", *place).stderr

    lab.write("kernel.json", '{"argv": []}', folder)
    for action in ("install", "remove"):
        assert "did not install" in kernel(lab, action, *place).stderr
    assert (folder / "kernel.json").read_text() == '{"argv": []}'
    assert "letters, digits" in kernel(lab, "install", "--name", "../up").stderr

    subprocess.run([PYTHON, "-m", "venv", "--without-pip", lab.folder / "empty"], check=True)
    result = lab.bare(
        lab.glowplug, "kernel", "install", "--python", lab.folder / "empty/bin/python", env={"PYTHONPATH": None}
    )
    assert result.status == 2
    assert "pip install ipykernel" in result.stderr


@pytest.mark.gpu
def test_a_cell_may_choose_the_gpu_after_a_restart(lab, notebook):
    cell = "import torch\ntorch.ones(2, device='cuda').sum()"
    assert notebook.run(cell) == "tensor(2., device='cuda:0')"
    lab.wait()
    notebook.restart()
    assert notebook.is_prepared()
    assert notebook.run(cell) == "tensor(2., device='cuda:0')"
    notebook.restart()
    assert (
        notebook.run("import os, torch\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\ntorch.cuda.is_available()") == "False"
    )
