"""Builds real GPU code for the tests of `glowplug inspect`, with NVIDIA's own tools."""

import collections
import functools
import json
import re
import shutil
import subprocess
from pathlib import Path

from support.machine import environment, has_gpu

KERNEL = """
.visible .entry {name}(.param .u64 out) {{
  .reg .b64 %rd<2>;
  ld.param.u64 %rd1, [out];
  st.u32 [%rd1], 1;
  ret;
}}
"""


@functools.lru_cache(maxsize=None)
def tool(name):
    """GPU machines are often offline, and have a toolkit of their own."""
    return (has_gpu() and shutil.which(name)) or str(environment("inspect") / "bin" / name)


def call(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def ptx_text(arch, kernel="fill", isa="9.0"):
    body = KERNEL.format(name=kernel) if kernel else ".visible .global .b8 table[4] = {1, 2, 3, 4};\n"
    return f"// A test's kernel.\n.version {isa}\n.target sm_{arch}\n.address_size 64\n{body}"


def fatbin(path, images, kernel="fill", isa="9.0", options=()):
    """One container. `images` reads like "sm_80 compute_80"; with no kernel it is a stub."""
    arguments = []
    for image in images.split():
        kind, arch = image.split("_")
        source = path.with_name(f"{path.name}.{image}.ptx")
        source.write_text(ptx_text(arch, kernel, isa))
        if kind == "sm":
            call(tool("ptxas"), f"-arch={image}", source, "-o", source.with_suffix(".cubin"))
            source.unlink()
            source = source.with_suffix(".cubin")
        arguments.append(f"--image3=kind={'elf' if kind == 'sm' else 'ptx'},sm={arch},file={source}")
    call(tool("fatbinary"), "-64", f"--create={path}", *options, *arguments)
    for argument in arguments:
        Path(argument.partition("file=")[2]).unlink()
    return path


def library(path, *containers, section=".nv_fatbin", link=(), isa="9.0", padding=0):
    """A shared library laid out as nvcc does it, in a hundredth of the time. A container is `images` or
    `(images, kernel)`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = ['.section .note.GNU-stack,""', ".data", f".fill {padding}", f'.section {section},"a"']
    parts = []
    for index, container in enumerate(containers):
        images, kernel = (container, f"kernel_{index}") if isinstance(container, str) else container
        parts.append(fatbin(path.with_name(f"part{index}"), images, kernel, isa))
        lines += [".balign 8", f'.incbin "{parts[-1]}"']
    options = ["-shared", f"-Wl,-soname,{path.name},--no-as-needed", "-o", path]
    call("gcc", "-x", "assembler", "-", "-x", "none", *options, *link, input="\n".join(lines) + "\n")
    for part in parts:
        part.unlink()
    return path


def gencode(images):
    """nvcc's options for "sm_80 compute_80"."""
    return [f"-gencode=arch=compute_{image.split('_')[1]},code={image}" for image in images.split()]


def run_inspect(glowplug, *arguments, **options):
    return subprocess.run([glowplug, "inspect", *map(str, arguments)], capture_output=True, text=True, **options)


def inspect_json(glowplug, *arguments, status=0, **options):
    done = run_inspect(glowplug, *arguments, "--json", **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def counted(images):
    """As cuobjdump lists them: without LTO-IR, and without the suffix `f` on cubins."""
    counts = collections.Counter()
    for image in images:
        if image["kind"] != "lto":
            counts[image["kind"], image["arch"].rstrip("f" if image["kind"] == "cubin" else "")] += image["count"]
    return counts


def cuobjdump_images(path, *options, program=None):
    done = subprocess.run(
        [program or tool("cuobjdump"), "-lelf", "-lptx", *options, path], capture_output=True, text=True
    )
    found = re.findall(r"^(?:ELF|PTX) file +\d+: .*\.(sm_\d+[af]?)\.(cubin|ptx)$", done.stdout, re.MULTILINE)
    # It takes an old cubin's flag for the suffix `a`, which no architecture before sm_90 has.
    return collections.Counter((kind, re.sub(r"^(sm_[1-8]\d)a$", r"\1", arch)) for arch, kind in found)
