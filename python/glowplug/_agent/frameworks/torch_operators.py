"""From torch's execution trace to a short list of distinct calls.

Each call is a JSON array: [schema name, whether backward made it, arguments]. A tensor argument is
{"dtype", "device", "shape", "strides"}, and a device is {"device"}. The first item is the object of settings.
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
# These act outside the process, stop the device, or only rearrange what they are given.
NEVER_REHEARSED = (
    *("aten::_assert", "aten::_functional_assert", "aten::_print", "aten::from_file", "aten::save", "aten::warn"),
    *("aten::record_stream", "aten::set_", "aten::resize", "aten::pin_memory", "aten::_pin_memory", "aten::is_pinned"),
    *("aten::as_strided", "aten::_cufft_", "aten::_cudnn_init_dropout_state", "aten::manual_seed"),
)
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
    "bool": "bool",
    "c10::complex<float>": "complex64",
    "c10::complex<double>": "complex128",
}


def json() -> Any:
    """torch imports it, so a spare has it at hand."""
    return sys.modules["json"]


def settings_of(torch: Any) -> bytes:
    """What to put at the end of the record. cuDNN's choice of plan depends on these."""
    is_deterministic = torch._C._get_cudnn_deterministic() or torch._C._get_deterministic_algorithms()
    values = is_deterministic, torch._C._get_cudnn_benchmark(), torch._C._get_cudnn_enabled()
    return SETTINGS_MARK + b'{"deterministic": %d, "benchmark": %d, "enabled": %d}' % values


def bytes_in(value: Any) -> int:
    """Of the tensors in a node's values, each of which is [id, storage, offset, elements, element size, device]."""
    if not isinstance(value, list):
        return 0
    is_tensor = list(map(type, value)) == [int] * 5 + [str]
    return int(value[3] * value[4]) if is_tensor else sum(map(bytes_in, value))


def leaves_convolution_plans(operators: list[str]) -> bool:
    return bool(operators) and '"benchmark": 0' in operators[0] and any("conv" in call for call in operators[1:])


def describe(kind: str, value: Any, shape: Any, strides: Any, devices: set[str]) -> Any:
    """Raises KeyError for an argument that cannot be made again. Adds the devices that it names to `devices`."""
    if kind.startswith("GenericList["):
        kinds = kind[len("GenericList[") : -1].split(",")
        return [describe(*item, devices) for item in zip(kinds, value, shape, strides)]
    if kind.startswith("Tensor(nullptr") or kind in ("None", "Generator"):
        return None
    if kind.startswith("Tensor("):
        devices.add(value[5])
        return {"dtype": DTYPES[kind[len("Tensor(") : -1]], "device": value[5], "shape": shape, "strides": strides}
    if kind == "Device":
        devices.add(value)
        return {"device": value}
    converters: dict[str, Any] = {"Int": int, "Bool": bool, "Double": float, "String": str}
    return converters[kind](value)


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


def distinct_calls(record: bytes, device_type: str) -> list[str]:
    """Nested calls are kept too: under autocast or a custom function, only they show what really ran."""
    trace, _, settings = record.partition(SETTINGS_MARK)
    nodes = [node for node in nodes_of(trace) if "strides" in node.get("inputs", ()) and "attrs" in node]
    in_backward = set()
    calls: dict[str, None] = {}
    shapes_seen: dict[tuple[str, bool], int] = {}
    for node in sorted(nodes, key=lambda node: node["id"]):
        if node["name"].startswith("autograd::engine::") or node["ctrl_deps"] in in_backward:
            in_backward.add(node["id"])
        schema = next((item["value"] for item in node["attrs"] if item["name"] == "op_schema"), "")
        name, is_backward = schema.partition("(")[0], node["id"] in in_backward
        if not name.startswith("aten::") or name.startswith(NEVER_REHEARSED):
            continue
        if sum(map(bytes_in, node["outputs"]["values"])) > LARGEST_CALL_BYTES:
            continue
        inputs = node["inputs"]
        devices: set[str] = set()
        try:
            columns = zip(inputs["types"], inputs["values"], inputs["shapes"], inputs["strides"])
            call = json().dumps([name, is_backward, [describe(*argument, devices) for argument in columns]])
        except (KeyError, ValueError, TypeError, IndexError):
            continue
        types = {device.partition(":")[0] for device in devices}
        count = shapes_seen.get((name, is_backward), 0)
        is_wanted = device_type in types and types <= {device_type, "cpu"} and count < MOST_SHAPES_OF_ONE_OPERATOR
        if is_wanted and call not in calls and len(calls) < MOST_CALLS:
            shapes_seen[name, is_backward] = count + 1
            calls[call] = None
    # With no word of the settings, assume the one under which no plan is kept.
    return [settings.decode() or '{"deterministic": 0, "benchmark": 1, "enabled": 1}', *calls] if calls else []
