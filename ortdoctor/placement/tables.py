"""The kernel tables in rules/providers/: what each release of a provider can run."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import msgspec
from onnx import defs

from ortdoctor.bundled import PROVIDER_TABLES
from ortdoctor.providers.registry import PROVIDERS, get_provider
from ortdoctor.releases import Release, release_of

TYPICAL_PROVIDER = next(one.id for one in PROVIDERS.values() if one.table_is_typical)


class Signature(NamedTuple):
    """All that decides whether a node has a kernel. An unknown or omitted type is None."""

    domain: str
    op_type: str
    opset: int
    inputs: tuple[str | None, ...]
    outputs: tuple[str | None, ...]

    def in_float32(self, *dtypes: str) -> "Signature":
        """With these types replaced."""
        inputs, outputs = (
            tuple("float32" if dtype in dtypes else dtype for dtype in side)
            for side in (self.inputs, self.outputs)
        )
        return self._replace(inputs=inputs, outputs=outputs)


class Constraint(msgspec.Struct, array_like=True, frozen=True, order=True):
    """The inputs and outputs that share a type, and the types allowed, with spaces between."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    dtypes: str

    def bound_type(self, signature: Signature) -> str | None:
        sides = ((self.inputs, signature.inputs), (self.outputs, signature.outputs))
        known = (dtypes[at] for positions, dtypes in sides for at in positions if at < len(dtypes))
        return next(filter(None, known), None)

    def admits(self, signature: Signature) -> bool:
        dtype = self.bound_type(signature)
        return dtype is None or dtype in self.dtypes.split()


class Kernel(msgspec.Struct, array_like=True, frozen=True, order=True):
    constraints: tuple[Constraint, ...]
    host_inputs: tuple[int, ...]
    host_outputs: tuple[int, ...]

    def admits(self, signature: Signature) -> bool:
        return all(constraint.admits(signature) for constraint in self.constraints)


PLAIN_KERNEL = Kernel((), (), ())


class Row(msgspec.Struct, array_like=True, frozen=True, order=True):
    """A kernel, with the first and last opset and release that it serves."""

    opsets: tuple[int, int]
    releases: tuple[Release, Release]
    kernel: Kernel

    def serves_opset(self, opset: int) -> bool:
        return self.opsets[0] <= opset <= self.opsets[1]

    def serves_release(self, release: Release) -> bool:
        return self.releases[0] <= release <= self.releases[1]


class TableFile(msgspec.Struct):
    versions: list[str]
    """The wheels that were read, oldest first."""
    operators: dict[str, msgspec.Raw]
    """Lists of rows, decoded only for the operators that a model has."""


def operator_key(domain: str, op_type: str) -> str:
    return f"{domain}.{op_type}" if domain else op_type


@cache
def _onnx_schema(signature: Signature) -> defs.OpSchema | None:
    try:
        return defs.get_schema(signature.op_type, signature.opset, signature.domain)
    except (defs.SchemaError, TypeError):  # TypeError: an opset too large for C++.
        return None


def is_function(signature: Signature) -> bool:
    schema = _onnx_schema(signature)
    kinds = ("has_function", "has_context_dependent_function")  # Absent from onnx's type stubs.
    return schema is not None and any(getattr(schema, kind) for kind in kinds)


@cache
def table_file(provider: str) -> TableFile:
    path = PROVIDER_TABLES / f"{get_provider(provider).kernel_table}.json"
    return msgspec.json.decode(path.read_bytes(), type=TableFile)


@cache
def all_rows(provider: str, key: str) -> list[Row]:
    rows = table_file(provider).operators.get(key)
    return msgspec.json.decode(rows, type=list[Row]) if rows else []


@cache
def _rows_admitting(provider: str, signature: Signature) -> list[Row]:
    rows = all_rows(provider, operator_key(signature.domain, signature.op_type))
    return [r for r in rows if r.serves_opset(signature.opset) and r.kernel.admits(signature)]


@dataclass(frozen=True)
class Table:
    """One release of one provider."""

    provider: str
    version: str
    release: Release
    reviewed: Release
    """The release that it stands in for, which differs when that one has no table."""

    def rows(self, domain: str, op_type: str) -> list[Row]:
        rows = all_rows(self.provider, operator_key(domain, op_type))
        return [row for row in rows if row.serves_release(self.release)]

    def kernels_at_opset(self, signature: Signature) -> list[Kernel]:
        rows = self.rows(signature.domain, signature.op_type)
        return [row.kernel for row in rows if row.serves_opset(signature.opset)]

    @cached_property
    def cpu(self) -> "Table":
        """The CPU provider's table for the same release."""
        return table_for("cpu", self.version)

    def kernel(self, signature: Signature) -> Kernel | None:
        if self._too_new_for_reviewed_release(signature):
            return None
        for row in _rows_admitting(self.provider, signature):
            if row.serves_release(self.release):
                return row.kernel
        return None

    def kernel_or_expansion(self, signature: Signature) -> Kernel | None:
        """ORT expands a function that nobody claims, and its parts are taken to run on the GPU.

        A runtime's own graph holds the parts instead, so the guess serves only the file's graph,
        other opsets and other releases.
        """
        if kernel := self.kernel(signature):
            return kernel
        return PLAIN_KERNEL if is_function(signature) and not self.cpu_runs(signature) else None

    def cpu_runs(self, signature: Signature) -> bool:
        """As it is, or with casts around a float16 node."""
        return bool(self.cpu.kernel(signature) or self.cpu.kernel(signature.in_float32("float16")))

    def _too_new_for_reviewed_release(self, signature: Signature) -> bool:
        if self.reviewed >= self.release or signature.domain:
            return False
        steps = get_provider(self.provider).old_opsets
        highest = max((opset for first, opset in steps if first <= self.reviewed), default=None)
        schema = _onnx_schema(signature)
        return highest is not None and schema is not None and schema.since_version > highest


def all_tables(provider: str) -> list[Table]:
    """Oldest first."""
    return [Table(provider, v, release_of(v), release_of(v)) for v in table_file(provider).versions]


@cache
def table_for(provider: str, ort_version: str) -> Table:
    """The release's own table, or else the newest before it, or else the oldest."""
    tables, reviewed = all_tables(provider), release_of(ort_version)
    nearest = next((table for table in reversed(tables) if table.release <= reviewed), tables[0])
    return Table(provider, nearest.version, nearest.release, reviewed)


def has_kernel(provider: str, ort_version: str, domain: str, op_type: str) -> bool | None:
    """Whether any opset and type of the operator has one; None for a provider without a table."""
    if not get_provider(provider).kernel_table:
        return None
    return bool(table_for(provider, ort_version).rows(domain, op_type))
