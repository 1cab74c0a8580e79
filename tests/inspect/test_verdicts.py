import shlex

import pytest

from support.cuda_builds import (
    call,
    counted,
    cuobjdump_images,
    fatbin,
    gencode,
    inspect_json,
    library,
    ptx_text,
    run_inspect,
    tool,
)
from support.machine import has_gpu

SOURCE = 'extern "C" __global__ void fill(int* out) { *out = 1; }\nint main() {}\n'
without_gpu = pytest.mark.skipif(has_gpu(), reason="needs a machine with no GPU")


def verdicts(glowplug, path, gpus, *options):
    return " ".join(inspect_json(glowplug, path, "--gpu", gpus, *options)["verdicts"].values())


def details(glowplug, path, gpu, *options):
    return inspect_json(glowplug, path, "--gpu", gpu, *options)["files"][0]["details"][f"sm_{gpu}"]


def test_everything_that_nvcc_writes_is_listed_as_cuobjdump_does(glowplug, tmp_path):
    (tmp_path / "k.cu").write_text(SOURCE)
    nvcc = [tool("nvcc"), *gencode("sm_80 compute_80")]
    call(*nvcc, "-c", "-Xcompiler=-fPIC", "k.cu", "-o", "object", cwd=tmp_path)
    call(*nvcc, "-dc", "k.cu", "-o", "relocatable.o", cwd=tmp_path)
    call(*nvcc, "relocatable.o", "-o", "program", cwd=tmp_path)
    call("gcc", "-shared", "object", "-o", "library", cwd=tmp_path)
    call("ar", "rc", "archive", "object", "relocatable.o", "k.cu", cwd=tmp_path)
    for name in ("object", "relocatable.o", "program", "library", "archive"):
        (file,) = inspect_json(glowplug, tmp_path / name, "--gpu", "75,86,90")["files"]
        assert counted(file["images"]) == cuobjdump_images(tmp_path / name, "-all") != {}, name
        assert file["verdicts"] == {"sm_75": "fails", "sm_86": "native", "sm_90": "jit"}, name
        assert file["cuda"] == "13.0"


@pytest.mark.parametrize(
    ("images", "expected"),
    [  # on 80, 86, 87, 90, 100, 103, 110, 120
        ("sm_80", "native native native fails fails fails fails fails"),
        ("sm_86 compute_86", "fails native native jit jit jit jit jit"),
        ("sm_90a compute_90a", "fails fails fails native fails fails fails fails"),
        ("compute_100a", "fails fails fails fails jit fails fails fails"),
        ("compute_100f", "fails fails fails fails jit jit fails fails"),
        ("sm_100f", "fails fails fails fails native native fails fails"),
    ],
)
def test_which_image_fits(glowplug, tmp_path, images, expected):
    assert verdicts(glowplug, fatbin(tmp_path / "code", images), "80,86,87,90,100,103,110,120") == expected


@pytest.mark.parametrize("arch", ["75", "90", "90a", "100f", "120a"])
def test_lone_cubins_and_ptx_are_known_by_content(glowplug, tmp_path, arch):
    (tmp_path / "a.txt").write_text("/* licence\n" * 500 + "*/" + ptx_text(arch), newline="\r\n")
    call(tool("ptxas"), f"-arch=sm_{arch}", tmp_path / "a.txt", "-o", tmp_path / "b.dat")
    files = inspect_json(glowplug, tmp_path / "a.txt", tmp_path / "b.dat", "--gpu", arch)["files"]
    assert [file["images"] for file in files] == [
        [{"kind": kind, "arch": f"sm_{arch}", "count": 1}] for kind in ("ptx", "cubin")
    ]
    assert [list(file["verdicts"].values()) for file in files] == [["jit"], ["native"]]


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_compressed_images_are_looked_into(glowplug, tmp_path, mode):
    options = [f"--compress-mode={mode}", "--compress-all"]
    assert details(glowplug, fatbin(tmp_path / "a", "sm_80", options=options), 90)["missing_kernels"] == ["fill"]
    assert verdicts(glowplug, fatbin(tmp_path / "b", "sm_80", kernel=None, options=options), "90") == "none"
    amount = details(glowplug, fatbin(tmp_path / "c", "compute_80", options=options), 90)["ptx_bytes"]
    assert amount == pytest.approx(len(ptx_text("80")), rel=0.25)


