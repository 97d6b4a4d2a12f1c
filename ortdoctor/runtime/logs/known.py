"""The warnings and errors that ortdoctor can explain. They read the same in every binding."""

import re

from ortdoctor.schema.log import LogMessage
from ortdoctor.schema.providers import PROVIDERS, provider_id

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
        r"Failed to find kernel for |is not a registered function/op",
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
        r"Failed to allocate memory for requested buffer|Available memory of \d+ is smaller",
        r"CUDA failure 2:|_STATUS_ALLOC_FAILED",
    ],
    "affinity": [r"pthread_setaffinity_np failed"],
    "graph-capture": [r"cannot use the (?:graph capture|CUDA Graph) feature"],
    "partitions": [
        rf"number of partitions supported by (?P<provider>\w+): {_FOUND}\D+(?P<nodes>\d+)"
        r"\D+(?P<supported>\d+)"
    ],
    "memory-pattern": [r"memory pattern enabled is not supported while using the DML"],
    "some-on-cpu": [r"Some nodes were not assigned to the preferred execution providers"],
}
_PATTERNS = [(kind, re.compile(text)) for kind, texts in _KINDS.items() for text in texts]

# How Python, C#, Java and the log itself report an error.
_ANY_ERROR = re.compile(
    r"\[ONNXRuntimeError\] : \d+|\[ErrorCode:\w+\]|Error code - ORT_\w+|Non-zero status code"
)
_FAILING_NODE = re.compile(r"while running \S+ node\. Name: ?'(?P<name>.*?)' Status")
_MISSING_LIBRARY = re.compile(
    r"([\w.+-]{1,80}): cannot open shared object"
    r'|depends on "([\w.+-]+)" which is missing'
    r"|Library not loaded: \S*?([\w.+-]+\.dylib)"
)
_REQUIREMENTS = re.compile(r"Require cuDNN (?P<cudnn>\d+)\.\* and CUDA (?P<cuda>\d+)\.")


def recognize(text: str, *, is_error: bool = False) -> LogMessage | None:
    """One line's meaning. `is_error` says that the log gave it that severity."""
    for kind, pattern in _PATTERNS:
        if found := pattern.search(text):
            return _message(kind, text, {k: v for k, v in found.groupdict().items() if v})
    return _message("unknown", text, {}) if is_error or _ANY_ERROR.search(text) else None


def missing_library(text: str) -> str:
    """The file that a loader's error names, without its folder; or nothing."""
    found = _MISSING_LIBRARY.search(text)
    return found[found.lastindex] if found and found.lastindex else ""


def _message(kind: str, text: str, values: dict[str, str]) -> LogMessage:
    for pattern in (_FAILING_NODE, _REQUIREMENTS):
        if found := pattern.search(text):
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
