"""Reads a model's bytes with its large tensors turned into references to the file itself.

onnx.load needs twice a model's size in memory. This walks protobuf's wire format instead, and
seeks past the weights.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from onnx import ModelProto, StringStringEntryProto, TensorProto

from ortdoctor.model.limits import MAX_NESTING

IN_MODEL_FILE = "\0model"
"""The location of a tensor that lies in the model file. No real file can have this name."""

_SMALL_BYTES = 1024
# Shape inference reads index tensors, such as a long Split's sizes, and only from inside the model.
_SMALL_INDEX_BYTES = 64 * 1024

# The fields that can lead to a tensor, by message and field number.
_CHILDREN: dict[str, dict[int, str]] = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 10: "tensor", 6: "graph", 11: "graph"},
    "tensor": {},
}
_DATA_TYPE_FIELD = 2
# raw_data, and packed float_data and double_data, which have the same bytes.
_DATA_FIELDS = (9, 4, 10)
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}


@dataclass(frozen=True, eq=False)
class Skeleton:
    """A model whose large tensors are references to files in `data_folder`."""

    proto: ModelProto
    data_folder: Path


class MalformedError(Exception):
    """The bytes are not a protobuf message."""


class TooDeepError(MalformedError):
    pass


class TruncatedError(MalformedError):
    def __init__(self, expected_bytes: int) -> None:
        self.expected_bytes = expected_bytes


def read_skeleton(file: BinaryIO, file_bytes: int) -> bytes:
    file.seek(0)
    return _message(file, "model", file_bytes, 0)


def _message(file: BinaryIO, kind: str, end: int, nesting: int) -> bytes:
    if nesting > MAX_NESTING + 1:
        raise TooDeepError
    parts: list[bytes] = []
    spans: list[tuple[int, int, int]] = []
    small_bytes = _SMALL_BYTES
    while file.tell() < end:
        key = _read_varint(file)
        number, wire_type = divmod(key, 8)
        if wire_type == _VARINT:
            value = _read_varint(file)
            parts += _varint(key), _varint(value)
            if kind == "tensor" and number == _DATA_TYPE_FIELD and value == TensorProto.INT64:
                small_bytes = _SMALL_INDEX_BYTES
        elif wire_type in _FIXED_WIDTHS:
            parts += _varint(key), file.read(_FIXED_WIDTHS[wire_type])
        elif wire_type == _LENGTH_DELIMITED:
            length = _read_varint(file)
            start = file.tell()
            if start + length > end:
                cut_short = kind == "model" and parts
                raise TruncatedError(start + length) if cut_short else MalformedError
            if kind == "tensor" and number in _DATA_FIELDS:
                spans.append((key, start, length))
                file.seek(start + length)
                continue
            if length >= _SMALL_BYTES and (child := _CHILDREN[kind].get(number)):
                payload = _message(file, child, start + length, nesting + (child == "graph"))
            else:
                payload = file.read(length)
            parts += _varint(key), _varint(len(payload)), payload
        else:
            raise MalformedError
    if file.tell() != end:
        raise MalformedError
    if spans:
        parts += _tensor_data(file, spans, small_bytes)
        file.seek(end)
    return b"".join(parts)


def _tensor_data(
    file: BinaryIO, spans: list[tuple[int, int, int]], small_bytes: int
) -> list[bytes]:
    """A reference to the data if it is one large span, and otherwise the data itself."""
    _, start, length = spans[0]
    if len(spans) == 1 and length >= small_bytes:
        entries = {"location": IN_MODEL_FILE, "offset": start, "length": length}
        external = [StringStringEntryProto(key=key, value=str(entries[key])) for key in entries]
        reference = TensorProto(external_data=external, data_location=TensorProto.EXTERNAL)
        return [reference.SerializeToString()]
    parts: list[bytes] = []
    for key, start, length in spans:
        file.seek(start)
        parts += _varint(key), _varint(length), file.read(length)
    return parts


def _read_varint(file: BinaryIO) -> int:
    value = shift = 0
    while shift < 70 and (byte := file.read(1)):
        if byte[0] < 0x80:
            return value | byte[0] << shift
        value |= (byte[0] & 0x7F) << shift
        shift += 7
    raise MalformedError


@lru_cache(maxsize=1024)
def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
