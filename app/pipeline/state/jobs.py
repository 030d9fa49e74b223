"""A job's counts and state, which change in the same transaction as its items."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace
from pyroaring import BitMap64
from sqlalchemy import exists, func, select

from tidemill.datatypes.outcomes import Ending, Outcome
from tidemill.monitoring.counters import count_endings, count_outcomes
from tidemill.pipeline.state.early_stop import reason_to_stop
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.pipeline.state.publish import publish
from tidemill.pipeline.state.watches import apply_overrides
from tidemill.store.columns import UNFINISHED, problem_columns, problem_of
from tidemill.store.database import Transaction
from tidemill.store.queries import job_items
from tidemill.store.schema.core import items, jobs, needs, results
from tidemill.store.schema.service import webhooks
from tidemill.system.processes import has_ended

ENDED = jobs.c.done + jobs.c.failed + jobs.c.skipped + jobs.c.cancelled


def add_counts(tx: Transaction, job_id: int, counts: Mapping[str, int]) -> None:
    if changes := {name: jobs.c[name] + count for name, count in counts.items() if count}:
        tx.run(jobs.update().filter_by(id=job_id).values(changes))


def as_unchanged(statuses: Mapping[str, int], sign: int = 1) -> dict[str, int]:
    """What unchanged files add to a job's counts. It has computed nothing for any of them."""
    counts = {**statuses, "reused": statuses.get("done", 0), "total": sum(statuses.values())}
    return {name: sign * count for name, count in counts.items()}


def add_unchanged(tx: Transaction, job_id: int, item_ids: BitMap64) -> None:
    """For a job that has none yet."""
    job_items.set_unchanged(tx, job_id, item_ids)
    tx.update(jobs, [{"listed_at": tx.now, "id": job_id}])
    statuses: Counter[str] = Counter()
    outcomes: Counter[Outcome] = Counter()
    grouped = items.c["status", "error_code"]
    by_outcome = select(*grouped, func.min(items.c.error_message).label("error_message"), func.count())
    for row in tx.among(by_outcome.group_by(*grouped), items.c.id, item_ids):
        statuses[row.status] += row[-1]
        outcomes[Outcome(row.status, problem_of(row))] += row[-1]
    add_counts(tx, job_id, as_unchanged(statuses))
    count_outcomes(tx, outcomes)


def drop_unchanged(tx: Transaction, job_id: int, item_ids: Collection[int] | None = None) -> None:
    """These earlier items or, with None, all of them are the job's no more."""
    before = job_items.unchanged_of(tx, job_id)
    if dropped := before if item_ids is None else before & BitMap64(item_ids):
        statuses = Counter(status for (status,) in tx.among(select(items.c.status), items.c.id, dropped))
        add_counts(tx, job_id, as_unchanged(statuses, -1))
        job_items.set_unchanged(tx, job_id, before - dropped)


def end_items(tx: Transaction, endings: Sequence[Ending]) -> None:
    if not endings:
        return
    rows = []
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for item_id, job_id, (status, problem), reused in endings:
        rows.append(
            {
                "status": status,
                "reused": reused,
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
        publish(tx, job_id, ended)
        add_counts(tx, job_id, count)
        finish_if_whole(tx, job_id)
        stop_if_hopeless(tx, job_id)


def stop_if_hopeless(tx: Transaction, job_id: int) -> None:
    if reason := reason_to_stop(tx, job_id):
        set_state(tx, job_id, "paused")
        tx.update(jobs, [{"stopped": reason, "id": job_id}])


def finish_if_whole(tx: Transaction, job_id: int) -> None:
    is_whole = jobs.c.submitted & (jobs.c.total == ENDED) & (jobs.c.state == "running")
    finishing = (
        jobs.update()
        .filter_by(id=job_id)
        .where(is_whole)
        .values(state="finished", finished_at=tx.now, stopped=None)
    )
    job = tx.first(finishing.returning(*jobs.c["staged", "tenant", "order"]))
    if job and job.staged:
        publish(tx, job_id, let_go_of_held(tx, job_id), is_whole=True)
        apply_overrides(tx, job.tenant, spec := JobSpec.of(job))
        # Once only, or a retry would undo what has been asked since.
        tx.update(jobs, [{"order": replace(spec, overrides=None).as_column(), "id": job_id}])


def let_go_of_held(tx: Transaction, job_id: int) -> list[int]:
    return tx.scalars(
        items.update().filter_by(job_id=job_id).where(items.c.held).values(held=False).returning(items.c.id)
    )


def reopen(tx: Transaction, job_id: int) -> None:
    """For a job that has been given more to do."""
    ended_at = tx.scalar(select(jobs.c.finished_at).filter_by(id=job_id)) or tx.now
    add_counts(tx, job_id, {"idle_ms": int(1000 * (tx.now - ended_at))})
    tx.update(jobs, [{"state": "running", "finished_at": None, "stopped": None, "id": job_id}])
    # It will end again.
    tx.update(webhooks, [{"state": "pending", "attempts": 0, "due_at": tx.now, "job_id": job_id}])


def restart_items(tx: Transaction, item_ids: Collection[int], into: int | None = None) -> dict[int, int]:
    """Have items' sources read afresh. Returns the items that do so, by the old ones.

    One that has ended stays as it is, since a record or a later job may show it. A new one takes its place in
    its job, or in the job `into` that found its source unchanged.
    """
    found = tx.among(select(items), items.c.id, item_ids)
    fresh = {"status": "new", "content_id": None, "batch_id": None, "reused": False, "finished_at": None}
    fresh |= {"held": False, "replaced": False, **problem_columns(None)}
    unfinished = [item.id for item in found if item.status in UNFINISHED]
    tx.among(needs.delete(), needs.c.item_id, unfinished)
    tx.among(items.update().values(fresh), items.c.id, unfinished)

    ended = [item for item in found if item.status not in UNFINISHED]
    own = [item for item in ended if into in (None, item.job_id)]
    tx.among(items.update().values(replaced=True, held=False), items.c.id, [item.id for item in own])
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for item in own:
        counts[item.job_id].subtract({item.status: 1, "reused": item.reused})
    if into is not None and len(own) < len(ended):
        drop_unchanged(tx, into, [item.id for item in ended])
        counts[into]["total"] += len(ended) - len(own)
    for job_id, count in counts.items():
        add_counts(tx, job_id, count)
    new = dict(zip((item.id for item in ended), tx.new_ids(items, len(ended)), strict=True))
    tx.insert(
        items,
        [item._asdict() | fresh | {"id": new[item.id], "job_id": into or item.job_id} for item in ended],
    )
    return {item_id: item_id for item_id in unfinished} | new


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


def has_detached_work(tx: Transaction) -> bool:
    detached = select(jobs.c.producer, jobs.c.total > ENDED).where(jobs.c.state == "running", jobs.c.detached)
    return any(has_items or not has_ended(producer) for producer, has_items in tx.rows(detached))
