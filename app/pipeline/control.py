"""What a user can do to a job that has been submitted."""

from collections import defaultdict
from typing import Any

from sqlalchemy import exists, select

from tidemill.errors import NotFound
from tidemill.pipeline.carrying import adopt
from tidemill.pipeline.fetching import is_url
from tidemill.pipeline.jobs import add_counts, count_in_carriers, restart_items, set_state
from tidemill.steps.route import refuse_edited
from tidemill.store import carried
from tidemill.store.changes import note_items
from tidemill.store.columns import UNFINISHED
from tidemill.store.database import Transaction
from tidemill.store.routes import load_route
from tidemill.store.rows import newest_item
from tidemill.store.tables import items, jobs, needs, results, sources


def find_job(tx: Transaction, tenant: str, job_id: int) -> Any:
    job = tx.first(select(jobs).filter_by(id=job_id, tenant=tenant)) if 0 < job_id < 1 << 62 else None
    if job is None:
        raise NotFound(f"There is no job {job_id}. `tidemill status` lists them.")
    return job


def detach(tx: Transaction, job_id: int) -> None:
    tx.update(jobs, [{"detached": True, "id": job_id}])


def pause(tx: Transaction, job_id: int) -> None:
    if tx.scalar(select(jobs.c.state).filter_by(id=job_id)) == "running":
        set_state(tx, job_id, "paused")


def cancel(tx: Transaction, job_id: int) -> int:
    """End the job's unfinished items. Work that another job awaits goes on. Returns how many."""
    if tx.scalar(select(jobs.c.finished_at).filter_by(id=job_id)) is not None:
        return 0
    is_open = (items.c.job_id == job_id) & items.c.status.in_(UNFINISHED)
    is_pending = exists().where(results.c.id == needs.c.result_id, results.c.status == "pending")
    tx.run(needs.delete().where(needs.c.item_id.in_(select(items.c.id).where(is_open)), is_pending))
    ending = items.update().where(is_open).values(status="cancelled", batch_id=None, finished_at=tx.now)
    cancelled = tx.scalars(ending.returning(items.c.id))
    note_items(tx, cancelled)
    add_counts(tx, job_id, {"cancelled": len(cancelled)})
    set_state(tx, job_id, "cancelled")
    count_in_carriers(tx, dict.fromkeys(cancelled, "cancelled"), 1)
    # No more sources will come, so a retry can finish it.
    tx.update(jobs, [{"submitted": True, "id": job_id}])
    is_wanted = exists().where(needs.c.result_id == results.c.id)
    tx.run(results.delete().where(results.c.job_id == job_id, results.c.batch_id.is_(None), ~is_wanted))
    return len(cancelled)


def retry(tx: Transaction, job_id: int, code: str | None, *, guarded: bool) -> dict[int, list[Any]]:
    """Returns the items that are tried again, by job. The producer must look at those that are paths.

    If a later job failed on the same source, its item goes too, since that is the row that users see. If it
    did not, there is nothing to mend.
    """
    refuse_edited(load_route(tx, job_id).stops)
    newest = items.alias()
    query = (
        select(items.c.id, newest.c.id)
        .join(sources, sources.c.id == items.c.source_id)
        .join(newest, newest.c.id == newest_item())
        .where(
            items.c.status == "failed",
            # Only the manifest can mend that.
            items.c.error_code != "bad_line",
            newest.c.status == "failed",
            sources.c.gone.is_(None),
        )
    )
    query = query.where(items.c.error_code == code) if code else query
    ids = {one for part in carried.parts(tx, job_id) for pair in tx.rows(query.where(part)) for one in pair}
    own = adopt(tx, job_id, ids)
    ids = {own.get(item_id, item_id) for item_id in ids}
    named = select(*items.c["id", "job_id", "stamp", "depth", "upload", "meta"], sources.c.name).join(
        sources, sources.c.id == items.c.source_id
    )
    # A member that could not be unpacked has no bytes to try.
    failed = [item for item in tx.among(named, items.c.id, ids) if item.upload or not item.depth]
    redo(tx, [item.id for item in failed if item.stamp or item.upload or is_url(item.name)], guarded=guarded)
    by_job = defaultdict(list)
    for item in failed:
        by_job[item.job_id].append(item)
    return by_job


def redo(tx: Transaction, item_ids: list[int], *, guarded: bool = True) -> None:
    """Read these items' sources afresh. What went wrong is computed again, and what went well is reused.

    If `guarded`, no link is followed that has come since they were listed.
    """
    troubled = (
        select(results.c.id)
        .join(needs, needs.c.result_id == results.c.id)
        .where(results.c.error_code.is_not(None))
    )
    supersede(tx, [result_id for (result_id,) in tx.among(troubled, needs.c.item_id, item_ids)])
    restart_items(tx, item_ids)
    tx.among(items.update().values(attempts=0, guarded=items.c.guarded | guarded), items.c.id, item_ids)


def supersede(tx: Transaction, result_ids: list[int]) -> None:
    current = results.update().where(results.c.superseded_at.is_(None))
    tx.among(current.values(superseded_at=tx.now), results.c.id, result_ids)
