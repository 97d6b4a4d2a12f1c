"""The ways to call a session, each as a function of no arguments that returns the outputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .creation import Settings
from .runtime import onnxruntime

Call = Callable[[], list[Any]]

# Types that numpy lacks, by ONNX's number for each.
_ONNX_TYPES = {
    "tensor(bfloat16)": 16,
    "tensor(float8e4m3fn)": 17,
    "tensor(float8e4m3fnuz)": 18,
    "tensor(float8e5m2)": 19,
    "tensor(float8e5m2fnuz)": 20,
    "tensor(uint4)": 21,
    "tensor(int4)": 22,
}

# Each session's binding and input buffers, which all of its feeds share.
_fixed: WeakKeyDictionary[Any, tuple[Any, dict[str, Any]]] = WeakKeyDictionary()


def prepare(session: Any, settings: Settings, feeds: dict[str, Any]) -> Call:
    device = settings["device"]
    if settings["fixed_buffers"]:
        return _with_fixed_buffers(session, feeds, device)
    if settings["io_binding"]:
        return _bound(session, feeds, device, settings["state"])
    if any(info.type in _ONNX_TYPES for info in (*session.get_inputs(), *session.get_outputs())):
        return _with_ort_values(session, feeds)
    return lambda: session.run(None, feeds)


def _with_ort_values(session: Any, feeds: dict[str, Any]) -> Call:
    types = {info.name: _ONNX_TYPES.get(info.type) for info in session.get_inputs()}
    ort = onnxruntime()
    values = {
        name: ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array, types[name])
        if types.get(name)
        else ort.OrtValue.ortvalue_from_numpy(array)
        for name, array in feeds.items()
    }
    return lambda: session.run_with_ort_values(None, values)


def _bound(session: Any, feeds: dict[str, Any], device: str, state: dict[str, str]) -> Call:
    """IOBinding. State stays on the device; all else crosses on each call, as it must in use."""
    binding = session.io_binding()
    names = [info.name for info in session.get_outputs()]
    resident = {name: _on_device(feeds[name], device) for name in state.values()}

    def call() -> list[Any]:
        for name, array in feeds.items():
            if name in resident:
                binding.bind_ortvalue_input(name, resident[name])
            else:
                binding.bind_cpu_input(name, array)
        for name in names:
            binding.bind_output(name, device if name in state else "cpu")
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        outputs = binding.get_outputs()
        for name, value in zip(names, outputs):
            # A key-value cache grows, and feeding it back would change the shapes being timed.
            if name in state and value.shape() == resident[state[name]].shape():
                resident[state[name]] = value
        return list(outputs)

    return call


def _with_fixed_buffers(session: Any, feeds: dict[str, Any], device: str) -> Call:
    """A CUDA graph replays the addresses that it captured, so the buffers must never move."""
    if session not in _fixed:
        binding = session.io_binding()
        buffers = {name: _on_device(feeds[name].copy(), device) for name in feeds}
        for name, buffer in buffers.items():
            binding.bind_ortvalue_input(name, buffer)
        for info in session.get_outputs():
            binding.bind_output(info.name, device)
        _fixed[session] = binding, buffers
    binding, buffers = _fixed[session]

    def call() -> list[Any]:
        for name, buffer in buffers.items():
            buffer.update_inplace(feeds[name])
        session.run_with_iobinding(binding)
        return list(binding.copy_outputs_to_cpu())

    return call


def _on_device(array: Any, device: str) -> Any:
    return onnxruntime().OrtValue.ortvalue_from_numpy(array, device, 0)


def as_numpy(output: Any) -> Any:
    """None for an output whose type numpy lacks, other than bfloat16, which widens exactly."""
    if not isinstance(output, onnxruntime().OrtValue):
        return output
    if output.data_type() == "tensor(bfloat16)":
        import ctypes

        data = ctypes.string_at(output.data_ptr(), 2 * int(np.prod(output.shape())))
        widened = np.frombuffer(data, np.uint16).astype(np.uint32) << 16
        return widened.view(np.float32).reshape(output.shape())
    return None if output.data_type() in _ONNX_TYPES else output.numpy()
