"""The words that may stay in a redacted report.

A log can name a node anywhere in a line, with no model at hand to list the names. So redaction
keeps only words that are known to be public, and treats every other word as a name.
"""

import re
from functools import cache
from pathlib import Path

from ortdoctor.bundled import RULES

TOKEN = re.compile(r"""[^\s,;:()\[\]{}<>'"`=|!?*+&%#-]*[^\s,;:()\[\]{}<>'"`=|!?*+&%#.-]""")
"""A word, or a whole dotted or slashed name."""

_FIGURE = re.compile(
    r"[\d.x]+(?:e|st|nd|rd|th|s|ms)?|0x[\dA-Fa-f]{1,16}|8[\dA-F]{7}"
    r"|(?:lib)?(?:cublas|cublasLt|cudart|cudnn|cufft|curand|nvinfer|nvrtc)[\d_]*\.(?:dll|so[.\d]*)"
    r"|CU(?:DNN|BLAS)_STATUS_[A-Z_]+"
)
_ORT_WORDS = """
    ONNXRuntimeError FAIL INVALID_ARGUMENT NO_SUCHFILE NO_MODEL ENGINE_ERROR RUNTIME_EXCEPTION
    INVALID_PROTOBUF MODEL_LOADED NOT_IMPLEMENTED INVALID_GRAPH EP_FAIL ShapeInferenceError
    TypeInferenceError domain_version libonnxruntime_providers_cuda.so
    onnxruntime_providers_cuda.dll LoadLibrary allocate assigns attempting bool broadcast buffer
    cannot char compatible const directory during dynamic e.g element encountered exception
    executing expected explicitly fatal following got guarantees impact implementation improve
    incompatible incorrect index indices inferred initialization int invalid loading message
    mismatch multiplication negative non occurred official op parameter perf performance please
    preferred range registered related requested required returned running specified status std such
    support supported treated prevent either generating latest exporter converter channels_last
    type unable unsupported void was while zero
"""
# Public, though no kernel table or schema lists them.
_OTHER_OPERATOR_WORDS = """
    ai.onnx ai.onnx.training com.microsoft.experimental org.pytorch.aten MemcpyFromHost MemcpyToHost
    seq tensor
"""


def is_public(word: str) -> bool:
    return bool(_FIGURE.fullmatch(word)) or is_public_operator(word) or _is_our_word(word)


def is_public_operator(name: str) -> bool:
    """Whether ONNX or ONNX Runtime defines this operator or domain."""
    operators = _operators()
    return all(part in operators for part in re.split(":+", name))


def _is_our_word(word: str) -> bool:
    lowered = word[0].lower() + word[1:]
    forms = (word, lowered, word[0].upper() + word[1:], lowered.removesuffix("s"))
    return any(form in _our_words() for form in forms)


@cache
def _our_words() -> frozenset[str]:
    """Every sentence of ours is built from the package's string literals."""
    sources = (path.read_text(encoding="utf-8") for path in Path(__file__).parents[1].rglob("*.py"))
    literals = (text for source in sources for text in re.findall(r"""["'].*["']""", source))
    pages = (f"{page.stem} {page.read_text(encoding='utf-8')}" for page in RULES.glob("*.md"))
    return frozenset(TOKEN.findall(" ".join([_ORT_WORDS, *literals, *pages])))


@cache
def _operators() -> frozenset[str]:
    from onnx import TensorProto, defs

    from ortdoctor.placement.tables import operator_key, table_file
    from ortdoctor.providers.registry import PREDICTED_PROVIDERS

    keys = {operator_key(schema.domain, schema.name) for schema in defs.get_all_schemas()}
    keys.update(key for name in ("cpu", *PREDICTED_PROVIDERS) for key in table_file(name).operators)
    parts = {part for key in keys for part in key.rpartition(".")[::2]}
    dtypes = {name.lower() for name in TensorProto.DataType.keys()}  # noqa: SIM118
    return frozenset({*keys, *parts, *dtypes, *_OTHER_OPERATOR_WORDS.split()})
