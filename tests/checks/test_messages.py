"""Each message gets its rule. Those that a CPU build can give come from the real ORT."""

import numpy as np
import onnxruntime
import pytest

from ortdoctor.options import Options
from ortdoctor.progress import Progress
from ortdoctor.workflows.triage import triage
from tests.support import field
from tests.support.models import noise, parse, save

HEADER = "2025-03-01 10:00:00.1 [{}:onnxruntime:, file.cc:1 onnxruntime::Function] "
WARNING, ERROR = HEADER.format("W"), HEADER.format("E")
DIRECTML_FAILURE = (
    "Microsoft.ML.OnnxRuntime.OnnxRuntimeException: [ErrorCode:RuntimeException] Non-zero status "
    r"code returned while running Mul node. Name:'gate' Status Message: D:\a\Operator.cpp(2482)"
    r"\onnxruntime.DLL!00007FF8: (caller: 00007FF8) Exception(3) tid(1f24) {} Falscher Parameter."
)
PARTITIONS = (
    WARNING + "CoreMLExecutionProvider::GetCapability, number of partitions supported by CoreML: "
    "{} number of nodes in the graph: 637 number of nodes supported by CoreML: 402"
)
CUDA_FAILURE = ERROR + "CUDA failure {} ; GPU=0 ; hostname=box ; file=cuda_call.cc ; line=59"


def findings_in(folder, text, model=None, **options):
    (folder / "app.log").write_text(text, encoding="utf-8")
    return triage([folder / "app.log"], model, Options(**options), Progress()).findings


