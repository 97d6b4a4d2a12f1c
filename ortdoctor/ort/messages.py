"""The one table of ORT's messages, for logs and for live failures alike.

They read the same in every binding. No other module looks into the text of one.
"""

import math
import re
from collections.abc import Iterator
from functools import cache
from typing import Literal

from ortdoctor.providers.registry import PROVIDERS, provider_id
from ortdoctor.schema.log import LogMessage
from ortdoctor.schema.measurement import Failure

_LONGEST_QUOTE = 600
_PROVIDER = r"(?P<provider>\w+ExecutionProvider)"
_FOUND, _LIMIT = r"(?P<found>\d{1,9})", r"(?P<limit>\d{1,9})"

# The first match wins. A group called "name" is the user's; every other must be ORT's own words.
_KINDS = {
    "provider-failed": [
        r"(?:Failed to load|LoadLibrary failed|Error loading).*?_providers_(?P<provider>[a-z]+)",
        rf"(?:Failed to create |when using \[\(?'){_PROVIDER}",
        r"(?P<provider>CUDA) failure (?:35|100|803|804):",
    ],
    "provider-absent": [
        rf"Specified provider '{_PROVIDER}' is not in available provider names",
        r"entry point named 'OrtSessionOptionsAppendExecutionProvider_(?P<provider>\w+)'",
        r"\b(?P<provider>\w+) execution provider is not (?:enabled|supported) in this build",
    ],
    "cuda-library": [
        r"\b(?P<library>libcu[\w.]+): cannot open shared object",
        r"Could not (?:locate|load library) (?P<library>cu\w+\.dll)",
    ],
    "gpu-architecture": [r"no kernel image is available for execution on the device"],
    "cudnn-fallback": [r"(?:OP \w+\((?P<name>.*)\) )?running in Fallback mode"],
    "saved-copy": [r"(?:find an implementation|find kernel) for (?:the node )?Memcpy"],
    "no-kernel": [
        r"Could not find an implementation for (?:\S+ node with name '(?P<name>.*)')?",
        r"Failed to find kernel|is not a registered function/op",
    ],
    "ir-version": [rf"Unsupported model IR version: {_FOUND}, max supported IR version: {_LIMIT}"],
    "opset": [
        rf"Opset {_FOUND} is under development.*? domain (?P<domain>ai\.onnx\S*) "
        rf"is till opset {_LIMIT}"
    ],
    "data-outside": [r"External data path.* escapes model directory"],
    "data-missing": [
        r"External data path does not exist|model_path must not be empty",
        r"GetFileLength for .* failed|cannot get file size|file_size: The system cannot find",
    ],
    "overridable-weight": [r"Initializer (?P<name>.*) appears in graph inputs and will not be"],
    "unused-weight": [r"Removing initializer '(?P<name>.*)'\. It is not used by any node"],
    "float16-fusion": [r"index by a name which does not exist: ?InsertedPrecisionFreeCast"],
    "block-size": [r"MlasNchwcGetBlockSize\(\)"],
    "saved-at-all": [r"The generated model may contain hardware specific optimizations"],
    "over-2gb": [r"exceeded maximum protobuf size of 2GB|ModelProto larger than 2GB"],
    "reshape": [r"cannot be reshaped to the requested shape"],
    "declared-shape": [r"does not match actual shape of \{[\d,-]*\} for output (?P<name>.*)"],
    "directml-argument": [r"(?:\b|0x)80070057\b"],
    "device-lost": [r"(?i)(?:\b|0x)887A000[567]\b"],
    "out-of-memory": [
        r"(?i)(?:\b|0x)8007000E\b",
        r"std::bad_alloc|\bbad allocation\b|^MemoryError$",
        r"Failed to allocate|Available memory of \d+ is smaller",
        r"CUDA failure 2:|_STATUS_ALLOC_FAILED",
    ],
    "locale": [r"Failed to construct locale with name:(?P<name>[\w.@-]*)"],
    "affinity": [r"pthread_setaffinity_np failed"],
    "graph-capture": [r"cannot use the (?:graph capture|CUDA Graph) feature"],
    "partitions": [
        rf"number of partitions supported by (?P<provider>\w+): {_FOUND}\D+(?P<nodes>\d+)"
        r"\D+(?P<supported>\d+)"
    ],
    "memory-pattern": [
        r"memory pattern enabled is not supported while using the (?P<provider>DML)"
    ],
    "some-on-cpu": [r"Some nodes were not assigned to the preferred execution providers"],
}

