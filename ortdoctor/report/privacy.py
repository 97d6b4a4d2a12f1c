"""Removes absolute paths, the user's name and the host's name, which no report may hold."""

import getpass
import platform
import re
from contextlib import suppress
from functools import cache

import msgspec
from msgspec.structs import replace

from ortdoctor.report.texts import with_texts
from ortdoctor.schema.report import Report

_EXTENSION = (
    r"\.(?:onnx(?:_data)?|ort|data|bin|pb|np[yz]|pth?|ckpt|safetensors|h5|json|ya?ml|toml|txt|log"
    r"|html|c|cc|cpp|cs|cu|h|hpp|pyd?|dll|exe|dylib|so(?:\.\d+)*)(?![\w/\\]|\.\w)"
)
_START = r"(?:(?<![\w./\\~)\]>*-])|(?<=file://))"
_WORD = r"""[^\s/\\:;,'"`<>|()\[\]]"""
_FOLDER = r"""[^\s/\\:"`<>|]++(?: [^\s/\\:;="`<>|]++){0,5}+"""
# Folders may hold spaces. The quantifiers are possessive or bounded, to keep the time linear.
_WINDOWS = re.compile(
    rf"(?:(?<!\w)[A-Za-z]:(?:\\++|/(?!/))|{_START}\\{{2,}}+(?:\?\\++[A-Za-z]:\\++|(?={_FOLDER}\\)))"
    rf"(?:{_FOLDER}[\\/]++)*+(?:(?<=Users.)[A-Z]\w*(?: [A-Z]\w*)+|{_WORD}*)"
)
_POSIX_FILE = re.compile(rf"{_START}/(?:{_FOLDER}/++){{1,40}}(?={_WORD}*?{_EXTENSION})")
_POSIX = re.compile(rf"{_START}/(?:{_WORD}++/++)+{_WORD}*")
_HOME = re.compile(r"/(?:home|Users|tmp|mnt|media|Volumes|var/folders)/")
_ANY_EXTENSION = re.compile(_EXTENSION)
_HOST_FIELD = re.compile(r"(?<=hostname=)[^\s;]+")
_UNPAIRED_SURROGATE = re.compile("[\ud800-\udfff]")
# Accounts and hosts with these names tell nothing, and the words are common in messages.
_ANONYMOUS = {"root", "user", "admin", "test", "app", "localhost", "onnx", "model", "runner"}


def scrub(report: Report) -> Report:
    """The report with each absolute path cut to its file's name, and no user or host name."""
    if model := report.model:
        metadata = {scrub_text(key): scrub_text(value) for key, value in model.metadata.items()}
        model = replace(model, producer=scrub_text(model.producer), metadata=metadata)
    # Placement is most of a large report, has no foreign text, and very seldom a path.
    walked = report.placement if _may_hold_path(report.placement) else {}
    scrubbed = with_texts(replace(report, model=model, placement=walked), cache(_scrubbed))
    return scrubbed if walked else replace(scrubbed, placement=report.placement)


def scrub_text(text: str) -> str:
    """For another program's words, where whatever looks like a path is taken for one."""
    text = _HOST_FIELD.sub("<host>", _without_paths(text, in_doubt_remove=True))
    for pattern, stand_in in _identities():
        text = pattern.sub(stand_in, text)
    return text


def _may_hold_path(value: object) -> bool:
    try:
        text = msgspec.json.encode(value).decode().replace('\\"', "'")
    except UnicodeEncodeError:
        return True
    return _shows_path(text)


def _shows_path(text: str) -> bool:
    """A quick test. Text that fails it has no path that could be told from a node's name."""
    return "\\" in text or ":/" in text or bool(_HOME.search(text) or _ANY_EXTENSION.search(text))


def _scrubbed(text: str, mark: str) -> str:
    if not text.isascii():
        text = _UNPAIRED_SURROGATE.sub("\ufffd", text)
    if mark == "foreign":
        return scrub_text(text)
    return _without_paths(text, in_doubt_remove=mark == "argument" and "=" not in text)


def _without_paths(text: str, *, in_doubt_remove: bool) -> str:
    """PyTorch names nodes like paths, "/encoder/layer.0/MatMul", and those must stay."""
    if not (_shows_path(text) or (in_doubt_remove and "/" in text)):
        return text

    def posix(found: re.Match[str]) -> str:
        like_a_node = not in_doubt_remove or re.search(r"/[A-Z]", found[0])
        return found[0] if like_a_node and not _HOME.match(found[0]) else _file_name(found)

    return _POSIX.sub(posix, _POSIX_FILE.sub("", _WINDOWS.sub(_file_name, text)))


def _file_name(path: re.Match[str]) -> str:
    name = re.split(r"[/\\]", path[0])[-1]
    if _ANY_EXTENSION.search(name):
        return name
    return "<path>." if name.endswith(".") else "<path>"


@cache
def _identities() -> list[tuple[re.Pattern[str], str]]:
    host = platform.node()
    names = {host: "<host>", host.partition(".")[0]: "<host>"}
    with suppress(OSError, KeyError, ImportError):  # A container's user can have no name.
        names[getpass.getuser()] = "<user>"
    return [
        (re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", re.IGNORECASE), stand_in)
        for name, stand_in in names.items()
        if len(name) > 2 and name.lower() not in _ANONYMOUS
    ]