def output_of_running(model, folder, capfd):
    """What a Python program that runs the model once leaves on its console."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 2
    try:
        session = onnxruntime.InferenceSession(
            save(model, folder), options, ["CPUExecutionProvider"]
        )
        session.run(None, field.feeds(model))
    except Exception as error:
        return f"{capfd.readouterr().err}\n{type(error).__name__}: {error}"
    return capfd.readouterr().err


def with_unused_weight():
    return parse("g (float[2] x) => (float[2] y) { y = Relu(x) }", spare=noise(2))


def with_wrong_declared_shape():
    return parse("g (float[N] x) => (float[1] y) { y = Relu(x) }")


def with_index_out_of_range():
    return parse("g (float[N] x) => (float y) { y = Gather(x, at) }", at=np.int64(5))


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (field.ir_version_too_new, "ir-version-too-new"),
        (field.opset_too_new, "opset-too-new"),
        (field.float64_conv, "missing-kernel"),
        (field.external_data_missing, "external-data-missing"),
        (field.initializers_as_inputs, "initializers-as-inputs"),
        (field.batch_baked_into_reshape, "baked-in-dimension"),
        (with_unused_weight, "unused-initializers"),
        (with_wrong_declared_shape, "wrong-declared-shape"),
        (with_index_out_of_range, "failing-node"),
    ],
)
def test_orts_own_words(tmp_path, capfd, make, rule):
    [finding] = findings_in(tmp_path, output_of_running(make(), tmp_path, capfd))
    assert (finding.rule, finding.basis) == (rule, "measured")
    assert finding.quote
    assert str(tmp_path) not in finding.quote


@pytest.mark.parametrize("make", [field.ir_version_too_new, field.initializers_as_inputs])
def test_the_model_and_its_log_give_one_finding(tmp_path, capfd, make):
    log = output_of_running(make(), tmp_path, capfd)
    findings = findings_in(tmp_path, log, model=tmp_path / "model.onnx")
    assert [finding.rule for finding in findings].count(field.EXPECTED_RULE[make]) == 1


@pytest.mark.parametrize(
    ("line", "rule", "words"),
    [
        (
            r'[ONNXRuntimeError] : 1 : FAIL : Error loading "C:\a\onnxruntime_providers_cuda.dll" '
            'which depends on "cublasLt64_12.dll" which is missing. (Error 126: "")\n'
            f"{WARNING}Failed to create CUDAExecutionProvider. Require cuDNN 9.* and CUDA 12.*.",
            "provider-not-active",
            "cublasLt64_12.dll cannot be loaded. A program that carries on runs without it. "
            "Install CUDA 12 and cuDNN 9",
        ),
        (
            '[ErrorCode:RuntimeException] LoadLibrary failed with error 126 "" when trying to '
            r'load "D:\bin\onnxruntime_providers_tensorrt.dll"',
            "provider-not-active",
            "TensorRT did not start",
        ),
        (
            "System.EntryPointNotFoundException: Unable to find an entry point named "
            "'OrtSessionOptionsAppendExecutionProvider_DML' in DLL 'onnxruntime'.",
            "provider-not-active",
            "asked for DirectML",
        ),
        (
            "UserWarning: Specified provider 'CUDAExecutionProvider' is not in available provider "
            "names.Available providers: 'AzureExecutionProvider, CPUExecutionProvider'",
            "provider-not-active",
            "asked for CUDA",
        ),
        (
            f"{HEADER.format('V')} All nodes placed on [CPUExecutionProvider]. Number of nodes: 8",
            "provider-not-active",
            "ML.NET never selects DirectML",
        ),
        (
            "Could not load library libcudnn_ops.so.9. Error: libcudnn_ops.so.9: cannot open "
            "shared object file: No such file or directory",
            "cuda-library-mismatch",
            "libcudnn_ops.so.9 cannot be loaded",
        ),
        (
            CUDA_FAILURE.format("209: no kernel image is available for execution on the device"),
            "cuda-library-mismatch",
            "architecture",
        ),
        (
            f"{WARNING}OP Conv(a) running in Fallback mode. May be extremely slow.\n"
            f"{WARNING}OP Conv(b) running in Fallback mode. May be extremely slow.\n" * 3,
            "cudnn-fallback-mode",
            "2 convolutions",
        ),
        (DIRECTML_FAILURE.format("80070057"), "directml-invalid-argument", '"gate"'),
        (DIRECTML_FAILURE.format("887A0006"), "directml-device-lost", "reset"),
        (DIRECTML_FAILURE.format("8007000E"), "out-of-memory", "smaller batch"),
        (CUDA_FAILURE.format("2: out of memory"), "out-of-memory", "kSameAsRequested"),
        (PARTITIONS.format(74), "many-partitions", "402 of 637 nodes, in 74"),
        (
            f"{ERROR}pthread_setaffinity_np failed for thread: 81, index: 0, mask: {{1, 33, }}",
            "thread-settings",
            "intra_op_num_threads",
        ),
        (
            f"{ERROR}This session cannot use the graph capture feature as requested by the user as "
            "the model has control flow nodes which can't be supported by CUDAExecutionProvider",
            "cuda-graph-blockers",
            "has If, Loop or Scan",
        ),
        (
            "NOT_IMPLEMENTED : Could not find an implementation for MemcpyToHost(1) node with "
            "name 'Memcpy'",
            "saved-copy-nodes",
            "saved from a GPU session",
        ),
        (
            'FAIL : External data path: "model.onnx_data" escapes model directory: "/hub/x"',
            "external-data-missing",
            "1.24.1",
        ),
        (
            f"{ERROR}Attempting to get index by a name which does not exist:"
            "InsertedPrecisionFreeCast_c4for node: Mul_8/SimplifiedLayerNormFusion/",
            "float16-optimizer-failure",
            "1.28",
        ),
        (
            f"{ERROR}(X_shape[1] % MlasNchwcGetBlockSize()) == 0 was false.",
            "hardware-specific-graph",
            "does not fit",
        ),
        (
            f"{WARNING}The generated model may contain hardware specific optimizations, and should",
            "hardware-specific-graph",
            "Keep that file",
        ),
        (
            "onnx.ModelProto exceeded maximum protobuf size of 2GB: 2236104219",
            "too-large-to-save",
            "optimized_model_external_initializers_file_name",
        ),
        (
            f"{WARNING}Having memory pattern enabled is not supported while using the DML "
            "Execution Provider. So disabling it for this session.",
            "harmless-warning",
            "slows nothing",
        ),
        (
            f"{WARNING}Some nodes were not assigned to the preferred execution providers which",
            "harmless-warning",
            "does not say which",
        ),
    ],
    ids=lambda value: value if " " not in value else "",
)
def test_messages_from_other_platforms(tmp_path, line, rule, words):
    [finding] = findings_in(tmp_path, line)
    assert finding.rule == rule
    assert words in f"{finding.message} {finding.remedy.advice}"


@pytest.mark.parametrize(
    "line",
    [
        PARTITIONS.format(1),
        f"{HEADER.format('I')}Removing initializer 'w'. It is no longer used by any node.",
        f"{HEADER.format('I')}Extending BFCArena. num_bytes: 180070057\nERROR: no such user",
    ],
)
def test_ordinary_lines_give_no_finding(tmp_path, line):
    assert findings_in(tmp_path, line) == []


def test_the_cpu_alone_is_a_warning_when_a_gpu_was_expected(tmp_path):
    line = "All nodes placed on [CPUExecutionProvider]. Number of nodes: 8"
    assert findings_in(tmp_path, line)[0].severity == "note"
    assert findings_in(tmp_path, line, providers=("directml",))[0].severity == "warning"
