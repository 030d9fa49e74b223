"""Where a model runs."""

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from tidemill.system import activity

T = TypeVar("T")
R = TypeVar("R")

_SPARE_VARIABLE = "_TIDEMILL_SPARE_CORES"
_MEMORY_PER_MULTIPLE = 2.5 * 2**30
_LEAST_MULTIPLE, _MOST_MULTIPLE = 4, 32


class Abilities(msgspec.Struct, omit_defaults=True):
    """What a worker has found out about its GPU, in loading models. Its queue's batches are made to suit."""

    memory: int = 0
    # How many cores it would take to decode JPEGs as fast.
    jpeg_cores: float = 0

    @property
    def batch_multiple(self) -> int:
        """Of a CPU's batch. Beyond the most, a batch takes longer to prepare than an urgent job can wait."""
        return min(max(round(self.memory / _MEMORY_PER_MULTIPLE), _LEAST_MULTIPLE), _MOST_MULTIPLE)


class SpareCores(msgspec.Struct, frozen=True):
    """The pool's cores, which a GPU's worker may borrow for work that would overload its own."""

    count: int = 0
    cores: tuple[int, ...] = ()

    def export(self) -> None:
        os.environ[_SPARE_VARIABLE] = msgspec.json.encode(self).decode()

    @classmethod
    def inherited(cls) -> "SpareCores":
        return msgspec.json.decode(os.environ.get(_SPARE_VARIABLE, "{}"), type=cls)

    def enter(self, process: int = 0) -> None:
        """Move a process that has just begun to them, or else the calling thread."""
        if self.cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(process, self.cores)


@dataclass(frozen=True)
class Device:
    """An inference worker's device. A GPU worker is pinned, so it sees its own GPU as the only one."""

    # "cpu", "cuda" or "cuda:N"; "torch-cpu" runs the GPU's code on the processor, for tests.
    name: str = "cpu"
    threads: int = 1
    # The GPU's id, in a process that is not pinned to it. A model that cannot run there takes the CPU.
    borrowed: str = ""

    @property
    def is_gpu(self) -> bool:
        return self.name.startswith("cuda")

    @property
    def uses_torch(self) -> bool:
        return self.name != "cpu"

    @property
    def abilities(self) -> Abilities:
        return _abilities(self.name)

    @property
    def precision(self) -> str:
        if self.uses_torch:
            return "f16" if self.is_gpu else "f32"
        from tidemill.models.runtime.openvino import precision

        return precision()

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Run one call per core at a time. For small models that beats splitting each call across cores."""
        results = []
        for result in _pool(self.threads).map(function, items):
            results.append(result)
            activity.tick()
        return results


@functools.cache
def _abilities(device: str) -> Abilities:
    return Abilities()


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="infer")