def test_ptx_that_is_too_new_for_the_driver(glowplug, tmp_path):
    path = library(tmp_path / "lib.so", "compute_80", isa="8.4")
    assert verdicts(glowplug, path, "90", "--driver", "550.54.14") == "jit"
    assert details(glowplug, path, 90, "--driver", "12.2")["error"]["code"] == 222
    text = run_inspect(glowplug, path, "--gpu", "H100", "--driver", "535.104.05").stdout
    assert "CUDA error 222: the provided PTX was compiled with an unsupported toolchain" in text
    assert "Driver 550.54.14 or later runs it on sm_90 as it is." in text


def test_a_toolkit_that_is_too_new_for_the_driver(glowplug, tmp_path):
    path = library(tmp_path / "lib.so", "sm_80")
    assert details(glowplug, path, 80, "--driver", "570")["error"]["code"] == 35
    text = run_inspect(glowplug, path, "--gpu", "P100", "--driver", "390.46").stdout
    assert "built with CUDA 13.0, but driver 390.46 runs CUDA up to 9.1. Use CUDA 8.0 to 9.1." in text
    assert 'export TORCH_CUDA_ARCH_LIST="6.0+PTX"' in text
    assert "No one toolkit will do" in run_inspect(glowplug, path, "--gpu", "K80,H100,B200").stdout


@pytest.mark.parametrize(
    ("containers", "verdict", "missing"),
    [
        (["sm_86", ("sm_75", None)], "native", []),
        (["sm_86", ("compute_75", None)], "native", []),
        (["sm_80 sm_90", "sm_90a"], "native", ["kernel_1"]),
        (["sm_75 sm_80", "sm_75 sm_80", "sm_75"], "native", ["kernel_2"]),
        ([("sm_75", "same"), ("sm_80", "same")], "native", []),
        (["sm_86", "compute_75"], "jit", []),
        (["sm_75 sm_80", "sm_75"], "fails", ["kernel_1"]),
        (["sm_80", "sm_80", "sm_75 sm_90"], "fails", ["kernel_2"]),
    ],
)
def test_containers_that_differ(glowplug, tmp_path, containers, verdict, missing):
    path = library(tmp_path / "lib.so", *containers)
    assert verdicts(glowplug, path, "86") == verdict
    assert details(glowplug, path, 86)["missing_kernels"] == missing
    text = run_inspect(glowplug, path, "--gpu", "86").stdout
    assert [line.split()[1] for line in text.splitlines() if "lacks" in line] == missing


def test_a_kernel_that_only_returns_decides_nothing_beside_real_ones(glowplug, tmp_path):
    """cuDNN has one, with machine code for all but the oldest GPU that it supports."""
    sources = {"real": (SOURCE, "sm_75 sm_80"), "empty": ("__global__ void nop() {}", "sm_80 compute_75")}
    for name, (source, images) in sources.items():
        (tmp_path / f"{name}.cu").write_text(source)
        call(tool("nvcc"), "-fatbin", *gencode(images), f"{name}.cu", cwd=tmp_path)
    (tmp_path / "both").write_bytes(b"".join(path.read_bytes() for path in tmp_path.glob("*.fatbin")))
    assert verdicts(glowplug, tmp_path / "both", "75,90") == "native fails"
    assert verdicts(glowplug, tmp_path / "empty.fatbin", "75") == "jit"


def test_a_driver_newer_than_the_table_gets_a_note(glowplug, tmp_path):
    path = fatbin(tmp_path / "code", "sm_80")
    report = inspect_json(glowplug, path, "--gpu", "A100", "--driver", "13.9")
    assert report["verdicts"] == {"sm_80": "native"}
    assert report["notes"][0].startswith("The driver for CUDA 13.9 is newer than glowplug knows")
    assert report["notes"][0] in run_inspect(glowplug, path, "--gpu", "A100", "--driver", "13.9").stdout


def test_of_embedded_containers_the_best_decides(glowplug, tmp_path):
    path = library(tmp_path / "lib.so", "sm_80", "sm_90", "compute_80", section=".rodata")
    assert verdicts(glowplug, path, "75,80,90,130") == "fails native native jit"
    (file,) = inspect_json(glowplug, path, "--gpu", "80")["files"]
    assert file["embedded_images"] == file["images"]


def test_aarch64(glowplug, tmp_path):
    path = library(tmp_path / "lib.so", "sm_87")
    content = path.read_bytes()
    path.write_bytes(content[:18] + b"\xb7\0" + content[20:])  # the two machines' files differ in nothing else we read
    assert verdicts(glowplug, path, "Jetson AGX Orin,RTX 4090") == "native fails"


