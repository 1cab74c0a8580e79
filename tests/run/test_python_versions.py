"""The oldest and the newest Python that glowplug supports: a spare on a stand-in driver, and real torch."""

import pytest

from support.machine import REPOSITORY, environment
from support.native import compile_library
from support.shared_gpus import add_gpus, contexts


@pytest.mark.parametrize("version", ["3.8", "3.14", "3.15"])
def test_a_spare_serves_the_run(lab, driver, version):
    add_gpus(lab, driver)
    command = [environment(f"python{version}") / "bin/python", "main.py"]
    lab.write("main.py", "import json, sys, cuda\ncuda.use_gpu()\nprint(json.dumps(sys.version_info[:2]))")
    lab.bare(*command)  # the first run of a Python may compile its own library
    assert lab.cold_then_hot(*command, level="context").stdout.endswith(f"[{version.replace('.', ', ')}]\n")
    assert "CUDA_VISIBLE_DEVICES" in lab.same(*command, level="fork", env={"CUDA_VISIBLE_DEVICES": "1"}).reason
    lab.wait()
    assert contexts(lab) == [1]


@pytest.mark.parametrize(("source", "level"), [("import multiprocessing", "fork"), ("import asker", "plain")])
def test_only_a_module_that_asks_for_the_folder_ties_the_snapshot_to_it(lab, source, level):
    lab.install("asker.py", "import os\nfolder = os.getcwd()")
    command = [environment("python3.14") / "bin/python", lab.write("main.py", source)]
    lab.bare(*command)
    lab.cold_then_hot(*command)
    lab.same(*command, level=level, cwd=lab.folder)


def test_ctypes_is_preloaded_where_selinux_is_mounted(lab):
    mounts = lab.write("mounts", "selinuxfs /sys/fs/selinux selinuxfs rw 0 0\n")
    selinux = f"""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        #include <string.h>
        FILE* fopen(const char* path, const char* mode) {{
            FILE* (*next)(const char*, const char*) = dlsym(RTLD_NEXT, "fopen");
            return next(strcmp(path, "/proc/mounts") == 0 ? "{lab.work / mounts}" : path, mode);
        }}
    """
    lab.env["LD_PRELOAD"] = compile_library(lab.folder / "selinux.so", selinux, "-ldl")
    python = environment("python3.14") / "bin/python"
    assert "r-xs" in lab.bare(python, "-c", "import ctypes; print(open('/proc/self/maps').read())").stdout
    lab.write("main.py", "import ctypes\nprint(ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 7)())")
    assert lab.cold_then_hot(python, "main.py").stdout == "7\n"
    assert lab.left_out() == ""


@pytest.mark.parametrize("version", ["3.8", "3.14"])
def test_torch_is_preloaded_whole(lab, version):
    command = [environment(f"torch{version}") / "bin/python", REPOSITORY / "bench/workloads/train_step.py"]
    assert lab.cold_then_hot(*command).status == 0
    assert lab.left_out() == ""


def test_each_run_gets_the_module_that_older_torch_generates(lab):
    source = """
        import logging, os, sys, torch
        class Shown(logging.Handler):
            def emit(self, record): lines.append(record.getMessage())
        lines = []
        logger = logging.getLogger("torch.distributed.nn")
        logger.handlers, logger.propagate = [Shown()], False
        logger.setLevel(logging.INFO)
        import torch.distributed.nn
        generated = torch.distributed.nn.api.remote_module._NON_SCRIPTABLE_REMOTE_MODULE_MODULE
        folder = os.path.dirname(generated.forward.__code__.co_filename)
        print(repr([lines, sys.path, sorted(os.listdir(folder)), sorted(sys.modules)]).replace(folder, "FOLDER"))
    """
    temporary = lab.folder / "tmp"
    temporary.mkdir()
    command = [environment("torch3.8") / "bin/python", lab.write("main.py", source)]
    assert "'Writing FOLDER/_remote_module" in lab.cold_then_hot(*command, env={"TMPDIR": str(temporary)}).stdout
    assert lab.left_out() == ""
    assert list(temporary.iterdir()) == []
    [history] = [
        path for path in lab.home.glob("cache/history/*") if b"main.py" in path.read_bytes() and path.name != "all"
    ]
    assert b"_remote_module_non_scriptable.py" not in history.read_bytes()
