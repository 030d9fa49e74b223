"""Computes some of records' outputs again, in new jobs, as the jobs that first asked for them did."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace
from sqlalchemy import select

from tidemill.datatypes.route import Route
from tidemill.jobs import control
from tidemill.jobs.submit import Request, close_submission, open_job
from tidemill.pipeline.intake import admit
from tidemill.pipeline.needs import advance
from tidemill.pipeline.state import records
from tidemill.pipeline.state.corrections import amend_item, amend_records, put_in_force
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.sources.found import Found
from tidemill.store.database import Transaction, chunked
from tidemill.store.queries.changes import note_sources
from tidemill.store.queries.dates import refresh_dates
from tidemill.store.queries.records import is_tenants
from tidemill.store.queries.routes import Routes
from tidemill.store.queries.unused_results import drop_unneeded_results
from tidemill.store.schema.core import items, jobs, outputs, results, sources

# What `recompute` and `records.make_stale` take.
OUTPUTS = select(*outputs.c["source_id", "step", "state", "job_id", "item_id", "stop"]).where(
    outputs.c.state != "skipped"
)
IS_OPEN = items.c.finished_at.is_(None) | items.c.held


def recompute(tx: Transaction, wanted: Sequence[Any], *, force: bool = False) -> list[int]:
    """Returns the jobs. With `force`, nothing is taken from the cache or from a copy."""
    routes, by_edition = Routes(tx), defaultdict(set)
    for one in wanted:
        by_edition[one.job_id, routes[one.job_id].positions(one.stop).start].add(one.source_id)
    stale_through = tx.new_ids(results, 1)[0] if force else 0
    return [
        _repeat(tx, job_id, routes[job_id].route(first), source_ids, stale_through)
        for (job_id, first), source_ids in sorted(by_edition.items())
    ]


def withdraw_items(tx: Transaction, item_ids: Collection[int]) -> list[int]:
    """These items' results cannot stand. Returns the jobs that compute again those that are wanted."""
    under_way = tx.among(select(*items.c["id", "job_id"]).where(IS_OPEN), items.c.id, item_ids)
    of_items = OUTPUTS.join(
        items, (items.c.source_id == outputs.c.source_id) & (items.c.id == outputs.c.item_id)
    )
    shown = tx.among(of_items, items.c.id, item_ids)
    records.make_stale(tx, shown)
    control.redo(tx, [item.id for item in under_way])
    running = select(jobs.c.id).filter_by(state="running")
    return [one for (one,) in tx.among(running, jobs.c.id, {item.job_id for item in under_way})] + recompute(
        tx, shown
    )


def put_into_effect(tx: Transaction, tenant: str, content_id: int) -> tuple[list[int], set[str]]:
    """Have all that holds this content show its corrections as they stand now.

    Returns the jobs that compute again what builds on the text, and the keys of artifacts to purge.
    """
    routes, released, outdated = Routes(tx), set(), set()
    own = select(*items.c["id", "status", "held", "job_id"], jobs.c.state).where(
        jobs.c.id == items.c.job_id, jobs.c.tenant == tenant
    )
    held = tx.rows(own.where(items.c.content_id == content_id))
    source_ids = tx.scalars(select(sources.c.id).filter_by(content_id=content_id).where(is_tenants(tenant)))
    waiting = [item for item in held if item.status == "waiting"]
    for item in waiting:
        released |= put_in_force(tx, item.id)
    amended = [amend_item(tx, routes, item.id) for item in held if item.status != "waiting"]
    for one in amended + amend_records(tx, routes, tenant, source_ids):
        released |= one.released
        outdated |= one.outdated
    note_sources(tx, source_ids)
    refresh_dates(tx, source_ids)
    stale = [
        one
        for one in tx.among(OUTPUTS, outputs.c.source_id, source_ids)
        if (one.item_id, one.stop) in outdated
    ]
    records.make_stale(tx, stale)
    behind = [item for item in held if item.held and item.id in {item_id for item_id, _ in outdated}]
    control.redo(tx, [item.id for item in behind])
    advance(tx, [item.id for item in waiting])
    running = sorted({item.job_id for item in waiting + behind if item.state == "running"})
    return running + recompute(tx, stale), drop_unneeded_results(tx, released)


def _repeat(
    tx: Transaction, job_id: int, route: Route, source_ids: Collection[int], stale_through: int
) -> int:
    job = tx.first(select(jobs).filter_by(id=job_id))
    last = select(*sources.c["name", "stamp"], *items.c["size", "upload", "depth"]).where(
        items.c.id == sources.c.item_id
    )
    found = [
        Found(one.name, one.size, one.stamp, one.upload, as_last_read=True, guarded=True, depth=one.depth)
        for one in tx.among(last.order_by(sources.c.id), sources.c.id, source_ids)
    ]
    spec = replace(JobSpec.of(job).within({}), overrides=None)
    names, nonce = [one.name for one in found], secrets.token_bytes(16)
    new = open_job(
        tx,
        Request(
            job.tenant, names, spec, route, priority=job.priority, detach=True, nonce=nonce, repeats=True
        ),
    )
    for chunk in chunked(found, 1000):
        admit(tx, new, chunk)
    # Forced only now, so that no source is fetched again, yet nothing is copied from a twin.
    tx.update(jobs, [{"stale_through": stale_through, "id": new}])
    close_submission(tx, new)
    return new
