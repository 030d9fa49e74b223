"""The cores, memory and GPUs that this process may really use."""

import ctypes
import math
import os
import subprocess
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")


def allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def core_count() -> int:
    """A container's quota can be far below the cores that it sees."""
    quotas = [line.split() for line in _cgroup_values("cpu.max")]
    quotas += zip(
        _cgroup_values("cpu/cpu.cfs_quota_us"), _cgroup_values("cpu/cpu.cfs_period_us"), strict=False
    )  # type: ignore[arg-type]
    limits = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return min([len(allowed_cores()), *limits])


def memory_bytes() -> int:
    limits = _cgroup_values("memory.max") + _cgroup_values("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())])


def _cgroup_values(name: str) -> list[str]:
    """The setting in this process's group and in each group above it."""
    membership = Path("/proc/self/cgroup")
    lines = membership.read_text().splitlines() if membership.exists() else []
    group = Path(next((line.removeprefix("0::/") for line in lines if line.startswith("0::/")), ""))
    paths = (_CGROUP_ROOT / folder / name for folder in (group, *group.parents))
    return [path.read_text().strip() for path in paths if path.exists()]


def gpus() -> list[str]:
    """For each usable GPU, the value of CUDA_VISIBLE_DEVICES that shows only it. Imports no runtime."""
    try:
        listed = subprocess.run(
            ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"],
            capture_output=True,
            text=True,
            timeout=30,
            check=True,
        ).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return listed
    usable = []
    for name in (name.strip() for name in visible.split(",")):
        # As in CUDA, the list ends at its first invalid entry.
        if not (name.startswith(("GPU-", "MIG-")) or (name.isdigit() and int(name) < len(listed))):
            break
        usable.append(name)
    return usable


def return_free_memory() -> None:
    """glibc keeps what a batch has freed, in pieces that the next model or reader seldom fits."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
