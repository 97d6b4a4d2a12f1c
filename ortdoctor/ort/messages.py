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
_FAILING_NODE = r"while running \S+ node\. Name: ?'(?P<name>.*?)' Status"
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
# What comes first in a message whose kind shows only later.
_STARTS = (
    _ANY_ERROR,
    _MISSING_LIBRARY,
    r"Could not load library|EP Error|Unable to find an entry|The input tensor|This session cannot",
    r"\b[\w-]{1,80}\.(?:cc|h|cpp|cu)[:(]\d",
)
# What a message of any kind can say besides.
_DETAILS = (
    _FAILING_NODE,
    r"Require cuDNN (?P<cudnn>\d+)\.\* and CUDA (?P<cuda>\d+)\.",
    r"find an implementation for \w+\((?P<since_opset>\d{1,9})\)",
    r"feature.*(?P<blocker>control flow)",
)
_INDEX_RANGE = r"inclusive range \[-?\d+,(\d+)\]"
_RESHAPE = r"Input shape:\{([\d,]+)\}, requested shape:\{([\d,]+)\}"
# These do not say which of the two sizes is the wrong one.
_SIZE_PAIRS = (r"(\d+) by (\d+)", r"C: (\d+) kernel channels: (\d+)", r"of (\d+) and (\d+)")

_THING = r"(?:[Nn]ode|NodeArg|[Ii]nput|[Oo]utput|[Ii]nitializer|[Tt]ensor|[Gg]raph|[Aa]ttribute)"
_BARE = r"(?P<name>[^\s'\"(\[{][^\s,;]*?)(?=[.:]?(?:[\s,;]|$))"
# Where ORT and its bindings put a name, other than in plain quotes.
_PLACES = (
    r"Name: ?'(?P<name>.*?)(?:' Status| \.\.\. |$)",
    r" \.\.\. (?P<name>[^']{0,300})' Status",
    rf"(?:{_THING}|\b(?:name:?|arg|parameter|for)) [(\[]"
    r"(?P<name>[^'\n].{0,500}?)[)\]](?=[\s.,:]|$)",
    r"(?:\b[Nn]ame[d ]?|Node|NodeArg|TensorProto|[Aa]ttribute|Missing"
    rf"|(?:for|with|from) {_THING}|TensorRT input|[Ii]nitializer|- tensor|[Dd]omain|ArgName)"
    rf" ?[:=] ?{_BARE}",
    r"(?:Invalid (?:[Ff]eed )?(?:[Ii]nput|[Oo]utput) [Nn]ame|Missing Input): ?(?P<name>.+)",
    r"(?:for|TensorRT) (?:input|output): (?P<name>.+?) (?:for the following|Got:|has no shape)",
    r"\b(?:(?:for|of|at|remove) (?:node|initializer|NodeArg|layer)|for (?:output|tensor)"
    r"|for network input|supplied for input|with name|named|Graph input|Deserialize tensor"
    r"|reshape initializer|added to the graph|symbolic dimension,|(?:find|get) symbol)"
    rf" (?!with |name\b){_BARE}",
    r"\b(?:Node|Initializer|Subgraph|Input|Output) (?P<name>\S+) (?:not found|is referred|appears)",
    r"which does not exist: ?(?P<name>.+?)(?:for node: ?(?P<name2>\S+)|$)",
)
# Where it puts an operator or a domain, which can be a custom one.
_OPERATOR_PLACE = re.compile(
    r"(?:while running |implementation for |registered for |Fatal error: |for operator |\bOP "
    r"|Op type: |OpType: ?|\b(?:Op|Op type|Optype|operator|domain) \()([\w.:-]*\w)"
)
# What is ORT's own, though it looks like a name or holds a word that a model may use as one.
_WORDING = (
    r"\[ONNXRuntimeError\] : \d+ : \w+|\[ErrorCode:\w+\]|Error code - ORT_\w+",
    r"\[\w+InferenceError\]",
    r"\b[\w-]{1,80}\.(?:cc|h|cpp|cu):\d+ (?:[\w:<>*&,]+ ){0,6}?"
    r"(?:onnxruntime|onnx|OrtApis)::[\w:<>~]+"
    r"(?:\([\w:<>*&,. ()]*?\)(?= |$)(?: const)?)?(?: \[with [^\]]*\])?",
    r"(?<=[\w\])] )(?:[\w>.*&!()\[\]:-]+ (?:[=!<>]=|[<>%*+-]|&&|\|\|) ){0,12}"
    r"[\w>.*&!()\[\]:-]+ was false",
    r"file=[\w-]+\.(?:cc|h|cu) ; line=\d+(?: ; expr=(?:cu\w+)\(.*?\);)?",
    r"\b(?:CU(?:DNN|BLAS|DA)_[A-Z_]+|ORT_[A-Z_]+|SIG[A-Z]+|LD_LIBRARY_PATH|std::\w+|Ort[A-Z]\w+)",
    r"\b(?:cuDNN|cuBLAS|TensorRT|DirectML|CoreML|OpenVINO|WebGPU|ONNXRuntime|OnnxRuntime|BFCArena"
    r"|LoadLibrary|NodeArg|TensorProto|ModelProto|GetCapability|pthread_setaffinity_np|model_path"
    r"|domain_version|AzureExecutionProvider|function/op|(?:Value|Runtime|Memory|Import)Error)\b",
    r"https://(?:onnxruntime\.ai/docs|docs\.nvidia\.com)/[\w./#-]*",
    r"Non-zero status code returned while running|node\. Name:|Status Message:",
    r"The input tensor cannot be reshaped to the requested shape|(?:Input|requested) shape:",
    r"Got invalid dimensions for (?:input|output)|for the following indices|index: \d+ Got:",
    r"Invalid (?:rank for input|input name|output name)|Unexpected input data type",
    r"Please fix either the inputs(?:/outputs)? or the model|are missing from input feed",
    r"indices element out of data bounds|Attempting to broadcast an axis by a dimension other",
    r"appears in graph inputs and will not be treated as constant value/weight",
    r"Expected shape from model of|does not match actual shape of|for output",
    r"Load model from|This is an invalid model|of input parameter|node with name|for node:",
    r"\btid\([\da-f]+\)|in DLL 'onnxruntime'|Available providers: '(?:\w+Provider(?:, )?)+'",
    r"Failed to allocate memory for requested buffer of size|Memcpy nodes are added to the graph",
)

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


