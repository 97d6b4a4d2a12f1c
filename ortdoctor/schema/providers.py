"""The execution providers that ortdoctor knows by name."""

import difflib
from typing import NamedTuple

from ortdoctor.errors import OrtDoctorError


class Provider(NamedTuple):
    label: str
    ort_name: str


PROVIDERS = {
    "cpu": Provider("CPU", "CPUExecutionProvider"),
    "cuda": Provider("CUDA", "CUDAExecutionProvider"),
    "directml": Provider("DirectML", "DmlExecutionProvider"),
    "tensorrt": Provider("TensorRT", "TensorrtExecutionProvider"),
    "tensorrt-rtx": Provider("TensorRT RTX", "NvTensorRTRTXExecutionProvider"),
    "coreml": Provider("CoreML", "CoreMLExecutionProvider"),
    "openvino": Provider("OpenVINO", "OpenVINOExecutionProvider"),
    "webgpu": Provider("WebGPU", "WebGpuExecutionProvider"),
    "rocm": Provider("ROCm", "ROCMExecutionProvider"),
    "migraphx": Provider("MIGraphX", "MIGraphXExecutionProvider"),
    "qnn": Provider("QNN", "QNNExecutionProvider"),
    "nnapi": Provider("NNAPI", "NnapiExecutionProvider"),
    "xnnpack": Provider("XNNPACK", "XnnpackExecutionProvider"),
    "dnnl": Provider("oneDNN", "DnnlExecutionProvider"),
    "vitisai": Provider("Vitis AI", "VitisAIExecutionProvider"),
    "cann": Provider("CANN", "CANNExecutionProvider"),
}
DEFAULT_PROVIDERS = ("cpu", "cuda", "directml")

_SUFFIX = "ExecutionProvider"
_BY_ORT_NAME = {provider.ort_name.lower(): key for key, provider in PROVIDERS.items()}


def provider_label(provider: str) -> str:
    return PROVIDERS[provider].label if provider in PROVIDERS else provider.removesuffix(_SUFFIX)


def ort_name(provider: str) -> str:
    return PROVIDERS[provider].ort_name if provider in PROVIDERS else provider


def provider_id(name_in_ort: str) -> str:
    """Our name for one of ORT's. A plugin that we do not know keeps ORT's name."""
    return _BY_ORT_NAME.get(name_in_ort.lower(), name_in_ort)


def parse_provider(text: str) -> str:
    """Accept "cuda", "CUDA", "dml" or "CUDAExecutionProvider"; refuse a misspelling."""
    for spelling in (text.lower(), provider_id(text), provider_id(text + _SUFFIX)):
        if spelling in PROVIDERS:
            return spelling
    close = difflib.get_close_matches(text.removesuffix(_SUFFIX).lower(), PROVIDERS, n=1)
    if text.endswith(_SUFFIX) and not close:
        return text
    hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(PROVIDERS)}."
    raise OrtDoctorError(f"There is no provider named {text!r}. {hint}")
