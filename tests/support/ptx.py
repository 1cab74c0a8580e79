"""PTX that takes a driver a chosen amount of work to compile."""

import struct


def ptx_text(name, kernels=1, steps=1, extra="", isa="6.5"):
    step = "  sin.approx.f32 %f2, %f1;\n  div.rn.f32 %f1, %f2, %f1;\n  st.volatile.global.f32 [%rd1], %f1;\n"
    body = "  .reg .f32 %f<3>;\n  .reg .b64 %rd1;\n  ld.param.u64 %rd1, [data];\n  ld.global.f32 %f1, [%rd1];\n"
    body += step * steps + extra + "  ret;\n"
    entries = "".join(f".visible .entry {name}_{index}(.param .u64 data) {{\n{body}}}\n" for index in range(kernels))
    return f".version {isa}\n.target sm_75\n.address_size 64\n" + entries


def fat_binary(text):
    """A container that holds just this PTX."""
    major, minor = map(int, text.split()[1].split("."))
    payload = text.encode() + bytes(8 - len(text) % 8)
    entry = struct.pack("<HHIQIIHHIQQQQ", 1, 0x101, 64, len(payload), 0, 0, minor, major, 75, 0, 0x11, 0, 0) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry


def write_images(folder, count, **size):
    folder.mkdir(exist_ok=True)
    for index in range(count):
        (folder / f"k{index}.ptx").write_text(ptx_text(f"k{index}", **size))
    return folder
