"""Lists the graphics adapters on Windows, in the order that DirectML's device_id counts them."""

import ctypes
import itertools
import sys
import uuid
from contextlib import suppress
from ctypes import byref, c_int32, c_size_t, c_uint32, c_void_p

from ortdoctor.schema.environment import Adapter

assert sys.platform == "win32"

_FACTORY_INTERFACE = uuid.UUID("770aae78-f26f-4dba-a829-253c83d1b387").bytes_le
_DEVICE_INTERFACE = uuid.UUID("189819f1-1db6-4b57-be54-1821339b85f7").bytes_le

# Positions in the method tables of IUnknown, IDXGIAdapter1, IDXGIFactory1 and ID3D12Device.
_RELEASE, _GET_DESC1, _ENUM_ADAPTERS1, _CHECK_FEATURE_SUPPORT = 2, 10, 12, 13

_SOFTWARE_FLAG = 2
_FEATURE_LEVEL_11 = 0xB000
_ARCHITECTURE_FEATURE = 1
_BASIC_DRIVER_VENDOR = 0x1414
# Wine translates Direct3D, and makes up the name of a real card for a software driver.
_UNDER_WINE = hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")


class _Description(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_wchar * 128),
        ("vendor", c_uint32),
        ("other_ids", c_uint32 * 3),
        ("video_memory", c_size_t),
        ("system_memory", c_size_t * 2),
        ("luid", c_uint32 * 2),
        ("flags", c_uint32),
    )


class _Architecture(ctypes.Structure):
    _fields_ = (
        ("node", c_uint32),
        ("tile_based", c_int32),
        ("unified_memory", c_int32),
        ("cache_coherent", c_int32),
    )


def dxgi_adapters() -> list[Adapter]:
    factory, adapters = c_void_p(), []
    with suppress(OSError):
        ctypes.OleDLL("dxgi").CreateDXGIFactory1(_FACTORY_INTERFACE, byref(factory))
        for index in itertools.count():
            adapter = c_void_p()
            if not _call(factory, _ENUM_ADAPTERS1, index, byref(adapter)):
                break
            adapters.append(_describe(index, adapter))
            _call(adapter, _RELEASE)
        _call(factory, _RELEASE)
    return adapters


def _describe(index: int, adapter: c_void_p) -> Adapter:
    description = _Description()
    _call(adapter, _GET_DESC1, byref(description))
    flagged = bool(description.flags & _SOFTWARE_FLAG)
    software = flagged or description.vendor == _BASIC_DRIVER_VENDOR or _UNDER_WINE
    return Adapter(
        index=index,
        name=description.name,
        integrated=None if software else _shares_memory(adapter),
        software=software,
        memory_bytes=description.video_memory or None,
    )


def _shares_memory(adapter: c_void_p) -> bool | None:
    """DXGI has no flag for an integrated GPU, but Direct3D tells whether it uses the CPU's RAM."""
    device, architecture = c_void_p(), _Architecture()
    try:
        create = ctypes.OleDLL("d3d12").D3D12CreateDevice
        create(adapter, _FEATURE_LEVEL_11, _DEVICE_INTERFACE, byref(device))
    except OSError:
        return None
    query = (_ARCHITECTURE_FEATURE, byref(architecture), ctypes.sizeof(architecture))
    answered = _call(device, _CHECK_FEATURE_SUPPORT, *query)
    _call(device, _RELEASE)
    return bool(architecture.unified_memory) if answered else None


def _call(instance: c_void_p, position: int, *arguments: object) -> bool:
    """Call a COM method, and say whether it succeeded."""
    methods = ctypes.cast(instance, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]
    types = [c_uint32 if isinstance(argument, int) else c_void_p for argument in arguments]
    method = ctypes.WINFUNCTYPE(c_int32, c_void_p, *types)(methods[position])
    return bool(method(instance, *arguments) >= 0)