def start_of_message(line: str) -> int:
    """Where ORT's words begin, in a line that has no header."""
    patterns = (pattern for patterns in _KINDS.values() for pattern in patterns)
    found = (re.search(one, line) for one in (*patterns, *_DETAILS, *_STARTS))
    return min((one.start() for one in found if one), default=0)


def name_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the message names a node, a tensor or the like."""
    kinds = (pattern for patterns in _KINDS.values() for pattern in patterns if "<name>" in pattern)
    for pattern in (*kinds, *_PLACES):
        for found in re.finditer(pattern, text):
            yield from (found.span(group) for group, name in found.groupdict().items() if name)


def operator_spans(text: str) -> Iterator[tuple[int, int]]:
    return (found.span(1) for found in _OPERATOR_PLACE.finditer(text))


def wording_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the message has ORT's own code, identifiers and commonest phrases."""
    return (found.span() for pattern in _WORDING for found in re.finditer(pattern, text))


def meaning_of(failure: Failure) -> LogMessage:
    """Its kind is "unknown" if the table does not have it."""
    return recognize(failure.message) or _message("unknown", failure.message, {})


def import_cause(text: str) -> ImportCause | None:
    """Why `import onnxruntime` failed."""
    return next((cause for cause, words in _IMPORT_CAUSES.items() if re.search(words, text)), None)


def failing_nodes(text: str) -> list[str]:
    """The outermost first: a node inside an If or a Loop is named after it."""
    return [found["name"] for found in re.finditer(_FAILING_NODE, text)]


def sizes_named(text: str) -> set[int]:
    """The numbers in what ORT says of a node, and the table's length if it gives a range."""
    words = re.sub(r"\.(?:cc|h|cpp|cu)[:(]\d+", "", text.rpartition("Status Message:")[2])
    return {*map(int, re.findall(r"\b\d{1,9}\b", words)), index_limit(text) or 0} - {0}


def gist(text: str) -> str:
    """What stays the same in a message when the names and the sizes change."""
    text = text.rpartition("Status Message:")[2].partition("\n")[0]
    text = re.sub(r"^.*Load model from .* failed:|^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    for start, end in sorted(name_spans(text), reverse=True):
        text = text[:start] + " " * (end - start) + text[end:]
    return " ".join(re.findall(r"[A-Za-z]{2,}", re.sub(r"'[^']*'|\"[^\"]*\"", "", text)))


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
