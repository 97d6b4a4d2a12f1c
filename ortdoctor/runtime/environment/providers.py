"""Which providers really start. ORT lists one, and then runs on the CPU without raising."""

from onnx import parser

from ortdoctor.runtime.client import Worker, WorkerError
from ortdoctor.runtime.logs.decoding import plain
from ortdoctor.runtime.logs.known import missing_library
from ortdoctor.runtime.logs.lines import log_lines
from ortdoctor.runtime.session import InMemory, Session
from ortdoctor.schema.environment import Adapter, ProviderStatus
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.schema.providers import ort_name, provider_id

_PROBE = '<ir_version: 8, opset_import: ["": 13]> probe (float[4] x) => (float[4] y) {y = Relu(x)}'
_START_TIMEOUT_S = 60
# Azure's provider calls a remote service, and runs no nodes.
_NOT_PROBED = ("cpu", "AzureExecutionProvider")


def probe_providers(worker: Worker, adapters: list[Adapter]) -> list[ProviderStatus]:
    listed = map(provider_id, worker.info.providers)
    statuses = [_status(worker, name, adapters) for name in listed if name not in _NOT_PROBED]
    if any(status.starts for status in statuses):
        worker.restart()  # A started device would make the next session look quick to create.
    return statuses


def _status(worker: Worker, provider: str, adapters: list[Adapter]) -> ProviderStatus:
    if not worker.process.alive:
        worker.restart()
    log_start = len(worker.process.log.read_bytes())
    probe, config = InMemory(parser.parse_model(_PROBE), worker.scratch), SessionConfig(provider)
    try:
        with Session(worker, probe, config, timeout_s=_START_TIMEOUT_S) as session:
            if provider in session.providers:
                device, software = _device(worker, provider, adapters)
                return ProviderStatus(provider, True, device=device, software_device=software)
        problem = ""
    except WorkerError as error:
        problem = error.failure.message
    log = plain(worker.process.read_log(log_start))
    logged = next((line.text for line in log_lines(log) if line.severity in ("W", "E")), "")
    library = missing_library(f"{log}\n{problem}")
    problem = f"{library} cannot be loaded" if library else problem or logged
    return ProviderStatus(provider, False, problem=problem, missing_library=library)


def _device(worker: Worker, provider: str, adapters: list[Adapter]) -> tuple[str, bool]:
    """The device's name where it is known, and whether it only pretends to be a GPU."""
    stage = "naming the device"
    if provider in ("cuda", "tensorrt", "tensorrt-rtx"):
        name = worker.call("surroundings.cuda_device", stage=stage)
        return name, not name
    if provider == "directml" and adapters:
        return adapters[0].name, adapters[0].software
    kind = worker.call("surroundings.plugin_device_type", stage=stage, provider=ort_name(provider))
    if provider == "webgpu":
        return "", kind == "CPU" if kind else all(adapter.software for adapter in adapters)
    return f"the {kind}" if kind else "", False
