"""What the runtime's Python can see."""

from __future__ import annotations

import ctypes
import sys

from .runtime import plugin_devices


def search_path() -> list[str]:
    return [folder for folder in sys.path if folder]


def cuda_device() -> str:
    """The driver's name for device 0."""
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
    found = plugin_devices().get(provider)
    return str(found.device.type.name) if found else ""
