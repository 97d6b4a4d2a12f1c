"""Write the operator schemas and kernels of the installed ONNX Runtime as JSON.

    python list_kernels.py PROVIDER OUT.json

The Python binding does not say which inputs and outputs a kernel keeps in host memory. They are
read from the two std::map<size_t, OrtMemType> in the C++ object behind it (x86-64, pybind11).
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

import onnxruntime
from plugins import plugin_devices

HOST_MEMORY = (-2, -1)  # OrtMemTypeCPUInput and OrtMemTypeCPUOutput.

# Byte offsets in std::map and in its tree nodes, for Microsoft's library and for GCC's.
WINDOWS = sys.platform == "win32"
MAP_BYTES, COUNT_AT, CHILDREN_AT = (16, 8, (0, 16)) if WINDOWS else (48, 40, (16, 24))
KEY_AT, VALUE_AT = 32, 40


def word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def native(kernel: Any) -> int:
    """The C++ object's address is the first field after the Python object's header."""
    return word(id(kernel) + 16)


def host_positions(map_address: int) -> list[int]:
    leaf = word(map_address) if WINDOWS else 0
    found, pending = [], [word(leaf + 8) if WINDOWS else word(map_address + 16)]
    while pending:
        if (node := pending.pop()) != leaf:
            pending += [word(node + child) for child in CHILDREN_AT]
            if ctypes.c_int32.from_address(node + VALUE_AT).value in HOST_MEMORY:
                found.append(word(node + KEY_AT))
    return sorted(found)


def input_map_offset(kernels: list[Any]) -> int:
    """Found from two known kernels: Expand reads one input on the host, and Shape writes there."""
    address = {kernel.op_name: native(kernel) for kernel in kernels}
    expand, shape = address["Expand"], address["Shape"]
    for offset in range(0, 400, 8):
        counts = [
            word(kernel + offset + at + COUNT_AT)
            for kernel in (expand, shape)
            for at in (0, MAP_BYTES)
        ]
        if counts == [1, 0, 0, 1] and host_positions(expand + offset) == [1]:
            return offset
    raise RuntimeError("KernelDef has a layout that this script does not know.")


def describe_kernel(kernel: Any, offset: int) -> dict[str, Any]:
    inputs = native(kernel) + offset
    return {
        "provider": kernel.provider,
        "domain": kernel.domain,
        "op_type": kernel.op_name,
        "versions": kernel.version_range,
        "types": kernel.type_constraints,
        "host_inputs": host_positions(inputs),
        "host_outputs": host_positions(inputs + MAP_BYTES),
    }


def describe_schema(schema: Any) -> dict[str, Any]:
    return {
        "domain": schema.domain,
        "op_type": schema.name,
        "since": schema.since_version,
        "inputs": [(formal.name, formal.typeStr) for formal in schema.inputs],
        "outputs": [(formal.name, formal.typeStr) for formal in schema.outputs],
    }


def main(provider: str, target: str) -> None:
    onnxruntime.disable_telemetry_events()
    binding = onnxruntime.capi._pybind_state
    kernels = binding.get_all_opkernel_def()
    if plugin_devices(provider):
        kernels = binding.get_registered_ep_kernel_defs(provider)
    offset = input_map_offset([kernel for kernel in kernels if kernel.provider == provider])
    listing = {
        "kernels": [describe_kernel(kernel, offset) for kernel in kernels],
        "schemas": [describe_schema(schema) for schema in binding.get_all_operator_schema()],
    }
    Path(target).write_text(json.dumps(listing), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
