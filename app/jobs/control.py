"""What a user can do to a job that has been submitted."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import exists, select

from tidemill.pipeline.state.jobs import (
    add_counts,
    finish_if_whole,
    let_go_of_held,
    reopen,
    restart_items,
    set_state,
)
from tidemill.pipeline.state.publish import publish
from tidemill.sources.fetch import is_url
from tidemill.steps.route import refuse_edited
from tidemill.store.columns import UNFINISHED
from tidemill.store.database import Transaction
from tidemill.store.queries import job_items
from tidemill.store.queries.routes import load_route
from tidemill.store.schema.core import items, jobs, needs, results, sources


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
    publish(tx, job_id, cancelled)
    let_go_of_held(tx, job_id)
    add_counts(tx, job_id, {"cancelled": len(cancelled)})
    set_state(tx, job_id, "cancelled")
    # No more sources will come, so a retry can finish it.
    tx.update(jobs, [{"submitted": True, "id": job_id}])
    is_wanted = exists().where(needs.c.result_id == results.c.id)
    tx.run(results.delete().where(results.c.job_id == job_id, results.c.batch_id.is_(None), ~is_wanted))
    return len(cancelled)


def retry(tx: Transaction, job_id: int, code: str | None, *, guarded: bool) -> list[Any]:
    """Returns the items that are tried again. The producer must look at those that are paths.

    One whose record has since been read well has nothing to mend.
    """
    refuse_edited(load_route(tx, job_id).steps)
    last = items.alias()
    query = (
        select(*items.c["id", "stamp", "depth", "upload", "meta"], sources.c.name)
        .join_from(items, sources, sources.c.id == items.c.source_id)
        .join(last, last.c.id == sources.c.item_id)
        .where(items.c.status == "failed", (sources.c.status == "failed") | items.c.held)
        # Only the manifest can mend that.
        .where(items.c.error_code != "bad_line")
        # A member has only its stored bytes to try, and only while its container holds them.
        .where((items.c.depth == 0) | (items.c.upload.is_not(None) & (items.c.stamp == last.c.stamp)))
    )
    failed = job_items.every(tx, job_id, query.where(items.c.error_code == code) if code else query)
    if not failed:
        return []
    # The others were not even listed, so the producer's look is all that there is to try.
    listed = [item.id for item in failed if item.stamp or item.upload or is_url(item.name)]
    again = redo(tx, listed, guarded=guarded, into=job_id)
    tx.among(items.update().values(listing=tx.next_listing()), items.c.id, again)
    tx.update(jobs, [{"began": tx.between_listings(), "id": job_id}])
    if again or tx.scalar(select(jobs.c.state).filter_by(id=job_id)) != "finished":
        reopen(tx, job_id)
        finish_if_whole(tx, job_id)
    return failed


def redo(
    tx: Transaction, item_ids: Collection[int], *, guarded: bool = True, into: int | None = None
) -> list[int]:
    """As `restart_items`. What went wrong is computed again, and what went well is reused.

    If `guarded`, no link is followed that has come since they were listed.
    """
    troubled = (
        select(results.c.id)
        .join(needs, needs.c.result_id == results.c.id)
        .where(results.c.error_code.is_not(None))
    )
    supersede(tx, [result_id for (result_id,) in tx.among(troubled, needs.c.item_id, item_ids)])
    again = list(restart_items(tx, item_ids, into).values())
    tx.among(items.update().values(attempts=0, guarded=items.c.guarded | guarded), items.c.id, again)
    return again


def supersede(tx: Transaction, result_ids: list[int]) -> None:
    current = results.update().where(results.c.superseded_at.is_(None))
    tx.among(current.values(superseded_at=tx.now), results.c.id, result_ids)
