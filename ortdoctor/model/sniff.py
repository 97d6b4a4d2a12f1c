"""Refuses, at a glance, the files that people mistake for an ONNX model."""

import re
import stat
from pathlib import Path

from ortdoctor.errors import OrtDoctorError

GET_AGAIN = "Download or export it again"
_EXPORT = "Export it to ONNX first"
_DOWNLOAD = "Download the model again, from its raw-file link"
_SIGNATURES = (
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to get the model"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)", "an HTML page", _DOWNLOAD),
    (rb"PK\x03\x04.*data\.pkl", "a PyTorch checkpoint", "Export it with torch.onnx.export"),
    (rb"PK(\x03\x04|\x05\x06)", "a zip archive", "Unpack it, and name the .onnx file inside"),
    (rb"\x80[\x02-\x05]", "a PyTorch or other pickle file", _EXPORT),
    (rb"\x1f\x8b", "a gzip archive", "Unpack it, and name the .onnx file inside"),
    (rb".{257}ustar", "a tar archive", "Unpack it, and name the .onnx file inside"),
    (rb".{4}\x00{4}\{", "a safetensors file, which holds weights but no graph", _EXPORT),
    (rb".{4}TFL3", "a TFLite model", "Convert it with tf2onnx"),
    (rb".{4}ORTM", "in the .ort format", "Name the .onnx file that it was converted from"),
    (rb"\x89HDF", "an HDF5 (Keras) file", _EXPORT),
    (rb"GGUF", "a GGUF model", "Get an ONNX export of it"),
    (rb"[\t\n\r\x20-\x7e]+\Z", "text", "For a log or a profile, use `ortdoctor triage`"),
)
_HEAD_BYTES = 512


def check_readable(path: Path) -> None:
    """Raises OrtDoctorError if the file cannot be read, or its first bytes show another format."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise OrtDoctorError(f"{path} is not a regular file. Name an .onnx file.")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except FileNotFoundError as error:
        raise OrtDoctorError(f"{path} does not exist. Check the path.") from error
    except OSError as error:
        raise OrtDoctorError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if not head:
        raise OrtDoctorError(f"{path} is empty. {GET_AGAIN}.")
    for pattern, kind, next_step in _SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            raise OrtDoctorError(f"{path} is not an ONNX model: it is {kind}. {next_step}.")
