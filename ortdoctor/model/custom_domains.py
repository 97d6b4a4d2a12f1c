"""Where the operators of well-known custom domains come from."""

OWN_DOMAINS = ("", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc")

_EXTENSIONS = "the package `onnxruntime-extensions`, whose `get_library_path()` gives the library"
_QONNX = "the package `qonnx`, which has no library for ORT; export the model in QDQ form"
_TENSORRT = "TensorRT's plugins, which only its provider runs; export the model without them"
_SOURCES = {
    "ai.onnx.contrib": _EXTENSIONS,
    "com.microsoft.extensions": _EXTENSIONS,
    "mmdeploy": "the package `mmdeploy`, whose library is `mmdeploy_onnxruntime_ops`",
    "mmcv": "MMCV, whose operators now ship in the package `mmdeploy`",
    "com.amd.quark": "the package `amd-quark`",
    "com.vai.quantize": "AMD's quantizer `vai_q_onnx`",
    "aimet.customop.cpu": "AIMET's simulation; export the model with its encodings apart",
    "aimet.customop.cuda": "AIMET's simulation; export the model with its encodings apart",
    "qonnx.custom_op.general": _QONNX,
    "finn.custom_op.general": _QONNX,
    "onnx.brevitas": _QONNX,
    "trt.plugins": _TENSORRT,
    "org.openvinotoolkit": "OpenVINO, which only OpenVINO itself runs",
    "org.pytorch.aten": "PyTorch, which could not export them; export again at a higher opset",
    "ai.onnx.converters.tensorflow": "TensorFlow, as tf2onnx had no conversion for them",
}


def package_of(domain: str, op_type: str) -> str | None:
    """Completes "These operators come from"."""
    return _TENSORRT if op_type.endswith("_TRT") else _SOURCES.get(domain)
