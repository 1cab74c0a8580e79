"""NVIDIA's own libraries against cuobjdump. GLOWPLUG_TEST_LIBRARIES adds folders, such as a CUDA torch environment."""

import functools
import mmap
import os
import struct

import pytest

from support.cuda_builds import call, counted, cuobjdump_images, inspect_json
from support.machine import environment

pytestmark = pytest.mark.slow
FOLDERS = ["cudatoolkit9.2", "cudatoolkit10.2", "cudatoolkit11.8", "inspect"]
FOLDERS += filter(None, os.environ.get("GLOWPLUG_TEST_LIBRARIES", "").split(":"))


def with_every_container_registered(path, folder):
    """An object whose .nv_fatbin holds whatever in the file starts like a container, so that cuobjdump reads it."""
    with open(path, "rb") as file, open(folder / "carved", "wb") as carved:
        content = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        end = 0
        while (start := content.find(bytes.fromhex("50ed55ba01001000"), end)) >= 0:
            size, version = struct.unpack_from("<Q2xH", content, start + 8)
            is_container = version == 0x101 and size < len(content)
            end = start + 16 + (size if is_container else 0)
            carved.write(content[start:end] if is_container else b"")
    source = '.section .nv_fatbin,"a"\n.balign 8\n.incbin "carved"\n'
    call("gcc", "-c", "-x", "assembler", "-", "-o", "carved.o", input=source, cwd=folder)
    return folder / "carved.o"


@pytest.mark.parametrize("folder", FOLDERS)
def test_image_lists_equal_cuobjdumps(glowplug, tmp_path, folder):
    root = folder if "/" in folder else environment(folder)
    program = environment("cuobjdump12") / "bin/cuobjdump" if folder.startswith("cudatoolkit") else None
    listed = functools.partial(cuobjdump_images, program=program)
    files = {file["path"]: file for file in inspect_json(glowplug, root, "--gpu", "80")["files"]}
    assert files
    libraries = call("find", root, "-type", "f", "(", "-name", "*.so*", "-o", "-name", "*.a", ")").splitlines()
    for path in sorted({*libraries, *files}):
        file = files.get(path, {"images": [], "embedded_images": []})
        assert counted(file["images"]) - counted(file["embedded_images"]) == listed(path, "-all"), path
        if file["embedded_images"]:
            assert counted(file["images"]) == listed(with_every_container_registered(path, tmp_path)), path
    print(
        f"{folder}: {len(libraries)} libraries, {sum(i['count'] for f in files.values() for i in f['images'])} images"
    )


def test_curand_of_cuda_10(glowplug):
    report = inspect_json(glowplug, environment("cudatoolkit10.2") / "lib/libcurand.so.10", "--gpu", "61,90")
    assert report["verdicts"] == {"sm_61": "native", "sm_90": "jit"}
    assert report["files"][0]["details"]["sm_90"]["jit_containers"] == 10


def test_cuda_11_8_is_native_on_every_gpu_of_its_time(glowplug):
    gpus = "35,37,50,52,60,61,70,75,80,86,89,90"
    inspect_json(glowplug, environment("cudatoolkit11.8"), "--gpu", gpus, "--require", "native")
