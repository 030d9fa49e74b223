"""Which workers a machine runs, and how they share its cores."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tidemill.errors import UsageError
from tidemill.pipeline.queues import CALLS, POOL, inference_queue

# Each runs one batch's calls at once. Several keep a slow server from holding up the others.
_CALLING_PROCESSES = 4


@dataclass(frozen=True)
class WorkerSpec:
    name: str
    queue: str
    processes: int
    threads: int
    device: str = "cpu"
    # The only GPU that it sees.
    gpu: str = ""
    # Empty if it may use any.
    cores: Sequence[int] = ()


def lay_out(
    devices: str, steps: Collection[str] | None, gpus: Sequence[str], cores: Sequence[int], core_count: int
) -> list[WorkerSpec]:
    """A CPU pool, and an inference worker on each device. `devices` is as `--device` takes it."""
    names = _device_names(devices, len(gpus))
    on_gpus = [name for name in names if name.startswith("cuda")]
    # A GPU starves if its feeder must wait for a core, so each has one to itself where there are enough.
    reserved = len(on_gpus) if core_count > 2 * len(on_gpus) else 0
    is_pinned = reserved and core_count == len(cores)
    shared = tuple(cores[reserved:]) if is_pinned else ()
    specs = [WorkerSpec("pool", POOL, processes=core_count - reserved, threads=1, cores=shared)]
    queue = inference_queue(steps)
    for position, name in enumerate(on_gpus):
        gpu, own = gpus[int(name.removeprefix("cuda:"))], (cores[position],) if is_pinned else ()
        specs.append(WorkerSpec(f"infer-{name.replace(':', '')}", queue, 1, 1, name, gpu, own))
    # Dispatch keeps the pool only a batch ahead of this worker, so the two can share every core.
    specs += [
        WorkerSpec(f"infer-{name}", queue, 1, core_count - reserved, name, cores=shared)
        for name in names
        if name not in on_gpus
    ]
    return specs


def calls_worker(steps: Collection[str] | None, core_count: int) -> WorkerSpec:
    """It only waits on servers. Its threads are for a local model that stands in for one."""
    return WorkerSpec("calls", inference_queue(steps, CALLS), _CALLING_PROCESSES, core_count)


def _device_names(devices: str, gpu_count: int) -> list[str]:
    every_gpu = [f"cuda:{index}" for index in range(gpu_count)]
    names: list[str] = []
    for name in devices.split(","):
        if name == "auto":
            names += every_gpu or ["cpu"]
        elif name == "cuda" and every_gpu:
            names += every_gpu
        elif name in ("cpu", "torch-cpu", *every_gpu):
            names.append(name)
        elif re.fullmatch(r"cuda(:\d+)?", name):
            raise UsageError(
                f"There is no device {name}: nvidia-smi shows {gpu_count} usable GPUs. Use --device cpu."
            )
        elif name != "none":
            raise UsageError(f"There is no device {name!r}. Use auto, cpu, cuda, cuda:N or none.")
    return list(dict.fromkeys(names))
