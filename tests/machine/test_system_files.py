"""What is read from the files of other systems, laid out in a temporary folder."""

import json
import os
import struct

import psutil
import pytest

from ortdoctor.machine.adapters import linux_adapters, mac_adapters
from ortdoctor.machine.cgroups import core_quotas, memory_limits
from ortdoctor.machine.packages import find_installation
from ortdoctor.machine.system import describe_machine
from ortdoctor.providers.cuda import CUDNN
from ortdoctor.providers.directml import DIRECTML, SYSTEM_DIRECTML
from ortdoctor.providers.registry import get_provider
from ortdoctor.schema.environment import Adapter

OWNS_THE_FOLDER = "onnxruntime/__init__.py,sha256=x,1\n"


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def dll(major, minor, patch):
    return b"MZ" + bytes(99) + struct.pack("<II4H", 0xFEEF04BD, 0x10000, minor, major, 0, patch)


def test_a_quota_on_a_parent_group_counts(tmp_path):
    files = {
        "proc/self/cgroup": "0::/pod/app\n",
        "sys/fs/cgroup/pod/cpu.max": "150000 100000\n",
        "sys/fs/cgroup/pod/app/cpu.max": "max 100000\n",
        "sys/fs/cgroup/pod/app/memory.max": "2000000000\n",
    }
    assert list(core_quotas(lay_out(tmp_path, files))) == [1.5]
    assert list(memory_limits(tmp_path)) == [2_000_000_000]


def test_a_version_1_container_sees_its_group_at_the_root(tmp_path):
    files = {
        "proc/self/cgroup": "4:cpu,cpuacct:/docker/abc\n3:cpuset:/docker/abc\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    }
    assert list(core_quotas(lay_out(tmp_path, files))) == [0.5]


@pytest.mark.skipif(psutil.MACOS, reason="macOS has no affinity masks")
def test_usable_cores_follow_the_affinity_mask():
    process = psutil.Process()
    allowed = process.cpu_affinity()
    process.cpu_affinity(allowed[:1])
    try:
        assert 0 < describe_machine().usable_cores <= 1
    finally:
        process.cpu_affinity(allowed)


def test_only_packages_in_the_same_folder_conflict(tmp_path):
    files = {
        "venv/onnxruntime_gpu-1.22.0.dist-info/RECORD": OWNS_THE_FOLDER,
        "venv/onnxruntime_extensions-0.14.0.dist-info/RECORD": "onnxruntime_extensions/x.py,,\n",
        "system/onnxruntime-1.17.1.dist-info/RECORD": OWNS_THE_FOLDER,
    }
    lay_out(tmp_path, files)
    installation = find_installation([tmp_path / "venv", tmp_path / "system", tmp_path / "gone"])
    assert installation.runtimes == ["onnxruntime-gpu"]
    assert installation.packages["onnxruntime-extensions"] == "0.14.0"


@pytest.mark.parametrize(
    ("build", "needed"),
    [
        ("__version__ = '1.17.1'", ["11", "11", "8"]),
        ("__version__ = '1.24.4'\ncuda_version = '13.0'", ["13", "13", "9"]),
        ("__version__ = '1.18.1'\ncuda_version = '12.2'", ["12", "12", None]),
    ],
)
def test_cuda_needed_against_found(tmp_path, monkeypatch, build, needed):
    files = {
        "onnxruntime/capi/onnxruntime_providers_cuda.dll": "",
        "onnxruntime/capi/build_and_package_info.py": build,
        "toolkit/cudnn64_7.dll": "",
        "nvidia/cudnn/lib/libcudnn.so.9": "",
    }
    monkeypatch.setenv("PATH" if os.name == "nt" else "LD_LIBRARY_PATH", str(tmp_path / "toolkit"))
    libraries = get_provider("cuda").find_libraries(find_installation([lay_out(tmp_path, files)]))
    assert [library.needed for library in libraries] == needed
    cudnn = next(library for library in libraries if library.name == CUDNN)
    assert "7" in cudnn.found
    assert cudnn.in_packages == ["9"]


def test_directml_beside_ort_comes_before_the_systems(tmp_path, monkeypatch):
    files = {
        "onnxruntime_directml-1.24.4.dist-info/RECORD": OWNS_THE_FOLDER,
        "onnxruntime/capi/DirectML.dll": dll(1, 15, 4),
        "System32/DirectML.dll": dll(1, 0, 200),
    }
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))

    def versions():
        found = get_provider("directml").find_libraries(find_installation([tmp_path]))
        return {library.name: library.found for library in found}

    lay_out(tmp_path, files)
    assert versions() == {DIRECTML: ["1.15.4"], SYSTEM_DIRECTML: ["1.0.200"]}
    (tmp_path / "onnxruntime/capi/DirectML.dll").unlink()
    assert versions() == {DIRECTML: ["1.0.200"]}


def test_linux_lists_an_nvidia_card_once(tmp_path):
    files = {
        "card0/device/vendor": "0x10de\n",
        "card1/device/vendor": "0x1002\n",
        "card1/device/device": "0x15bf\n",
        "card1/device/mem_info_vram_total": "1024\n",
    }
    assert linux_adapters("NVIDIA T4, 15360", lay_out(tmp_path, files)) == [
        Adapter(0, "NVIDIA T4", integrated=False, memory_bytes=15360 << 20),
        Adapter(1, "AMD GPU 0x15bf", memory_bytes=1024),
    ]


def test_mac_adapters():
    displays = [{"sppci_model": "Apple M2", "sppci_bus": "spdisplays_builtin"}]
    assert mac_adapters(json.dumps({"SPDisplaysDataType": displays})) == [
        Adapter(0, "Apple M2", integrated=True)
    ]
    assert mac_adapters("") == []


def test_an_nvidia_card_with_no_memory_figure_is_listed(tmp_path):
    adapters = linux_adapters("NVIDIA GB10, [N/A]\nNVIDIA T4, 15360\n", tmp_path)
    assert [(a.name, a.memory_bytes) for a in adapters] == [
        ("NVIDIA GB10", None),
        ("NVIDIA T4", 15360 << 20),
    ]


@pytest.mark.parametrize(
    "metadata", [bytes(50), b"Name: onnxruntime\nAuthor: J\xf6rg\n", b"Name: onnxruntime\n"]
)
def test_damaged_metadata_leaves_the_folders_name(tmp_path, metadata):
    folder = "onnxruntime-1.22.0.dist-info"
    lay_out(tmp_path, {f"{folder}/METADATA": metadata, f"{folder}/RECORD": b"\xf6,,\n"})
    assert find_installation([tmp_path]).packages == {"onnxruntime": "1.22.0"}
