"""Puts together what is known of the machine and the runtime."""

from contextlib import suppress
from pathlib import Path

from ortdoctor.runtime.client import Worker, WorkerError
from ortdoctor.runtime.environment.adapters import list_adapters
from ortdoctor.runtime.environment.installation import find_installation
from ortdoctor.runtime.environment.libraries import find_libraries
from ortdoctor.runtime.environment.machine import describe_machine
from ortdoctor.runtime.environment.providers import probe_providers
from ortdoctor.schema.environment import Environment

_IMPORT_TIMEOUT_S = 30


def inspect_environment(worker: Worker | None, *, probe: bool) -> Environment:
    """`probe` also lists the GPUs and starts each provider, which can restart the worker."""
    environment = describe_machine()
    if probe:
        environment.adapters = list_adapters()
    if worker is None:
        return environment
    _add_packages(environment, worker)
    try:
        environment.runtime = worker.info
    except WorkerError:
        environment.import_problem = _import_problem(worker)
        return environment
    if probe:
        environment.providers = probe_providers(worker, environment.adapters)
    return environment


def _import_problem(worker: Worker) -> str:
    """Tried once more, since a process that was killed as it started is no broken runtime."""
    worker.restart()
    try:
        worker.call("runtime.describe", stage="importing onnxruntime", timeout_s=_IMPORT_TIMEOUT_S)
    except WorkerError as error:
        return error.failure.message
    return ""


def _add_packages(environment: Environment, worker: Worker) -> None:
    with suppress(WorkerError):  # It is no working Python, which `worker.info` then says.
        folders = worker.call("surroundings.search_path", stage="listing the packages")
        installation = find_installation([Path(folder) for folder in folders])
        environment.packages = installation.packages
        environment.libraries = find_libraries(installation)
        environment.runtime_packages = installation.runtimes
