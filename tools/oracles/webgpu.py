"""The real WebGPU provider on Mesa's software Vulkan driver. Linux x86-64, with libvulkan1."""

import subprocess
from pathlib import Path

from filelock import FileLock

from tools.cache import cache_folder, python_with

# The plugin has releases of its own. Before it, the provider was a build of ORT.
_PLUGINS = {"1.32.0": "0.4.0"}


def software_webgpu(version: str = "1.32.0") -> tuple[Path, dict[str, str]]:
    """A Python with the provider, and the variables that it needs. Uses micromamba, once."""
    folder = cache_folder("mesa")
    driver = folder / "env/share/vulkan/icd.d/lvp_icd.x86_64.json"
    with FileLock(folder / "lock"):
        if not driver.exists():  # Debian 12's own driver lacks features that the provider needs.
            create = ["micromamba", "create", "-qy", "-p", str(folder / "env")]
            subprocess.run([*create, "-c", "conda-forge", "mesalib"], check=True)
    packages = [f"onnxruntime-webgpu=={version}"]
    if version in _PLUGINS:
        packages = [f"onnxruntime=={version}", f"onnxruntime-ep-webgpu=={_PLUGINS[version]}"]
    return python_with(*packages), {
        "ORT_DISABLE_TELEMETRY": "1",
        "VK_ICD_FILENAMES": str(driver),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
        "XDG_RUNTIME_DIR": str(folder),
    }
