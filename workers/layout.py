"""Which workers a machine runs, and how they share its cores."""

import logging
import math
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tidemill.errors import SetupError
from tidemill.models.runtime.device_choice import device_names, fault_of
from tidemill.models.runtime.devices import SpareCores
from tidemill.pipeline.queues import CALLS, POOL, inference_queue
from tidemill.steps.registry import is_built_in
from tidemill.system import hardware
from tidemill.system.hardware import Gpu

log = logging.getLogger(__name__)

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
    spare: SpareCores = field(default_factory=SpareCores)


def workers_here(devices: str, steps: Collection[str] | None, *, on_demand: bool = False) -> list[WorkerSpec]:
    """`devices` is as `--device` takes it. Workers that a command starts for itself are `on_demand`."""
    gpus = {f"cuda:{at}": gpu for at, gpu in enumerate(hardware.gpus())}
    names = device_names(devices, len(gpus))
    cores, count = hardware.allowed_cores(), hardware.core_count()
    if chosen := [gpus[name] for name in names if name in gpus]:
        own = _share_of(cores, chosen)
        if on_demand:
            cores = own + [core for core in cores if core not in own]
        else:
            cores, count = own, math.ceil(count * len(own) / len(cores)) or 1
    # A step of a user's may need no torch. A lone device on demand says what is wrong once a job needs it.
    if (not steps or any(map(is_built_in, steps))) and not (on_demand and len(names) == 1):
        names = _usable(names, gpus, may_fail_later=on_demand)
    return lay_out(names, steps, [gpu.id for gpu in gpus.values()], cores, count)


def _share_of(cores: list[int], gpus: Sequence[Gpu]) -> list[int]:
    """Each GPU has its own stretch of the cores, so commands for different GPUs do not meet."""
    places, among = {gpu.place for gpu in gpus}, gpus[0].among
    return [core for at, core in enumerate(cores) if at * among // len(cores) in places]


def _usable(names: list[str], gpus: dict[str, Gpu], *, may_fail_later: bool) -> list[str]:
    """A worker on a GPU that torch cannot use would take batches from the good ones, and stop their jobs."""
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda name: name in gpus and fault_of(name, gpus[name].id), names)
    faults = {name: fault for name, fault in zip(names, found, strict=True) if fault}
    if faults and len(faults) == len(names):
        if may_fail_later:
            return names
        raise SetupError(faults[names[0]])
    for name, fault in faults.items():
        log.warning("No worker is started on %s. %s", name, fault)
    return [name for name in names if name not in faults]


def lay_out(
    names: Sequence[str],
    steps: Collection[str] | None,
    gpus: Sequence[str],
    cores: Sequence[int],
    core_count: int,
) -> list[WorkerSpec]:
    """A CPU pool, and an inference worker on each of the devices that are named."""
    on_gpus = [name for name in names if name.startswith("cuda")]
    # A GPU starves if its feeder must wait for a core, so each has one to itself where there are enough.
    reserved = len(on_gpus) if core_count > 2 * len(on_gpus) else 0
    is_pinned = reserved and core_count == len(cores)
    shared = tuple(cores[reserved:]) if is_pinned else ()
    specs = [WorkerSpec("pool", POOL, processes=core_count - reserved, threads=1, cores=shared)]
    queue, spare = inference_queue(steps), SpareCores(core_count - 1, shared)
    for position, name in enumerate(on_gpus):
        gpu, own = gpus[int(name.removeprefix("cuda:"))], (cores[position],) if is_pinned else ()
        specs.append(WorkerSpec(f"infer-{name.replace(':', '')}", queue, 1, 1, name, gpu, own, spare))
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
