"""PTX that takes a driver a chosen amount of work to compile."""


def ptx_text(name, kernels=1, steps=1, extra=""):
    step = "  sin.approx.f32 %f2, %f1;\n  div.rn.f32 %f1, %f2, %f1;\n  st.volatile.global.f32 [%rd1], %f1;\n"
    body = "  .reg .f32 %f<3>;\n  .reg .b64 %rd1;\n  ld.param.u64 %rd1, [data];\n  ld.global.f32 %f1, [%rd1];\n"
    body += step * steps + extra + "  ret;\n"
    entries = "".join(f".visible .entry {name}_{index}(.param .u64 data) {{\n{body}}}\n" for index in range(kernels))
    return ".version 6.5\n.target sm_75\n.address_size 64\n" + entries


def write_images(folder, count, **size):
    folder.mkdir(exist_ok=True)
    for index in range(count):
        (folder / f"k{index}.ptx").write_text(ptx_text(f"k{index}", **size))
    return folder
