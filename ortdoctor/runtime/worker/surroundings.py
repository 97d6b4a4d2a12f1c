"""What the runtime's Python can see. Unlike its neighbours, it loads when onnxruntime does not."""

from __future__ import annotations

import ctypes
import sys


def search_path() -> list[str]:
    return [folder for folder in sys.path if folder]


def cuda_device() -> str:
    """The driver's name for device 0. Stub libraries can start CUDA, but have no name to give."""
    name = ctypes.create_string_buffer(256)
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        driver.cuInit(0)
        driver.cuDeviceGetName(name, len(name), 0)
    except (OSError, AttributeError):
        return ""
    return name.value.decode(errors="replace")


def plugin_device_type(provider: str) -> str:
    """CPU, GPU or NPU; or nothing for a provider that is built in."""
    from .runtime import plugin_devices

    found = plugin_devices().get(provider)
    return str(found.device.type.name) if found else ""
