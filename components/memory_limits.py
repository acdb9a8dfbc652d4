"""Rejecting an allocation that cannot fit in memory, before the operating system kills the process for it."""

import functools
from pathlib import Path

import psutil
import torch


@functools.cache
def get_total_memory() -> int:
    """Return the machine's memory in bytes, or the container's limit if that is lower."""
    installed_bytes: int = psutil.virtual_memory().total
    limit_path = Path("/sys/fs/cgroup/memory.max")
    limit = limit_path.read_text(encoding="utf-8").strip() if limit_path.exists() else ""
    return min(installed_bytes, int(limit)) if limit.isdecimal() else installed_bytes


def get_device_memory(device: torch.device) -> int:
    """Return the total memory of the GPU `device` in bytes."""
    return torch.cuda.get_device_properties(device).total_memory


def require_memory(description: str, required_bytes: int, hint: str, device: torch.device | None = None) -> None:
    """Raise `ValueError`, naming `description` and `hint`, if `required_bytes` exceeds the memory of `device`.

    The default is the machine's main memory.
    """
    if device is None or device.type == "cpu":
        owner, total_bytes = "this machine", get_total_memory()
    else:
        owner, total_bytes = f"the device {device}", get_device_memory(device)
    if required_bytes > total_bytes:
        raise ValueError(
            f"{description} needs {required_bytes / 1e9:,.1f} GB of memory, "
            f"and {owner} has {total_bytes / 1e9:,.1f} GB; {hint}"
        )
