"""Folders that are reindexed at intervals."""

import os
from typing import Any

import msgspec
from sqlalchemy import select

from tidemill.errors import UsageError
from tidemill.pipeline.state import watches
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.sources.walk import is_within
from tidemill.store.columns import printable
from tidemill.store.database import Transaction
from tidemill.store.schema.core import schedules


class Schedule(msgspec.Struct, frozen=True):
    source: str
    every_seconds: float
    due_at: float


def register(tx: Transaction, tenant: str, name: bytes, every_seconds: float) -> None:
    roots = (JobSpec.of(watch).roots[0] for watch in watches.stored(tx, tenant))
    if not any(is_within(name, root) or is_within(root, name) for root in roots):
        raise UsageError(
            f"{os.fsdecode(name)} is no folder that was ingested here. Ingest it first, with its steps."
        )
    tx.run(schedules.delete().filter_by(tenant=tenant, name=name))
    [new] = tx.new_ids(schedules, 1)
    timing = {"every_seconds": every_seconds, "due_at": tx.now + every_seconds}
    tx.insert(schedules, [{"id": new, "tenant": tenant, "name": name} | timing])


def unregister(tx: Transaction, tenant: str, name: bytes) -> None:
    if not tx.run(schedules.delete().filter_by(tenant=tenant, name=name)):
        raise UsageError(f"{os.fsdecode(name)} has no schedule. `tidemill schedule` lists them.")


def listing(tx: Transaction, tenant: str) -> list[Schedule]:
    own = (
        select(*schedules.c["name", "every_seconds", "due_at"])
        .filter_by(tenant=tenant)
        .order_by(schedules.c.id)
    )
    return [Schedule(printable(name), every, due_at) for name, every, due_at in tx.rows(own)]


def claim_due(tx: Transaction) -> Any:
    """One that is due. Its time moves on, so no other beat takes it too."""
    due = tx.first(select(schedules).where(schedules.c.due_at <= tx.now).order_by(schedules.c.due_at))
    if due is None:
        return None
    tx.update(schedules, [{"due_at": tx.now + due.every_seconds, "id": due.id}])
    return due


def note_job(tx: Transaction, schedule_id: int, job_id: int) -> None:
    tx.update(schedules, [{"last_job_id": job_id, "id": schedule_id}])
