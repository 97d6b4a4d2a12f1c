"""The warnings and errors that ortdoctor can explain. They read the same in every binding."""

import re

from ortdoctor.schema.log import LogMessage
from ortdoctor.schema.providers import PROVIDERS, provider_id

_LONGEST_QUOTE = 600
_PROVIDER = r"(?P<provider>\w+ExecutionProvider)"

# The first match wins. A group called "name" is the user's; every other must be ORT's own words.
_KINDS = (
    ("provider-failed", r"(?:Failed to load|LoadLibrary failed|Error loading).*?onnxruntime_providers_(?P<provider>[a-z]+)"),
    ("provider-failed", rf"Failed to create {_PROVIDER}"),
    ("provider-failed", rf"when using \[\(?'{_PROVIDER}"),
    ("provider-failed", r"(?P<provider>CUDA) failure (?:35|100|803|804):"),
    ("provider-absent", rf"Specified provider '{_PROVIDER}' is not in available provider names"),
    ("provider-absent", r"entry point named 'OrtSessionOptionsAppendExecutionProvider_(?P<provider>\w+)'"),
    ("provider-absent", r"(?P<provider>\w+) execution provider is not (?:enabled|supported) in this build"),
    ("cuda-library", r"(?P<library>(?:libcu|cudnn|cublas)[\w.]+?)(?:: cannot open shared object|\. Please make sure it is in)"),
    ("gpu-architecture", r"no kernel image is available for execution on the device"),
    ("cudnn-fallback", r"(?:OP \w+\((?P<name>.*)\) )?running in Fallback mode"),
    ("saved-copy", r"(?:find an implementation|find kernel) for (?:the node )?Memcpy"),
    ("no-kernel", r"Could not find an implementation for (?:the node )?\S+?\(\d+\)(?: node with name '(?P<name>.*)')?"),
    ("no-kernel", r"Failed to find kernel for |is not a registered function/op"),
    ("ir-version", r"Unsupported model IR version: (?P<found>\d{1,9}), max supported IR version: (?P<limit>\d{1,9})"),
    ("opset", r"Opset (?P<found>\d{1,9}) is under development.*? domain (?P<domain>ai\.onnx(?:\.ml)?) is till opset (?P<limit>\d{1,9})"),
    ("data-outside", r"External data path.* escapes model directory"),
    ("data-missing", r"External data path does not exist|model_path must not be empty|GetFileLength for .* failed"),
    ("data-missing", r"cannot get file size|file_size: The system cannot find"),
    ("overridable-weight", r"Initializer (?P<name>.*) appears in graph inputs and will not be treated as constant"),
    ("unused-weight", r"Removing initializer '(?P<name>.*)'\. It is not used by any node"),
    ("float16-fusion", r"index by a name which does not exist: ?InsertedPrecisionFreeCast"),
    ("block-size", r"MlasNchwcGetBlockSize\(\)"),
    ("saved-at-all", r"The generated model may contain hardware specific optimizations"),
    ("over-2gb", r"exceeded maximum protobuf size of 2GB|ModelProto larger than 2GB"),
    ("reshape", r"cannot be reshaped to the requested shape"),
    ("declared-shape", r"Expected shape from model of \{.*\} does not match actual shape of \{.*\} for output (?P<name>.*)"),
    ("directml-argument", r"(?:\b|0x)80070057\b"),
    ("device-lost", r"(?i:(?:\b|0x)887A000[567]\b)"),
    ("out-of-memory", r"(?i:(?:\b|0x)8007000E\b)|Failed to allocate memory for requested buffer|CUDA failure 2:"),
    ("out-of-memory", r"Available memory of \d+ is smaller than requested|_STATUS_ALLOC_FAILED"),
    ("affinity", r"pthread_setaffinity_np failed"),
    ("graph-capture", r"cannot use the (?:graph capture|CUDA Graph) feature"),
    ("partitions", r"number of partitions supported by (?P<provider>\w+): (?P<partitions>\d{1,9}) number of nodes in the graph: (?P<nodes>\d{1,9}) number of nodes supported by \w+: (?P<supported>\d{1,9})"),
    ("memory-pattern", r"memory pattern enabled is not supported while using the DML"),
    ("some-on-cpu", r"Some nodes were not assigned to the preferred execution providers"),
)  # fmt: skip
_PATTERNS = [(kind, re.compile(pattern)) for kind, pattern in _KINDS]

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
