"""Run Windows Python, with the real onnxruntime-directml wheel, under Wine on Linux.

    python -m tools.oracles.wine [--ort VERSION] [--with PACKAGE]... -- PYTHON_ARGUMENT...

The checkout is importable there. Write an absolute path as Z:/path. DirectML's kernel tables and
placement are real; its outputs and timings are not. Needs micromamba, binutils and Debian's
wine wine64 mesa-vulkan-drivers libvulkan1 libgl1 libgl1-mesa-dri xvfb xauth.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from tools.cache import cache_folder

NEWEST_DIRECTML = "1.24.4"

_WINE = "/usr/lib/wine/wine64"
_SERVER = "/usr/lib/wine/wineserver"
_CHECKOUT = Path(__file__).parents[2]
_PYTHON_VERSION = "3.11"
_DLL_OVERRIDES = "mscoree,mshtml,winedbg.exe=;msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n,b"
_FAILING_DXCORE = ".globl DXCoreCreateAdapterFactory; DXCoreCreateAdapterFactory: mov $-1,%eax; ret"


def windows_path(path: Path) -> str:
    return f"Z:{path.absolute()}"


def run_windows_python(
    arguments: Sequence[str], *, ort: str = NEWEST_DIRECTML, packages: Sequence[str] = ()
) -> subprocess.CompletedProcess[str]:
    """Run python.exe to its end, with its output captured."""
    # numpy 2 calls C library functions that Wine 8 lacks.
    requirements = sorted([f"onnxruntime-directml=={ort}", "numpy==1.26.4", *packages])
    key = hashlib.sha256(repr(requirements).encode()).hexdigest()[:12]
    site = _prepared(f"site-{key}", lambda folder: _install_packages(requirements, folder))
    python = _prepared("python", _install_python)
    prefix = _prepared("prefix", _boot)
    variables = _variables(prefix) | {
        "WINEPATH": ";".join(map(windows_path, (python, python / "Library" / "bin"))),
        "PYTHONPATH": ";".join(map(windows_path, (site, _CHECKOUT))),
    }
    # Wine's server must end before its display does, so runs take turns with the prefix.
    script = f'{_WINE} "$@"; status=$?; {_SERVER} -k; {_SERVER} -w; exit $status'
    command = ["xvfb-run", "-a", "sh", "-c", script, "sh", str(python / "python.exe"), *arguments]
    with FileLock(prefix.with_suffix(".lock")):
        return subprocess.run(
            command,
            env=variables,
            input="",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )


def _prepared(name: str, prepare: Callable[[Path], None]) -> Path:
    folder = cache_folder("wine") / name
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            prepare(folder)
            (folder / "ready").touch()
    return folder


def _variables(prefix: Path) -> dict[str, str]:
    # Wine 8 works only with Debian's own software Vulkan driver, which is the default.
    inherited = {name: text for name, text in os.environ.items() if name != "VK_ICD_FILENAMES"}
    return inherited | {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": _DLL_OVERRIDES,
        "VKD3D_DEBUG": "none",
        "XDG_RUNTIME_DIR": str(prefix.parent),
        "ORT_DISABLE_TELEMETRY": "1",
    }


def _boot(prefix: Path) -> None:
    for step in ([_WINE, "wineboot", "-i"], [_WINE, "winecfg", "-v", "win10"], [_SERVER, "-w"]):
        subprocess.run(step, env=_variables(prefix), capture_output=True, check=True)


def _install_python(folder: Path) -> None:
    create = ["micromamba", "create", "-y", "-q", "--platform", "win-64", "-c", "conda-forge"]
    subprocess.run([*create, "-p", folder, f"python={_PYTHON_VERSION}"], check=True)


def _install_packages(requirements: Sequence[str], folder: Path) -> None:
    install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--python-platform", "windows"]
    target = ["--python-version", _PYTHON_VERSION, "--target", str(folder)]
    subprocess.run([*install, *target, *requirements], check=True)
    _write_dxcore(folder / "onnxruntime" / "capi")


def _write_dxcore(folder: Path) -> None:
    """Older wheels import dxcore.dll, which Wine lacks. One that only fails is enough for them."""
    code = folder / "dxcore.o"
    subprocess.run(["as", "-o", code], input=f"{_FAILING_DXCORE}\n", text=True, check=True)
    subprocess.run(["objcopy", "-O", "pe-x86-64", code], check=True)
    link = ["ld", "-m", "i386pep", "--shared", "--export-all-symbols", "--entry=0"]
    subprocess.run([*link, code, "-o", folder / "dxcore.dll"], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description="Run Windows Python with DirectML under Wine.")
    parser.add_argument("--ort", default=NEWEST_DIRECTML, help="the onnxruntime-directml release")
    parser.add_argument("--with", dest="packages", action="append", default=[], metavar="PACKAGE")
    parser.add_argument("arguments", nargs="+", help="for python.exe, after --")
    given = parser.parse_args()
    done = run_windows_python(given.arguments, ort=given.ort, packages=given.packages)
    sys.stdout.write(done.stdout)
    sys.stderr.write(done.stderr)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
