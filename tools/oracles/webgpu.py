"""The real WebGPU provider on Mesa's software Vulkan driver. Linux x86-64, with libvulkan1."""

import subprocess
from pathlib import Path

from filelock import FileLock

from tools.cache import cache_folder, python_with


def software_webgpu() -> tuple[Path, dict[str, str]]:
    """A Python with the provider, and the variables that it needs. Uses micromamba, once."""
    folder = cache_folder("mesa")
    driver = folder / "env/share/vulkan/icd.d/lvp_icd.x86_64.json"
    with FileLock(folder / "lock"):
        if not driver.exists():  # Debian 12's own driver lacks features that the provider needs.
            create = ["micromamba", "create", "-qy", "-p", str(folder / "env")]
            subprocess.run([*create, "-c", "conda-forge", "mesalib"], check=True)
    return python_with("onnxruntime==1.32.0", "onnxruntime-ep-webgpu==0.4.0"), {
        "VK_ICD_FILENAMES": str(driver),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
        "XDG_RUNTIME_DIR": str(folder),
    }