def test_the_worst_file_decides_unless_it_is_optional(glowplug, tmp_path):
    library(tmp_path / "libmain.so", "sm_75 sm_80 compute_80")
    optional = library(tmp_path / "libcusparseLt.so.0", "sm_80")
    assert verdicts(glowplug, tmp_path, "75,80,90") == "native native jit"
    assert verdicts(glowplug, optional, "75") == "fails"
    library(tmp_path / "libextension.so", "sm_80")
    assert verdicts(glowplug, tmp_path, "75,80,90") == "fails native fails"


def test_require_is_a_gate(glowplug, tmp_path):
    path = library(tmp_path / "lib.so", "sm_80 compute_80")
    statuses = {
        gpu: [
            run_inspect(glowplug, path, "--gpu", gpu, *gate).returncode
            for gate in ([], ["--require=runs"], ["--require=native"])
        ]
        for gpu in ("80", "80,90", "75")
    }
    assert statuses == {"80": [0, 0, 0], "80,90": [0, 0, 1], "75": [0, 1, 1]}
    report = inspect_json(glowplug, library(tmp_path / "cpu.so"), "--gpu", "80", "--require", "runs", status=1)
    assert report["verdicts"] == {"sm_80": "none"}


def test_the_suggested_flags_give_native_code(glowplug, tmp_path):
    gpus = "T4; nvidia a40, 9.0"
    fix = inspect_json(glowplug, library(tmp_path / "old.so", "sm_80"), "--gpu", gpus)["fix"]
    assert fix["TORCH_CUDA_ARCH_LIST"] == "7.5;8.6;9.0+PTX"
    assert fix["CMAKE_CUDA_ARCHITECTURES"] == "75-real;86-real;90"
    (tmp_path / "k.cu").write_text(SOURCE)
    call(tool("nvcc"), "-fatbin", *shlex.split(fix["gencode"]), "k.cu", cwd=tmp_path)
    assert inspect_json(glowplug, tmp_path / "k.fatbin", "--gpu", gpus, "--require", "native")["fix"] is None


@without_gpu
def test_with_no_gpu_there_is_a_matrix(glowplug, tmp_path):
    path = library(tmp_path / "lib.so", "sm_86 compute_86")
    _, heading, row, *_ = run_inspect(glowplug, path).stdout.splitlines()
    cells = {name: row[heading.index(name) :].split()[0] for name in heading.split()}
    assert cells == inspect_json(glowplug, path)["verdicts"]
    assert [cells[name] for name in ("sm_61", "sm_89", "sm_120")] == ["fails", "native", "jit"]
    refused = run_inspect(glowplug, path, "--require", "native")
    assert (refused.returncode, "--require needs --gpu" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--gpu=Z9", "not a GPU"),
        ("--gpu=ampere", "sm_80 (A100) or sm_86"),
        ("--gpu=,", "no GPU"),
        ("--driver=x", "not a driver"),
    ],
)
def test_bad_usage(glowplug, option, message):
    done = run_inspect(glowplug, glowplug, option)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    "gpus",
    ["T4\rRTX 4090", "7.5,\xa08.9", "\x1b[31m7.5\x1b[0m;89", "name, compute_cap\nTesla T4, 7.5\r\nNVIDIA L4, 8.9"],
)
def test_a_pasted_list_of_gpus(glowplug, tmp_path, gpus):
    assert list(inspect_json(glowplug, tmp_path, "--gpu", gpus)["verdicts"]) == ["sm_75", "sm_89"]


@pytest.mark.parametrize("gpus", ["Tesla T4 or RTX 4090", "T4/L4", "sm_75 GeForce RTX 4090"])
def test_two_gpus_in_one_name_are_not_taken_for_one(glowplug, tmp_path, gpus):
    done = run_inspect(glowplug, tmp_path, "--gpu", gpus)
    assert (done.returncode, "sm_75" in done.stderr, "sm_89" in done.stderr) == (2, True, True)


def test_a_size_of_memory_is_no_gpu(glowplug, tmp_path):
    assert list(inspect_json(glowplug, tmp_path, "--gpu", "GH200 480GB")["verdicts"]) == ["sm_90"]


def test_the_advice_where_just_one_toolkit_will_do(glowplug, tmp_path):
    path = fatbin(tmp_path / "code", "sm_75")
    assert inspect_json(glowplug, path, "--gpu", "K80,H100")["fix"]["advice"][0].endswith("Use CUDA 11.8.")
