"""Which workers are alive, and the queues that they serve."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import msgspec
from sqlalchemy import select

from tidemill.models.runtime.devices import Abilities
from tidemill.store.database import Transaction
from tidemill.store.schema.core import jobs, recipes, route_steps, workers
from tidemill.system.processes import has_ended

POOL = "tidemill.cpu"
INFERENCE = "tidemill.infer"
# For steps that wait on a server, and so need no device.
CALLS = "tidemill.calls"


class Offer(msgspec.Struct, frozen=True):
    """What a worker can take."""

    queues: list[str]
    processes: int
    device: str
    stall_seconds: float | None = None


class _Report(msgspec.Struct, frozen=True):
    loaded: list[int] = []
    abilities: Abilities = msgspec.field(default_factory=Abilities)


class Worker(msgspec.Struct, frozen=True):
    name: str
    node: str
    offer: Offer
    loaded: list[int]
    abilities: Abilities = msgspec.field(default_factory=Abilities)


@dataclass
class Queue:
    """A queue with all of its consumers."""

    name: str
    consumers: int = 0
    has_gpu: bool = False
    loaded: set[int] = field(default_factory=set)
    # Of each worker. Any of them may get a batch, so it must suit the least.
    abilities: list[Abilities] = field(default_factory=list)

    def infers(self, step: str, calls_server: bool = False) -> bool:
        kind = CALLS if calls_server else INFERENCE
        _, is_special, steps = self.name.partition(f"{kind}.")
        return step in steps.split("+") if is_special else self.name == kind


def inference_queue(steps: Collection[str] | None, kind: str = INFERENCE) -> str:
    """Workers for the same steps share a queue, whose name lists those steps."""
    return f"{kind}.{'+'.join(sorted(steps))}" if steps else kind


def live_workers(tx: Transaction) -> list[Worker]:
    return [
        Worker(
            row.name,
            row.node,
            msgspec.json.decode(row.offer, type=Offer),
            *msgspec.structs.astuple(msgspec.json.decode(row.loaded or "{}", type=_Report)),
        )
        for row in tx.rows(select(workers).where(workers.c.due_at > tx.now).order_by(workers.c.node))
        if not has_ended(row.name)
    ]


def queues_of(alive: Iterable[Worker]) -> dict[str, Queue]:
    queues: dict[str, Queue] = {}
    for worker in alive:
        for name in worker.offer.queues:
            queue = queues.setdefault(name, Queue(name))
            queue.consumers += worker.offer.processes
            queue.has_gpu |= name.startswith(INFERENCE) and worker.offer.device.startswith("cuda")
            queue.loaded.update(worker.loaded)
            queue.abilities.append(worker.abilities)
    return queues


def any_job_calls_server(tx: Transaction) -> bool:
    calling = (
        select(jobs.c.id).filter_by(state="running").join(route_steps, route_steps.c.job_id == jobs.c.id)
    )
    calling = calling.join(recipes, recipes.c.id == route_steps.c.recipe_id).where(recipes.c.calls_server)
    return tx.first(calling.limit(1)) is not None


def announce(tx: Transaction, name: str, node: str, offer: Offer, seconds: float) -> None:
    row = {"node": node, "offer": msgspec.json.encode(offer).decode(), "due_at": tx.now + seconds}
    if not tx.run(workers.update().filter_by(name=name).values(row)):
        tx.insert(workers, [row | {"name": name}])


def note_loaded(
    tx: Transaction, name: str, recipe_ids: Collection[int], abilities: Abilities | None = None
) -> None:
    report = _Report(sorted(recipe_ids), abilities or Abilities())
    tx.update(workers, [{"loaded": msgspec.json.encode(report).decode(), "name": name}])


def decodes_jpegs(tx: Transaction, queue: str) -> bool:
    """Whether each device of the queue decodes them, and together at half the busy pool's pace or more."""
    queues = queues_of(live_workers(tx))
    rates = [one.jpeg_cores for one in queues.get(queue, Queue(queue)).abilities]
    return all(rates) and 2 * sum(rates) > queues.get(POOL, Queue(POOL)).consumers
