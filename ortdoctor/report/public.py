"""The identifiers that ONNX, ONNX Runtime and the GPU makers define, which tell nothing."""

import re
from functools import cache

_LIBRARY = re.compile(
    r"(?:lib)?(?:cu(?:blas|blasLt|da|dart|dnn|fft|rand|sparse)|nv(?:cuda|infer|onnxparser|rtc)"
    r"|onnxruntime|DirectML|zlibwapi|(?:msvcp|vcruntime)140)"
    r"(?:_(?:providers_[a-z]+|ops|cnn|adv|graph|engines|infer|plugin))*[\d_]*"
    r"\.(?:dll|DLL|dylib|so[.\d]*)"
)
# Public, though no kernel table or schema lists them.
_OTHERS = """
    ai.onnx ai.onnx.training com.microsoft.experimental org.pytorch.aten MemcpyFromHost MemcpyToHost
    seq tensor
"""


def is_public_library(name: str) -> bool:
    return bool(_LIBRARY.fullmatch(name))


def is_public_operator(name: str) -> bool:
    """Whether ONNX or ONNX Runtime defines this operator, domain or element type."""
    return _operators().issuperset(re.split(":+", name))


def is_public_parameter(name: str) -> bool:
    """Whether it is an attribute of one of ONNX's operators, such as `kernel_shape`."""
    return name in _attributes()


@cache
def _attributes() -> frozenset[str]:
    from onnx import defs

    return frozenset(name for schema in defs.get_all_schemas() for name in schema.attributes)


@cache
def _operators() -> frozenset[str]:
    from onnx import TensorProto, defs

    from ortdoctor.placement.tables import operator_key, table_file
    from ortdoctor.providers.registry import TABLED_PROVIDERS

    keys = {operator_key(schema.domain, schema.name) for schema in defs.get_all_schemas()}
    keys.update(key for name in ("cpu", *TABLED_PROVIDERS) for key in table_file(name).operators)
    parts = {part for key in keys for part in key.rpartition(".")[::2]}
    dtypes = {name.lower() for name in TensorProto.DataType.keys()}  # noqa: SIM118
    return frozenset({*keys, *parts, *dtypes, *_OTHERS.split()})
