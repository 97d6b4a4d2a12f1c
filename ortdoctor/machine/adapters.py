"""The machine's GPUs."""

import json
import re
import sys
from pathlib import Path

from ortdoctor.machine.cgroups import read_setting
from ortdoctor.machine.system import command_output
from ortdoctor.schema.environment import Adapter

_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}
_INTEL_INTEGRATED_SLOT = "0000:00:02.0"


def list_adapters() -> list[Adapter]:
    if sys.platform == "win32":
        from ortdoctor.machine.dxgi import dxgi_adapters

        return dxgi_adapters()
    if sys.platform == "darwin":
        return mac_adapters(command_output("system_profiler", "-json", "SPDisplaysDataType"))
    query = ("--query-gpu=name,memory.total", "--format=csv,noheader,nounits")
    return linux_adapters(command_output("nvidia-smi", *query), Path("/sys/class/drm"))


def linux_adapters(nvidia_table: str, cards: Path) -> list[Adapter]:
    """NVIDIA's GPUs as its driver lists them, which works in a container too; then the others."""
    # A GPU that shares the host's memory, or hides its own, has "[N/A]" or the like for a size.
    rows = re.findall(r"^(.+), (?:(\d+)|\[.*\]|N/A)$", nvidia_table, re.MULTILINE)
    adapters = [
        Adapter(index, name, False, memory_bytes=int(mebibytes) << 20)
        if mebibytes
        else Adapter(index, name)
        for index, (name, mebibytes) in enumerate(rows)
    ]
    listed = {"NVIDIA"} if adapters else set()
    for device in sorted(cards.glob("card[0-9]/device")):
        vendor = _VENDORS.get(read_setting(device / "vendor"))
        if vendor and vendor not in listed:
            adapters.append(_pci_adapter(len(adapters), vendor, device))
    return adapters


def _pci_adapter(index: int, vendor: str, device: Path) -> Adapter:
    name = read_setting(device / "product_name") or f"GPU {read_setting(device / 'device')}"
    memory = read_setting(device / "mem_info_vram_total")
    return Adapter(
        index,
        f"{vendor} {name}",
        integrated=device.resolve().name == _INTEL_INTEGRATED_SLOT if vendor == "Intel" else None,
        memory_bytes=int(memory) if memory.isdigit() else None,
    )


def mac_adapters(profile: str) -> list[Adapter]:
    try:
        displays = json.loads(profile)["SPDisplaysDataType"]
    except (ValueError, KeyError):
        return []
    return [
        Adapter(
            index,
            display.get("sppci_model", "GPU"),
            integrated=display.get("sppci_bus") == "spdisplays_builtin",
        )
        for index, display in enumerate(displays)
    ]
