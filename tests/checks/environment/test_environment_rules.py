import pytest
from msgspec.structs import replace

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.judge import judge
from ortdoctor.options import Options
from ortdoctor.providers.cuda import CUDA, CUDNN
from ortdoctor.providers.directml import DIRECTML, SYSTEM_DIRECTML
from ortdoctor.schema.environment import Adapter, Environment, Library, ProviderStatus
from ortdoctor.schema.measurement import Run

GB = 10**9
HEALTHY = Environment("Windows 10.0.22631 AMD64", "Core i7", ["AVX2"], 4, 8, 8, 16 * GB, 9 * GB)
IRIS, GEFORCE = Adapter(0, "Iris Xe", integrated=True), Adapter(1, "RTX 4060", integrated=False)
CUDA_STARTS, CUDA_FAILS = [ProviderStatus("cuda", True)], [ProviderStatus("cuda", False)]


def found(rule, *, deployed_on=(), runs=(), **changes):
    environment = replace(HEALTHY, **changes)
    evidence = Evidence(Options(providers=deployed_on), environment=environment, runs=list(runs))
    return [finding for finding in judge(evidence) if finding.rule == rule]


def severities(rule, **changes):
    return [finding.severity for finding in found(rule, **changes)]


def test_a_healthy_machine_gets_no_finding():
    assert judge(Evidence(environment=HEALTHY)) == []


def test_two_runtimes_conflict_and_the_gpu_one_is_kept():
    packages = {"onnxruntime": "1.24.4", "onnxruntime-directml": "1.24.4"}
    [finding] = found("conflicting-runtimes", packages=packages, runtime_packages=list(packages))
    assert "`pip install onnxruntime-directml`" in finding.remedy.advice
    assert not found("conflicting-runtimes", packages=packages, runtime_packages=["onnxruntime"])


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        ("libcudart.so.13: cannot open shared object file", "needs the CUDA libraries"),
        ("_ARRAY_API not found", "numpy"),
        ("DLL load failed while importing onnxruntime_pybind11_state", "Windows cannot load"),
        ("module 'onnxruntime' has no attribute 'disable_telemetry_events'", "deletes the files"),
    ],
)
def test_a_failed_import_gets_its_cause(problem, cause):
    [finding] = found(
        "broken-runtime", import_problem=problem, runtime_packages=["onnxruntime-gpu"]
    )
    assert cause in finding.message


def test_a_wrong_cuda_version_names_both():
    libraries = [Library(CUDA, "12", ["11"]), Library(CUDNN, "9", ["9"])]
    [finding] = found("cuda-library-mismatch", libraries=libraries, providers=CUDA_FAILS)
    assert "needs CUDA 12, and only CUDA 11" in finding.message
    assert not found("cuda-library-mismatch", libraries=libraries, deployed_on=("cpu",))


@pytest.mark.parametrize(
    ("cuda", "cudnn", "providers", "expected"),
    [
        (Library(CUDA, "12", ["11", "12"]), ["9"], CUDA_STARTS, []),
        (Library(CUDA, "12", ["12"]), ["8"], CUDA_STARTS, ["warning"]),
        (Library(CUDA, "12", []), [], CUDA_STARTS, []),
        (Library(CUDA, "12", []), [], [], ["note"]),
        (Library(CUDA, "12", [], in_packages=["12"]), ["9"], CUDA_STARTS, ["note"]),
    ],
    ids=["matching", "cudnn-loads-late", "found-by-the-loader-only", "not-probed", "from-pip"],
)
def test_cuda_libraries(cuda, cudnn, providers, expected):
    libraries = [cuda, Library(CUDNN, "9", cudnn)]
    assert severities("cuda-library-mismatch", libraries=libraries, providers=providers) == expected


@pytest.mark.parametrize(
    ("in_use", "system", "expected"),
    [("1.15.4", "1.12.0", []), ("1.15.4", "1.0.200", ["note"]), ("1.4.0", "1.4.0", ["warning"])],
)
def test_directml_library(in_use, system, expected):
    libraries = [Library(DIRECTML, "1.8", [in_use]), Library(SYSTEM_DIRECTML, None, [system])]
    assert severities("old-directml-library", libraries=libraries) == expected


def test_an_integrated_default_points_to_the_discrete_adapter():
    directml = [ProviderStatus("directml", True)]
    [finding] = found("integrated-gpu", adapters=[IRIS, GEFORCE], providers=directml)
    assert finding.severity == "note"
    assert "Python, and so this report, uses RTX 4060" in finding.message
    assert finding.remedy.config.provider_options == {"device_id": "1"}
    assert severities("integrated-gpu", adapters=[IRIS], providers=directml) == ["note"]
    assert not found("integrated-gpu", adapters=[GEFORCE, IRIS], providers=directml)


def test_low_memory():
    runs = [Run("cpu", "ok", peak_memory_bytes=3 * GB)]
    assert not found("low-memory", runs=runs)
    assert severities("low-memory", runs=runs, available_memory_bytes=2 * GB) == ["warning"]
    assert severities("low-memory", available_memory_bytes=GB // 2) == ["note"]
    small = {"memory_bytes": 4 * GB, "available_memory_bytes": 2 * GB}
    assert severities("low-memory", adapters=[IRIS], **small) == ["note"]