# How Python, C#, Java and the log itself report an error.
_ANY_ERROR = (
    r"\[ONNXRuntimeError\] : \d+|\[ErrorCode:\w+\]|Error code - ORT_\w+|Non-zero status code"
)
_MISSING_LIBRARY = (
    r"([\w.+-]{1,80}): cannot open shared object"
    r'|depends on "([\w.+-]+)" which is missing'
    r"|Library not loaded: \S*?([\w.+-]+\.dylib)"
)
# What a message of any kind can say besides.
_DETAILS = (
    r"while running \S+ node\. Name: ?'(?P<name>.*?)' Status",
    r"Require cuDNN (?P<cudnn>\d+)\.\* and CUDA (?P<cuda>\d+)\.",
    r"find an implementation for \w+\((?P<since_opset>\d{1,9})\)",
    r"feature.*(?P<blocker>control flow)",
)
_INDEX_RANGE = r"inclusive range \[-?\d+,(\d+)\]"
_RESHAPE = r"Input shape:\{([\d,]+)\}, requested shape:\{([\d,]+)\}"
# These do not say which of the two sizes is the wrong one.
_SIZE_PAIRS = (r"(\d+) by (\d+)", r"C: (\d+) kernel channels: (\d+)", r"of (\d+) and (\d+)")

ImportCause = Literal["cuda-libraries", "numpy", "windows-library"]
_IMPORT_CAUSES: dict[ImportCause, str] = {
    "cuda-libraries": r"libcu",
    "numpy": r"(?i)numpy|_ARRAY_API",
    "windows-library": r"DLL load failed",
}


def recognize(text: str, *, is_error: bool = False) -> LogMessage | None:
    """One line's meaning. `is_error` says that the log gave it that severity."""
    for kind, pattern in _compiled_kinds():
        if found := pattern.search(text):
            return _message(kind, text, {k: v for k, v in found.groupdict().items() if v})
    return _message("unknown", text, {}) if is_error or re.search(_ANY_ERROR, text) else None


@cache
def _compiled_kinds() -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(text)) for kind, texts in _KINDS.items() for text in texts]


def meaning_of(failure: Failure) -> LogMessage:
    """Its kind is "unknown" if the table does not have it."""
    return recognize(failure.message) or _message("unknown", failure.message, {})


def import_cause(text: str) -> ImportCause | None:
    """Why `import onnxruntime` failed."""
    return next((cause for cause, words in _IMPORT_CAUSES.items() if re.search(words, text)), None)


def index_limit(text: str) -> int | None:
    """The size of the table that an index went beyond."""
    found = re.search(_INDEX_RANGE, text)
    return int(found[1]) + 1 if found else None


def size_mismatches(text: str) -> Iterator[tuple[int, int]]:
    """Pairs of a size that ORT got and one that it wanted, in both orders where it doesn't say."""
    if found := re.search(_RESHAPE, text):
        got, wanted = (math.prod(map(int, shape.split(","))) for shape in found.groups())
        if got and wanted:
            yield got, wanted
    for pattern in _SIZE_PAIRS:
        if (found := re.search(pattern, text)) and min(map(int, found.groups())) > 1:
            yield int(found[1]), int(found[2])
            yield int(found[2]), int(found[1])


def missing_library(text: str) -> str:
    """The file that a loader's error names, without its folder; or nothing."""
    found = re.search(_MISSING_LIBRARY, text)
    return found[found.lastindex] if found and found.lastindex else ""


def _message(kind: str, text: str, values: dict[str, str]) -> LogMessage:
    for pattern in _DETAILS:
        if found := re.search(pattern, text):
            values |= found.groupdict()
    if kind == "provider-failed" and (library := missing_library(text)):
        values["library"] = library
    if spelling := values.get("provider"):
        values["provider"] = _provider(spelling)
    name = values.pop("name", "").strip()
    return LogMessage(kind, _shortened(text.strip()), values=values, names=[name] if name else [])


def _provider(spelling: str) -> str:
    """From "CUDAExecutionProvider", "cuda" or "DML"."""
    short = provider_id(f"{spelling}ExecutionProvider")
    return short if short in PROVIDERS else provider_id(spelling)


def _shortened(text: str) -> str:
    """ORT puts the cause last. The cut falls between words, so no half of a path is left."""
    if len(text) <= _LONGEST_QUOTE:
        return text
    half = _LONGEST_QUOTE // 2
    return f"{text[:half].rpartition(' ')[0]} ... {text[-half:].partition(' ')[2]}"
