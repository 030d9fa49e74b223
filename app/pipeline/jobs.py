"""A job's counts and state, which change in the same transaction as its items."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import exists, select

from tidemill.monitoring.counting import count_endings
from tidemill.pipeline.plan import Outcome
from tidemill.pipeline.sampling import reason_to_stop
from tidemill.store.carried import carriers
from tidemill.store.changes import note_items
from tidemill.store.columns import UNFINISHED, problem_columns
from tidemill.store.database import Transaction
from tidemill.store.service import webhooks
from tidemill.store.tables import items, jobs, needs, results
from tidemill.store.visibility import publish, publish_staged

ENDED = jobs.c.done + jobs.c.failed + jobs.c.skipped + jobs.c.cancelled


class Ending(NamedTuple):
    item_id: int
    job_id: int
    outcome: Outcome
    reused: bool = False


def add_counts(tx: Transaction, job_id: int, counts: Mapping[str, int]) -> None:
    if changes := {name: jobs.c[name] + count for name, count in counts.items() if count}:
        tx.run(jobs.update().filter_by(id=job_id).values(changes))


def as_carried(statuses: Mapping[str, int], sign: int, *, with_total: bool = True) -> dict[str, int]:
    """What carried items add to a job's counts. It has computed nothing for any of them."""
    counts = {status: count for status, count in statuses.items() if status not in UNFINISHED}
    counts |= {"reused": counts.get("done", 0), "total": sum(statuses.values()) if with_total else 0}
    return {name: sign * count for name, count in counts.items()}


def count_in_carriers(
    tx: Transaction, statuses: Mapping[int, str], sign: int, *, with_total: bool = False
) -> None:
    """Items have taken on these statuses or, with a `sign` of -1, left them. Jobs that carry them follow."""
    for job_id, held in carriers(tx, statuses).items():
        add_counts(
            tx, job_id, as_carried(Counter(map(statuses.__getitem__, held)), sign, with_total=with_total)
        )
        finish_if_whole(tx, job_id)


def end_items(tx: Transaction, endings: Sequence[Ending]) -> None:
    if not endings:
        return
    is_staged = select(jobs.c.id).where(jobs.c.staged)
    staged = {job_id for (job_id,) in tx.among(is_staged, jobs.c.id, {ending.job_id for ending in endings})}
    rows = []
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for item_id, job_id, (status, problem), reused in endings:
        rows.append(
            {
                "status": status,
                "reused": reused,
                "live": job_id not in staged,
                "finished_at": tx.now,
                **problem_columns(problem),
                "id": item_id,
            }
        )
        counts[job_id][status] += 1
        counts[job_id]["reused"] += reused
    tx.update(items, rows)
    count_endings(tx, endings)
    for job_id, count in counts.items():
        ended = [ending.item_id for ending in endings if ending.job_id == job_id]
        publish(tx, job_id, ended, staged=job_id in staged)
        add_counts(tx, job_id, count)
        finish_if_whole(tx, job_id)
        stop_if_hopeless(tx, job_id)
    count_in_carriers(tx, {ending.item_id: ending.outcome.status for ending in endings}, 1)


def stop_if_hopeless(tx: Transaction, job_id: int) -> None:
    if reason := reason_to_stop(tx, job_id):
        set_state(tx, job_id, "paused")
        tx.update(jobs, [{"stopped": reason, "id": job_id}])


def finish_if_whole(tx: Transaction, job_id: int) -> None:
    is_whole = jobs.c.submitted & (jobs.c.total == ENDED) & (jobs.c.finished_at.is_(None))
    finishing = (
        jobs.update()
        .filter_by(id=job_id)
        .where(is_whole)
        .values(state="finished", finished_at=tx.now, stopped=None)
    )
    if tx.scalar(finishing.returning(jobs.c.staged)):
        publish_staged(tx, job_id)


def _take_back_endings(tx: Transaction, item_ids: Collection[int]) -> None:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    found = tx.among(select(*items.c["id", "job_id", "status", "reused"]), items.c.id, item_ids)
    count_in_carriers(tx, {item.id: item.status for item in found}, -1)
    for item in found:
        if item.status not in UNFINISHED:
            counts[item.job_id][item.status] -= 1
            counts[item.job_id]["reused"] -= item.reused
    for job_id, count in counts.items():
        ended_at = tx.scalar(select(jobs.c.finished_at).filter_by(id=job_id)) or tx.now
        add_counts(tx, job_id, {**count, "idle_ms": int(1000 * (tx.now - ended_at))})
        tx.update(jobs, [{"state": "running", "finished_at": None, "stopped": None, "id": job_id}])
        # It will end again.
        tx.update(webhooks, [{"state": "pending", "attempts": 0, "due_at": tx.now, "job_id": job_id}])


def reopen_items(tx: Transaction, item_ids: Collection[int]) -> None:
    """Have items planned again from the needs that they have. They answer searches meanwhile."""
    # A reindex that was whole has nothing left to hold back.
    job_ids = {job_id for (job_id,) in tx.among(select(items.c.job_id), items.c.id, item_ids)}
    tx.among(jobs.update().filter_by(state="finished").values(staged=False), jobs.c.id, job_ids)
    _take_back_endings(tx, item_ids)
    reopening = items.update().values(status="waiting", reused=False, finished_at=None, guarded=True)
    tx.among(reopening, items.c.id, item_ids)
    note_items(tx, item_ids)


def restart_items(tx: Transaction, item_ids: Collection[int]) -> None:
    """Make items new again, so that their sources are read afresh."""
    _take_back_endings(tx, item_ids)
    tx.among(needs.delete(), needs.c.item_id, item_ids)
    fresh = {
        "status": "new",
        "content_id": None,
        "batch_id": None,
        "reused": False,
        "live": False,
        "finished_at": None,
    }
    tx.among(items.update().values(fresh | problem_columns(None)), items.c.id, item_ids)
    note_items(tx, item_ids)


def set_state(tx: Transaction, job_id: int, state: str) -> None:
    ended_at = tx.now if state == "cancelled" else None
    tx.run(jobs.update().filter_by(id=job_id).values(state=state, finished_at=ended_at, stopped=None))
    hand_over_results(tx, job_id)
    finish_if_whole(tx, job_id)


def hand_over_results(tx: Transaction, job_id: int) -> None:
    """Pending results are dispatched as one job's. When that job stops, one that awaits them takes over."""
    awaiting = (
        select(items.c.id)
        .join(needs, needs.c.item_id == items.c.id)
        .join(jobs, jobs.c.id == items.c.job_id)
        .where(needs.c.result_id == results.c.id, jobs.c.state == "running")
        .order_by(jobs.c.priority.desc(), items.c.id)
        .limit(1)
    )
    idle_jobs = select(jobs.c.id).where((jobs.c.state != "running") | (jobs.c.id == job_id))
    for place in (results.c.batch_id.is_(None), results.c.batch_id.is_not(None)):
        tx.run(
            results.update()
            .where(results.c.job_id.is_not(None), place, results.c.job_id.in_(idle_jobs), exists(awaiting))
            .values(
                item_id=awaiting.scalar_subquery(),
                job_id=awaiting.with_only_columns(items.c.job_id).scalar_subquery(),
            )
        )
