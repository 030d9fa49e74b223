"""The cores, memory and GPUs that this process may really use."""

import ctypes
import math
import os
import re
import subprocess
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")


class Gpu(NamedTuple):
    # The value of CUDA_VISIBLE_DEVICES that shows only it.
    id: str
    # Its number among all those that have a claim on this process's cores, and how many they are.
    place: int
    among: int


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


def gpus() -> list[Gpu]:
    """Those that this process may use. Imports no runtime."""
    listed = _listed_gpus()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = listed if visible is None or not listed else [name.strip() for name in visible.split(",")]
    # As in CUDA, the list ends at its first invalid entry.
    names = list(
        takewhile(
            lambda name: name.startswith(("GPU-", "MIG-")) or name in map(str, range(len(listed))), names
        )
    )
    if core_count() != os.cpu_count():
        # Whoever has limited its cores has given it its share, so the hidden GPUs have no claim on them.
        return [Gpu(name, place, len(names)) for place, name in enumerate(names)]
    places = [
        next((at for at, own in enumerate(listed) if name == str(at) or own.startswith(name)), 0)
        for name in names
    ]
    return [Gpu(name, place, len(listed)) for name, place in zip(names, places, strict=True)]


def _listed_gpus() -> list[str]:
    """A GPU that is cut into MIG slices can only be used by the slice."""
    try:
        # Its status is ignored, since one broken GPU makes it fail after it has listed the others.
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    names = re.findall(r"\(UUID: ((?:GPU|MIG)-[^)]+)\)", listing)
    return [name for name, after in pairwise([*names, ""]) if (name[:3], after[:3]) != ("GPU", "MIG")]


def return_free_memory() -> None:
    """glibc keeps what a batch has freed, in pieces that the next model or reader seldom fits."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
