"""The inputs that generated code makes up."""

from typing import NamedTuple

CSHARP_TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "Float16",
    "bool": "bool",
    "int8": "sbyte",
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "uint8": "byte",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong",
}


class Feed(NamedTuple):
    """A stand-in for one input."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    fill: int
