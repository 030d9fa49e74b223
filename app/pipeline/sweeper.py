"""Mends what crashes and lost messages leave. Every worker sweeps, and any number may do so at once."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import select

from tidemill.pipeline.execution import scratch
from tidemill.pipeline.leases import DELIVERY_SECONDS, Ticket, dissolve, queue_of, stages_left, ticket_for
from tidemill.pipeline.queues import Queue, live_workers, queues_of
from tidemill.pipeline.retries import LOSS, take_back
from tidemill.pipeline.state.jobs import ENDED, set_state
from tidemill.store.database import Transaction
from tidemill.store.schema.core import batches, jobs, workers
from tidemill.store.store import Store
from tidemill.system.files import UNFINISHED_SUFFIX
from tidemill.system.processes import has_ended

_LONGEST_RESEND = 60.0
_LITTER_SECONDS = 3600.0


def sweep(tx: Transaction, lease_seconds: float) -> list[Ticket]:
    _forgive_outage(tx, lease_seconds)
    alive = live_workers(tx)
    names = {worker.name for worker in alive}
    tx.run(workers.delete().where(workers.c.name.not_in(names)))
    in_flight = tx.rows(select(batches).order_by(batches.c.id))
    _pause_abandoned(tx)
    if not alive:
        # Everything stopped at once. No input is to blame, and after a power cut no scratch can be trusted.
        dissolve(tx, [batch.id for batch in in_flight])
        return []
    tickets = []
    for batch in in_flight:
        if batch.holder and (batch.holder not in names or batch.due_at < tx.now):
            tickets += take_back(tx, batch, LOSS)
    return tickets + _resend(tx, in_flight, queues_of(alive), lease_seconds)


def _forgive_outage(tx: Transaction, lease_seconds: float) -> None:
    """If nobody could sweep for a while, nobody could renew a lease either."""
    if tx.now - tx.counter("swept_at") / 1000 > lease_seconds / 2:
        renewed = {"due_at": tx.now + lease_seconds}
        tx.run(workers.update().values(renewed))
        tx.run(batches.update().where(batches.c.holder.is_not(None)).values(renewed))
    tx.set_counter("swept_at", tx.now * 1000)


def _pause_abandoned(tx: Transaction) -> None:
    """A job whose producer died while it listed sources cannot finish until the same command runs again."""
    drained = select(jobs.c.id, jobs.c.producer).where(
        jobs.c.state == "running", ~jobs.c.submitted, jobs.c.total == ENDED
    )
    for job in tx.rows(drained):
        if has_ended(job.producer):
            set_state(tx, job.id, "paused")


def _resend(
    tx: Transaction, in_flight: Sequence[Any], queues: dict[str, Queue], lease_seconds: float
) -> list[Ticket]:
    busy = Counter(queue_of(batch.stage, batch.lane) for batch in in_flight if batch.holder)
    tickets = []
    for batch in in_flight:
        if batch.holder or batch.due_at > tx.now:
            continue
        queue = queue_of(batch.stage, batch.lane)
        if "infer" in stages_left(batch) and batch.lane not in queues:
            dissolve(tx, [batch.id])
        elif queue in queues:
            # Behind busy consumers a message is most likely still in its queue.
            seems_lost = busy[queue] < queues[queue].consumers or tx.now - batch.due_at > lease_seconds
            if batch.fault or seems_lost:
                pause = min(max(DELIVERY_SECONDS, (tx.now - batch.since) / 2), _LONGEST_RESEND)
                tx.update(batches, [{"due_at": tx.now + pause, "id": batch.id}])
                tickets.append(ticket_for(batch))
    return tickets


def clear_litter(store: Store) -> None:
    """Delete scratch that no batch will read, and old temporary files."""
    # Listed first: what exists by then belongs to a batch that the query below would find.
    listed = scratch.listing(store.storage)
    with store.read() as tx:
        live = set(tx.scalars(select(batches.c.id)))
    old = time.time() - _LITTER_SECONDS
    for key, modified_at in listed.items():
        if (
            (not live or modified_at < old)
            if key.endswith(UNFINISHED_SUFFIX)
            else not scratch.is_for(key, live)
        ):
            store.storage.delete(key)
    for path in store.local_folder("temporary").iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < old:
                path.unlink()
