"""The few driver calls that make a device's primary context, which every CUDA library then shares."""

from __future__ import annotations

import ctypes

from glowplug import StartError

NOT_INSTALLED = "the NVIDIA driver's libcuda.so.1 is not installed"
NOTHING_TO_START = {34: "libcuda is a stub, not a driver", 100: "the driver sees no GPU"}


def make_context(ordinal: int) -> str:
    """Returns why there is no GPU to start, or "". ctypes lets go of the interpreter's lock during each call."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return NOT_INSTALLED

    def check(call: str, code: int) -> None:
        if code == 0:
            return
        text = ctypes.c_char_p()
        if hasattr(cuda, "cuGetErrorString"):
            cuda.cuGetErrorString(code, ctypes.byref(text))
        meaning = f" ({text.value.decode()})" if text.value else ""
        advice = "`glowplug doctor` looks for the cause."
        raise StartError(f"{call} failed for device {ordinal} with error {code}{meaning}. {advice}", code)

    code = cuda.cuInit(0)
    if code in NOTHING_TO_START:
        return NOTHING_TO_START[code]
    check("cuInit", code)
    device, context = ctypes.c_int(), ctypes.c_void_p()
    check("cuDeviceGet", cuda.cuDeviceGet(ctypes.byref(device), ordinal))
    check("cuDevicePrimaryCtxRetain", cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
    check("cuCtxSetCurrent", cuda.cuCtxSetCurrent(context))
    return ""
