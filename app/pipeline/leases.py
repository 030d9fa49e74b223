"""Batches, and who holds each. A stage commits only while its batch's row still names it as the holder."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import select

from tidemill.errors import Outage, SetupError
from tidemill.pipeline.queues import POOL
from tidemill.store.columns import printable
from tidemill.store.database import Transaction
from tidemill.store.schema.core import batches, items, results

Stage = Literal["identify", "prepare", "dedupe", "infer", "store"]

# How long a message may be on its way before the sweeper wonders about it.
DELIVERY_SECONDS = 2.0
_LONGEST_BACKOFF = 30.0


class Holder(NamedTuple):
    """A pool process of a worker."""

    worker: str
    pid: int


class Ticket(NamedTuple):
    """What to publish for a batch, once the transaction that made it has committed."""

    batch_id: int
    label: str
    queue: str
    stages: Sequence[Stage]
    urgent: bool


def stages_of(recipe_id: int | None, queue: str) -> Sequence[Stage]:
    if recipe_id is None:
        return ("identify",)
    return ("prepare", "store") if queue == POOL else ("prepare", "dedupe", "infer", "store")


def stages_left(batch: Any) -> Sequence[Stage]:
    stages = stages_of(batch.recipe_id, batch.lane)
    return stages[stages.index(batch.stage) :]


def queue_of(stage: str, queue: str) -> str:
    return queue if stage == "infer" else POOL


def ticket_for(batch: Any) -> Ticket:
    return Ticket(batch.id, batch.label, batch.lane, stages_left(batch), batch.urgent)


class Origin(NamedTuple):
    """What a batch is of, and for whom."""

    job_id: int
    priority: int
    urgent: bool
    recipe_id: int | None
    step: str
    lane: str


def open_batch(tx: Transaction, origin: Origin, member_ids: Collection[int]) -> Ticket:
    """The members are results, or items if the batch has no recipe."""
    [batch_id] = tx.new_ids(batches, 1)
    stages = stages_of(origin.recipe_id, origin.lane)
    label = f"{origin.step}: {len(member_ids)} of job {origin.job_id}"
    timing = {"since": tx.now, "due_at": tx.now + DELIVERY_SECONDS}
    work = len(member_ids)
    if origin.recipe_id is None:
        tx.among(items.update().values(batch_id=batch_id, status="identifying"), items.c.id, member_ids)
    else:
        joined = results.update().values(batch_id=batch_id).returning(results.c.work)
        work = sum(cost for (cost,) in tx.among(joined, results.c.id, member_ids))
    own = {"id": batch_id, "label": label, "stage": stages[0], "work": work}
    tx.insert(batches, [own | origin._asdict() | timing])
    return Ticket(batch_id, label, origin.lane, stages, origin.urgent)


def claim(tx: Transaction, batch_id: int, stage: Stage, holder: Holder, seconds: float) -> Any:
    """The batch's row, or None if this message is a repeat or the batch has been taken back."""
    # Its own name is there if an earlier try committed but lost the answer.
    is_free = batches.c.holder.is_(None) | _held_by(holder)
    lease = {"holder": holder.worker, "pid": holder.pid, "since": tx.now, "due_at": tx.now + seconds}
    return tx.first(
        batches.update().filter_by(id=batch_id, stage=stage).where(is_free).values(lease).returning(batches)
    )


def still_held(tx: Transaction, batch: Any) -> bool:
    """The fence. Writers take turns, so the answer stands until this transaction ends."""
    held = select(batches.c.id).filter_by(id=batch.id, stage=batch.stage)
    return tx.scalar(held.where(_held_by(Holder(batch.holder, batch.pid)))) is not None


def hand_on(tx: Transaction, batch: Any) -> None:
    """End the stage: release the batch to the next one, or close it after the last."""
    if later := stages_left(batch)[1:]:
        mended = {"fault": None, "faults": 0, "fault_lasts": False}
        tx.update(batches, [{"stage": later[0], **mended, **_released(tx, DELIVERY_SECONDS), "id": batch.id}])
    else:
        dissolve(tx, [batch.id])


def defer(tx: Transaction, batch: Any, fault: SetupError) -> None:
    """Release it to be tried again later. No input is blamed."""
    noted = {
        "fault": printable(str(fault)),
        "faults": batch.faults + 1,
        "fault_lasts": not isinstance(fault, Outage),
    }
    pause = min(0.5 * 2 ** min(batch.faults, 10), _LONGEST_BACKOFF)
    tx.update(batches, [noted | _released(tx, pause) | {"id": batch.id}])


def dissolve(tx: Transaction, batch_ids: Collection[int]) -> None:
    """Close batches. Members that have not ended are queued again."""
    tx.among(results.update().values(batch_id=None, copy_of=None), results.c.batch_id, batch_ids)
    unidentified = items.update().where(items.c.status == "identifying").values(status="new", batch_id=None)
    tx.among(unidentified, items.c.batch_id, batch_ids)
    tx.among(batches.delete(), batches.c.id, batch_ids)


def _held_by(holder: Holder) -> Any:
    return (batches.c.holder == holder.worker) & (batches.c.pid == holder.pid)


def _released(tx: Transaction, pause: float) -> dict[str, Any]:
    return {"holder": None, "pid": None, "activity": None, "since": tx.now, "due_at": tx.now + pause}
