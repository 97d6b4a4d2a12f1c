"""The limits that a container puts on this process."""

import re
from collections.abc import Iterator
from pathlib import Path

import psutil


def read_setting(path: Path) -> str:
    """The text of a file under /proc or /sys, or nothing if this system lacks it."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def core_quotas(root: Path = Path("/")) -> Iterator[float]:
    """Each limit, in cores, that a control group puts on this process."""
    for group in _control_groups(root, "cpu"):
        quota, _, period = read_setting(group / "cpu.max").partition(" ")
        quota = quota or read_setting(group / "cpu.cfs_quota_us")
        period = period or read_setting(group / "cpu.cfs_period_us")
        if quota.isdigit() and period.isdigit():
            yield round(int(quota) / int(period), 2)


def memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """Each limit, in bytes, that a control group puts on this process."""
    for group in _control_groups(root, "memory"):
        limit = read_setting(group / "memory.max") or read_setting(group / "memory.limit_in_bytes")
        if limit.isdigit():
            yield int(limit)


def available_memory(held: int = 0) -> int:
    """What a process may take here, with the bytes that it holds already."""
    return min([int(psutil.virtual_memory().available) + held, *memory_limits()])


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's groups and those above them, in version 1 and version 2 alike."""
    for controllers, path in re.findall(
        r"\d+:(.*?):/(.*)", read_setting(root / "proc/self/cgroup")
    ):
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / controllers
            yield from (mount / part for part in (Path(path), *Path(path).parents))
