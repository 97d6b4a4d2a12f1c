"""Turns a SessionConfig into an InferenceSession."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .runtime import ort, plugin_devices, preload_cuda_libraries

_LEVELS = {
    "disabled": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}


def session_options(config: dict[str, Any]) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = config.get("log_severity", 3)
    level = _LEVELS[config.get("optimization", "all")]
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.intra_op_num_threads = config.get("threads") or 0
    options.enable_cpu_mem_arena = config.get("arena", True)
    if not config.get("spinning", True):
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for name, size in config.get("dimensions", {}).items():
        options.add_free_dimension_override_by_name(name, size)
    for key, value in config.get("entries", {}).items():
        options.add_session_config_entry(key, value)
    if config.get("save_to"):
        options.optimized_model_filepath = config["save_to"]
    if config.get("profile_to"):
        options.enable_profiling = True
        options.profile_file_prefix = config["profile_to"]
    return options


def create(model: str | bytes, folder: str | None, config: dict[str, Any]) -> Any:
    """`folder` holds the external data of a model that is given as bytes."""
    options = session_options(config)
    provider, settings = config["provider"], dict(config.get("provider_options", {}))
    providers: list[Any] | None = None
    if provider in plugin_devices():
        options.add_provider_for_devices([plugin_devices()[provider]], settings)
    else:
        if provider in ("CUDAExecutionProvider", "TensorrtExecutionProvider"):
            preload_cuda_libraries()
        if provider == "DmlExecutionProvider":
            settings.setdefault("device_id", "0")  # Without one, ORT needs dxcore.dll.
        providers = [(provider, settings)]
        if provider == "TensorrtExecutionProvider":
            providers.append("CUDAExecutionProvider")
    if folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, folder)
    with _working_folder(folder):
        session = ort.InferenceSession(model, options, providers, enable_fallback=False)
    session.disable_fallback()
    return session


@contextmanager
def _working_folder(folder: str | None) -> Iterator[None]:
    """Old releases ignore the folder option, and look for external data in the current one."""
    previous = Path.cwd()
    os.chdir(folder or previous)
    try:
        yield
    finally:
        os.chdir(previous)


def check_loads(model: bytes, config: dict[str, Any]) -> None:
    create(model, None, config)
