"""How far a job has come, and what holds it back."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import exists, func, select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import Part
from tidemill.jobs.phases import phases_of
from tidemill.jobs.progress import Progress
from tidemill.pipeline.queues import POOL, live_workers, queues_of
from tidemill.store.database import Transaction
from tidemill.store.queries import job_items
from tidemill.store.queries.spending import spent_by
from tidemill.store.schema.core import batches, items, jobs, needs, recipes, results, route_steps

ANY_STEP = "any step"
_FEW_ITEMS = 10
_SILENT_BROKER_SECONDS = 15
_SILENT_BROKER = (
    "No worker takes the messages that are sent. Check that the broker runs, and TIDEMILL_BROKER_URL."
)


def latest_jobs(tx: Transaction, tenant: str, limit: int) -> list[Progress]:
    own = select(jobs).filter_by(tenant=tenant)
    latest = tx.rows(own.order_by(jobs.c.id.desc()).limit(limit))
    unfinished = tx.rows(own.where(jobs.c.state.in_(("running", "paused"))))
    return [
        progress_of(tx, job) for _, job in sorted({job.id: job for job in (*latest, *unfinished)}.items())
    ]


def oldest_running(tx: Transaction) -> Sequence[int]:
    return tx.scalars(select(jobs.c.id).filter_by(state="running").order_by(jobs.c.id).limit(8))


def counts_of(tx: Transaction, job: Any) -> Progress:
    copied = {name: getattr(job, name) for name in Progress.__struct_fields__ if name in jobs.c}
    seconds = (job.finished_at or tx.now) - job.created_at - job.idle_ms / 1000
    return Progress(job=job.id, seconds=round(seconds, 3), spent=spent_by(tx, job.id), **copied)


def progress_of(tx: Transaction, job: Any) -> Progress:
    counts = counts_of(tx, job)
    if phases := phases_of(tx, job.id, counts.total - counts.ended, counts.done):
        counts = msgspec.structs.replace(counts, phases=phases, phase=next(iter(phases)))
    if job.state != "running":
        return counts
    in_flight = tx.rows(select(batches))
    own = [batch for batch in in_flight if batch.job_id == job.id]
    faulty = max(
        _faults_in_the_way(tx, job.id, in_flight, own), key=lambda one: one.fault_lasts, default=None
    )
    unserved = () if counts.ended == counts.total else unserved_steps(tx, job.id)
    waiting = faulty and faulty.fault
    if unserved:
        waiting = f"{nobody_serves(unserved)}. Start one with `tidemill worker`."
    elif (
        not waiting
        and own
        and all(not b.holder and tx.now - b.since > _SILENT_BROKER_SECONDS for b in in_flight)
    ):
        waiting = _SILENT_BROKER
    activity = next((batch.activity for batch in in_flight if batch.activity), None)
    if counts.total - counts.ended <= _FEW_ITEMS:
        counts = _with_parts(tx, counts)
    return msgspec.structs.replace(
        counts,
        activity=activity,
        waiting=waiting,
        needs_help=bool(faulty and faulty.fault_lasts),
        lacks_workers=bool(unserved),
    )


def _faults_in_the_way(
    tx: Transaction, job_id: int, in_flight: Sequence[Any], own: Sequence[Any]
) -> list[Any]:
    """With no batch of its own, a job is waiting for results that it shares with another."""
    faulty = [batch for batch in own or in_flight if batch.fault]
    if own or not faulty:
        return faulty
    route = tx.scalars(select(route_steps.c.recipe_id).filter_by(job_id=job_id))
    return [batch for batch in faulty if batch.recipe_id in route and len(faulty) == len(in_flight)]


def nobody_serves(steps: Sequence[str]) -> str:
    return "No worker is running" if ANY_STEP in steps else f"No running worker serves {', '.join(steps)}"


def _with_parts(tx: Transaction, counts: Progress) -> Progress:
    needed = tx.rows(
        select(needs.c.item_id, needs.c.stop, needs.c.part, results.c.job_id)
        .select_from(items)
        .join(needs, needs.c.item_id == items.c.id)
        .join(results, results.c.id == needs.c.result_id)
        .where(items.c.job_id == counts.job, items.c.status == "waiting")
    )
    under_way = {(item_id, position) for item_id, position, _, is_pending in needed if is_pending}
    parts = [
        (codec.decode(part, Part), is_pending)
        for item_id, position, part, is_pending in needed
        if (item_id, position) in under_way
    ]
    sizes = [
        ((part.last_page or part.page or 1) - (part.page or 1) + 1, is_pending) for part, is_pending in parts
    ]
    return msgspec.structs.replace(
        counts,
        parts=sum(size for size, _ in sizes),
        parts_done=sum(size for size, is_pending in sizes if not is_pending),
        parts_are_pages=any(part.page for part, _ in parts),
    )


def error_counts(tx: Transaction, job_id: int, status: str) -> dict[str, int]:
    by_code = select(items.c.error_code, func.count()).filter_by(status=status).group_by(items.c.error_code)
    counts: Counter[str] = Counter()
    for code, count in job_items.every(tx, job_id, by_code):
        counts[code] += count
    return dict(counts.most_common())


def unserved_steps(tx: Transaction, job_id: int, *, queued_only: bool = True) -> Sequence[str]:
    """The job's steps that no live worker can run."""
    queues = queues_of(live_workers(tx))
    wanted = (
        select(*recipes.c["step", "infers", "calls_server"])
        .join(route_steps, route_steps.c.recipe_id == recipes.c.id)
        .where(route_steps.c.job_id == job_id)
    )
    if POOL not in queues:
        return [ANY_STEP]
    if queued_only:
        is_queued = (results.c.job_id == job_id) & results.c.batch_id.is_(None)
        wanted = wanted.where(exists().where(is_queued, results.c.recipe_id == recipes.c.id))
    return [
        step
        for step, infers, calls_server in tx.rows(wanted)
        if infers and not any(queue.infers(step, calls_server) for queue in queues.values())
    ]
