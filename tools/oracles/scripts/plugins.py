"""Registers the provider that is installed as a package of its own, if there is one."""

import importlib
import importlib.util
from functools import cache
from typing import Any

import onnxruntime

_PACKAGE = "onnxruntime_ep_webgpu"


@cache
def plugin_devices(provider: str) -> list[Any]:
    """One device, or none for a provider that is built in."""
    if importlib.util.find_spec(_PACKAGE) is None:
        return []
    library = importlib.import_module(_PACKAGE).get_library_path()
    onnxruntime.register_execution_provider_library(_PACKAGE, library)
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider][:1]
