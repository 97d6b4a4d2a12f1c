"""Turns a wheel's own list of kernels into the rows of a table."""

import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from ortdoctor.placement.tables import Constraint, Kernel, operator_key

_INT_MAX = 2**31 - 1
_LAYOUT_DOMAIN = "com.ms.internal.nhwc"  # Used only after placement.

OpsetKernel = tuple[tuple[int, int], Kernel]
OpsetKernels = set[OpsetKernel]
_OPEN_ENDED = 999


class Registered(msgspec.Struct):
    provider: str
    domain: str
    op_type: str
    versions: tuple[int, int]
    types: dict[str, list[str]]
    host_inputs: tuple[int, ...]
    host_outputs: tuple[int, ...]

    def serves(self, since: int) -> bool:
        """An open end does not mean "and later": such a kernel serves only its first version."""
        first, last = self.versions
        return first == since or first < since <= last < _INT_MAX


class Schema(msgspec.Struct):
    domain: str
    op_type: str
    since: int
    inputs: list[tuple[str, str]]
    """Each parameter's name and type variable. A kernel's constraint can use either."""
    outputs: list[tuple[str, str]]


class Listing(msgspec.Struct):
    """What scripts/list_kernels.py writes."""

    kernels: list[Registered]
    schemas: list[Schema]


def kernels_by_operator(listing: Listing, ort_provider: str) -> dict[str, OpsetKernels]:
    registered, schemas = defaultdict(list), defaultdict(list)
    for entry in listing.kernels:
        if entry.provider == ort_provider and entry.domain != _LAYOUT_DOMAIN:
            registered[operator_key(entry.domain, entry.op_type)].append(entry)
    for schema in sorted(listing.schemas, key=lambda schema: schema.since):
        schemas[operator_key(schema.domain, schema.op_type)].append(schema)
    return {key: set(_by_opsets(entries, schemas[key])) for key, entries in registered.items()}


def _by_opsets(entries: list[Registered], schemas: list[Schema]) -> Iterator[OpsetKernel]:
    """Each kernel with each unbroken run of opsets that it serves."""
    started: dict[Kernel, int] = {}
    for schema in schemas:
        kernels = _merged({_kernel(e, schema) for e in entries if e.serves(schema.since)})
        for ended in started.keys() - kernels:
            yield (started.pop(ended), schema.since - 1), ended
        started = dict.fromkeys(kernels, schema.since) | started
    yield from (((first, _OPEN_ENDED), kernel) for kernel, first in started.items())


def _kernel(entry: Registered, schema: Schema) -> Kernel:
    constraints = []
    for key, dtypes in entry.types.items():
        inputs, outputs = (
            tuple(at for at, names in enumerate(formals) if key in names)
            for formals in (schema.inputs, schema.outputs)
        )
        if inputs or outputs:
            constraints.append(Constraint(inputs, outputs, " ".join(sorted(map(_dtype, dtypes)))))
    return Kernel(tuple(sorted(constraints)), entry.host_inputs, entry.host_outputs)


def _dtype(ort_spelling: str) -> str:
    """As Value.dtype spells it."""
    bare = re.sub(r"\btensor\((\w+)\)", r"\1", ort_spelling)
    return re.sub(r"\bfloat\b", "float32", bare).replace("double", "float64")


def _merged(kernels: set[Kernel]) -> set[Kernel]:
    """Join the kernels that differ only in the types of one constraint."""
    for index in range(max((len(kernel.constraints) for kernel in kernels), default=0)):
        groups: dict[Kernel, set[str]] = defaultdict(set)
        for kernel in kernels:
            dtypes = [
                name for c in kernel.constraints[index : index + 1] for name in c.dtypes.split()
            ]
            groups[_with_types(kernel, index, "")].update(dtypes)
        kernels = {_with_types(k, index, " ".join(sorted(dtypes))) for k, dtypes in groups.items()}
    return kernels


def _with_types(kernel: Kernel, index: int, dtypes: str) -> Kernel:
    constraints = tuple(
        msgspec.structs.replace(constraint, dtypes=dtypes) if at == index else constraint
        for at, constraint in enumerate(kernel.constraints)
    )
    return msgspec.structs.replace(kernel, constraints=constraints)
