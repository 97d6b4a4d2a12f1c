"""The operating system, the processor and the memory."""

import importlib
import os
import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from ortdoctor.machine.cgroups import core_quotas, memory_limits
from ortdoctor.schema.environment import Environment

# The instructions by which ORT picks its kernels: numpy's name for each, and the usual one.
_FEATURES = {
    "AVX": "AVX",
    "AVX2": "AVX2",
    "AVX512F": "AVX-512",
    "AVX512VNNI": "AVX-512 VNNI",
    "AVX512BF16": "AVX-512 BF16",
    "AVX512FP16": "AVX-512 FP16",
    "NEON": "NEON",
    "ASIMDHP": "NEON FP16",
    "ASIMDDP": "NEON dot product",
    "SVE": "SVE",
}


def describe_machine() -> Environment:
    logical_cores = psutil.cpu_count() or 1
    memory = psutil.virtual_memory()
    memory_bytes = min([memory.total, *memory_limits()])
    return Environment(
        system=f"{_system_name()} {platform.machine()}",
        cpu=_cpu_name() or platform.machine(),
        cpu_features=_cpu_features(),
        physical_cores=psutil.cpu_count(logical=False) or logical_cores,
        logical_cores=logical_cores,
        usable_cores=min([_allowed_cores() or logical_cores, *core_quotas()]),
        memory_bytes=memory_bytes,
        available_memory_bytes=min(memory.available, memory_bytes),
    )


def command_output(*command: str) -> str:
    """What a system command prints, or nothing if it cannot be run."""
    try:
        done = subprocess.run(command, capture_output=True, timeout=10, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace").strip()


def _allowed_cores() -> int | None:
    if sys.platform == "darwin":  # It has no affinity masks.
        return None
    with suppress(OSError, psutil.Error):
        return len(psutil.Process().cpu_affinity())
    return None


def _system_name() -> str:
    if sys.platform == "win32":
        version = sys.getwindowsversion()
        return f"Windows {version.major}.{version.minor}.{version.build}"
    if sys.platform == "darwin":
        return f"macOS {platform.mac_ver()[0]}"
    # What follows the kernel's number can name its builder or the host.
    return f"{os.uname().sysname} {os.uname().release.partition('-')[0]}"


def _cpu_name() -> str:
    if sys.platform == "win32":
        import winreg

        path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    if sys.platform == "darwin":
        return command_output("sysctl", "-n", "machdep.cpu.brand_string")
    with suppress(OSError), Path("/proc/cpuinfo").open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if line.startswith(("model name", "Model")):
                return line.partition(":")[2].strip()
    return ""


def _cpu_features() -> list[str]:
    """numpy has asked the processor already, on every system."""
    core = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    present = getattr(importlib.import_module(f"{core}._multiarray_umath"), "__cpu_features__", {})
    return [label for feature, label in _FEATURES.items() if present.get(feature)]
