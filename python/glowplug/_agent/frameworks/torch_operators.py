"""From torch's execution trace to a short list of distinct calls.

Each call is a JSON array: [schema name, whether backward made it, arguments]. A tensor argument is
{"dtype", "device", "shape", "strides"}, with an "offset" if it is not aligned, and a device is {"device"}.

The first item is the object of settings: those of torch_settings.py, and
  "search"  1 if cudnn.benchmark was on for every convolution. With "benchmark" alone, it was on for some;
  "limits"  the sizes of each context's printf buffer and heap;
  "triton"  1 if the run launched a Triton kernel;
  "traced"  the modules that torch.compile went through;
  "early"   a call that the program made before it started CUDA, and that a rehearsal would spoil.
Any but "deterministic", "benchmark" and "enabled" may be missing.
"""

from __future__ import annotations

import sys
from typing import Any

SETTINGS_MARK = b"\nglowplug settings "
MOST_CALLS = 3000
# For the arguments of one call, and for its results. Capping the allocator would change which cuDNN plan is kept.
LARGEST_CALL_BYTES = 512 << 20
# A loop over growing shapes loads nothing new after the first few.
MOST_SHAPES_OF_ONE_OPERATOR = 64
# Each shape of these has a plan of its own.
MOST_CONVOLUTIONS = 256
# Kernels and cuDNN's plans are chosen by alignment, up to this many bytes.
ALIGNMENT = 32
# These act outside the process, stop the device, or only rearrange what they are given.
NEVER_REHEARSED = (
    *("aten::_assert", "aten::_functional_assert", "aten::_print", "aten::from_file", "aten::save", "aten::warn"),
    *("aten::record_stream", "aten::set_", "aten::resize", "aten::pin_memory", "aten::_pin_memory", "aten::is_pinned"),
    *("aten::as_strided", "aten::_cufft_", "aten::manual_seed"),
)
# Only the calls within these are rehearsed. The first two groups choose by switches that a program flips as it goes.
# The RNNs would make cuDNN's dropout state, which torch keeps and seeds from the program's generator, and packing
# takes its lengths from data.
WRAPPERS = {
    *("conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "convolution"),
    *("_convolution_mode", "scaled_dot_product_attention"),
    *("lstm", "gru", "rnn_tanh", "rnn_relu"),
    *("_pack_padded_sequence", "_pack_padded_sequence_backward", "_pad_packed_sequence"),
}
# These run the same kernels over lists of any size, and a model's worth of tensors would be too large.
OVER_LISTS = ("aten::_foreach_", "aten::_amp_foreach_", "aten::_fused_adam", "aten::_fused_sgd", "aten::_fused_adagrad")
LONGEST_LIST, LONGEST_TENSOR_IN_LIST = 4, 1024
# Operators that talk to other processes.
COLLECTIVES = ("c10d", "symm_mem", "nccl", "nvshmem", "fsdp", "dtensor")
# The place of `benchmark` among the arguments of aten::_convolution.
BENCHMARK_ARGUMENT = 9
DTYPES = {
    "float": "float32",
    "double": "float64",
    "c10::Half": "float16",
    "c10::BFloat16": "bfloat16",
    "long int": "int64",
    "long": "int64",
    "int": "int32",
    "short int": "int16",
    "short": "int16",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short unsigned int": "uint16",
    "unsigned short": "uint16",
    "unsigned int": "uint32",
    "long unsigned int": "uint64",
    "unsigned long": "uint64",
    "bool": "bool",
    "c10::complex<c10::Half>": "complex32",
    "c10::complex<float>": "complex64",
    "c10::complex<double>": "complex128",
}


def json() -> Any:
    """torch imports it, so a spare has it at hand."""
    return sys.modules["json"]


def ending(settings: dict[str, Any]) -> bytes:
    """What to put at the end of the record."""
    return SETTINGS_MARK + repr(settings).replace("'", '"').encode()  # the program may have hidden or patched json


def settings_in(operators: list[str]) -> dict[str, Any]:
    return dict(json().loads(operators[0])) if operators else {}


def name_of(call: str) -> str:
    return call.split('"', 2)[1]


def is_wrapper(name: str) -> bool:
    return name.startswith("aten::") and name[len("aten::") :].partition(".")[0] in WRAPPERS


def makes_plan(call: str) -> bool:
    return "conv" in name_of(call).replace("convert", "")


def is_tensor(value: Any) -> bool:
    """In a trace it is [id, storage, offset, elements, element size, device]."""
    return isinstance(value, list) and list(map(type, value)) == [int] * 5 + [str]


def tensors_in(value: Any) -> list[Any]:
    if is_tensor(value):
        return [value]
    return [tensor for item in value for tensor in tensors_in(item)] if isinstance(value, list) else []


def dtype_of(kind: str) -> str:
    name = kind[len("Tensor(") : -1]
    return name[len("c10::") :].lower() if name.startswith("c10::Float") else DTYPES[name]


def describe(kind: str, value: Any, shape: Any, strides: Any, current: str, devices: set[str]) -> Any:
    """Raises KeyError for an argument that cannot be made again. Adds the devices that it names to `devices`."""
    if kind.startswith("GenericList["):
        kinds = kind[len("GenericList[") : -1].split(",")
        return [describe(*item, current, devices) for item in zip(kinds, value, shape, strides)]
    if kind.startswith("Tensor(nullptr") or kind in ("None", "Generator"):
        return None
    if kind.startswith("Tensor("):
        devices.add(value[5])
        tensor = {"dtype": dtype_of(kind), "device": value[5], "shape": shape, "strides": strides}
        offset = value[2] % max(1, ALIGNMENT // max(1, value[4]))
        return {**tensor, "offset": offset} if offset else tensor
    if kind == "Device":
        device = current if value == "cuda" else value
        devices.add(device)
        return {"device": device}
    converters: dict[str, Any] = {"Int": int, "Bool": bool, "Double": float, "String": str}
    return converters[kind](value)


def shortened(argument: Any) -> Any:
    """An argument of an operator over lists. Tensors at the same place in two lists still match."""

    def flat(item: Any) -> Any:
        if not isinstance(item, dict) or not item.get("shape"):
            return item
        elements = 1
        for size in item["shape"]:
            elements = min(elements * size, LONGEST_TENSOR_IN_LIST)
        return {"dtype": item["dtype"], "device": item["device"], "shape": [elements], "strides": [1]}

    return [flat(item) for item in argument[:LONGEST_LIST]] if isinstance(argument, list) else argument


def is_self_contained(name: str, arguments: list[Any]) -> bool:
    """Of an extension's operator. A string may name a file or a group, and a large number may be an address."""
    flat = [item for argument in arguments for item in (argument if isinstance(argument, list) else [argument])]
    return not any(word in name.partition("::")[0] for word in COLLECTIVES) and not any(
        isinstance(item, str) or (isinstance(item, int) and abs(item) >= 1 << 32) for item in flat
    )


def arguments_of(node: Any, name: str, device_type: str) -> list[Any] | None:
    """None if the call is not to be rehearsed."""
    inputs, results = node["inputs"], tensors_in(node["outputs"]["values"])
    is_over_lists = name.startswith(OVER_LISTS)
    if not is_over_lists and sum(result[3] * result[4] for result in results) > LARGEST_CALL_BYTES:
        return None
    # A plain "cuda" meant the GPU that was current, which is where the result lies.
    current = next((result[5] for result in results if result[5].startswith("cuda:")), "unknown")
    devices: set[str] = set()
    try:
        columns = zip(inputs["types"], inputs["values"], inputs["shapes"], inputs["strides"])
        arguments = [describe(*argument, current, devices) for argument in columns]
    except (KeyError, ValueError, TypeError, IndexError):
        return None
    types = {device.partition(":")[0] for device in devices}
    if device_type not in types or not types <= {device_type, "cpu"}:
        return None
    if not name.startswith("aten::") and not is_self_contained(name, arguments):
        return None
    return list(map(shortened, arguments)) if is_over_lists else arguments


def nodes_of(trace: bytes) -> list[Any]:
    """The file is cut short if the program crashed, and torch does not escape every string, so take what parses."""
    text = trace.decode("utf-8", "replace")
    decoder = json().JSONDecoder()
    nodes = []
    position = text.find('"id": ')
    while position >= 0:
        try:
            node, position = decoder.raw_decode(text, text.rindex("{", 0, position))
            nodes.append(node)
        except ValueError:
            position += 1
        position = text.find('"id": ', position)
    return nodes


def schema_name(node: Any) -> str:
    return str(next((item["value"] for item in node["attrs"] if item["name"] == "op_schema"), "")).partition("(")[0]


def distinct_calls(record: bytes, device_type: str) -> list[str]:
    """Nested calls are kept too: under autocast or a custom function, only they show what really ran."""
    trace, _, written = record.partition(SETTINGS_MARK)
    # With no word of the settings, assume the ones under which no plan is kept.
    settings = json().loads(written) if written else {"deterministic": 0, "benchmark": 1, "enabled": 1}
    nodes = [node for node in nodes_of(trace) if "strides" in node.get("inputs", ()) and "attrs" in node]
    # Autocast calls an operator again from within itself, with the types that it really runs on.
    called_within = {(node["ctrl_deps"], schema_name(node)) for node in nodes}
    in_backward = set()
    calls: dict[str, None] = {}
    shapes_seen: dict[tuple[str, bool], int] = {}
    benchmark_values = {bool(settings["benchmark"])}
    for node in sorted(nodes, key=lambda node: node["id"]):
        if node["name"].startswith("autograd::engine::") or node["ctrl_deps"] in in_backward:
            in_backward.add(node["id"])
        name, is_backward = schema_name(node), node["id"] in in_backward
        if "::" not in name or name.startswith(NEVER_REHEARSED) or is_wrapper(name):
            continue
        arguments = None if (node["id"], name) in called_within else arguments_of(node, name, device_type)
        if arguments is None:
            continue
        if name == "aten::_convolution":
            benchmark_values.add(arguments[BENCHMARK_ARGUMENT])
        call = json().dumps([name, is_backward, arguments])
        count = shapes_seen.get((name, is_backward), 0)
        most = MOST_CONVOLUTIONS if makes_plan(call) else MOST_SHAPES_OF_ONE_OPERATOR
        if call not in calls and count < most and len(calls) < MOST_CALLS:
            shapes_seen[name, is_backward] = count + 1
            calls[call] = None
    settings["benchmark"] = int(True in benchmark_values)
    settings["search"] = int(bool(written) and benchmark_values == {True})
    return [json().dumps(settings), *calls] if calls or "early" in settings else []
