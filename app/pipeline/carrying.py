"""Changes which earlier items a job carries, and its counts with that. A job has one item for each source."""

from collections import Counter
from collections.abc import Collection, Sequence

from sqlalchemy import func, select

from tidemill.monitoring.counting import count_exact_reuse, count_outcomes
from tidemill.pipeline.jobs import add_counts, as_carried
from tidemill.pipeline.plan import Outcome
from tidemill.store import carried
from tidemill.store.carried import Span
from tidemill.store.columns import UNFINISHED, problem_of
from tidemill.store.database import Transaction
from tidemill.store.tables import items, jobs, needs


def carry(tx: Transaction, job_id: int, series: bytes, unchanged: Sequence[Span]) -> None:
    """For a job that carries nothing yet, once all of its sources are listed."""
    if not unchanged or tx.scalar(select(jobs.c.state).filter_by(id=job_id)) == "cancelled":
        return
    other = items.alias()
    # A source that was named twice may have changed in between.
    replaced = select(other.c.id).where(
        items.c.job_id == job_id, other.c.source_id == items.c.source_id, other.c.id <= unchanged[-1][1]
    )
    kept = carried.without(unchanged, tx.scalars(replaced))
    carried.record(tx, job_id, series, kept)
    tx.update(jobs, [{"carried_at": tx.now, "id": job_id}])
    statuses: Counter[str] = Counter()
    outcomes: Counter[Outcome] = Counter()
    grouped = items.c["status", "error_code"]
    by_outcome = select(*grouped, func.min(items.c.error_message).label("error_message"), func.count())
    for condition in carried.conditions(kept):
        for row in tx.rows(by_outcome.where(condition).group_by(*grouped)):
            statuses[row.status] += row[-1]
            if row.status not in UNFINISHED:
                outcomes[Outcome(row.status, problem_of(row))] += row[-1]
    add_counts(tx, job_id, as_carried(statuses, 1))
    count_outcomes(tx, outcomes)
    claims = select(func.count()).select_from(needs)
    count_exact_reuse(
        tx, sum(tx.scalar(claims.where(one)) for one in carried.conditions(kept, needs.c.item_id))
    )


def release(tx: Transaction, job_id: int, item_ids: Collection[int] | None = None) -> None:
    """The job carries these items no more or, with None, any. Other jobs keep them."""
    before = list(carried.spans_of(tx, job_id))
    kept = [] if item_ids is None else carried.without(before, item_ids)
    if kept != before:
        dropped = before
        if item_ids is not None:
            dropped = carried.joined((one, one) for one in carried.carriers(tx, item_ids)[job_id])
        add_counts(tx, job_id, as_carried(carried.counts_in(tx, dropped), -1))
        carried.record(tx, job_id, tx.scalar(select(jobs.c.series).filter_by(id=job_id)), kept)


def adopt(tx: Transaction, job_id: int, item_ids: Collection[int]) -> dict[int, int]:
    """Give the job copies of its own of the failed items that it carries among these. Returns their ids."""
    held = carried.carriers(tx, item_ids).get(job_id, [])
    originals = tx.among(select(items).filter_by(status="failed"), items.c.id, held)
    copies = dict(zip((item.id for item in originals), tx.new_ids(items, len(originals)), strict=True))
    release(tx, job_id, copies)
    own = {"job_id": job_id, "live": False, "renewed": None}
    tx.insert(items, [item._asdict() | own | {"id": copies[item.id]} for item in originals])
    claims = tx.among(select(needs), needs.c.item_id, copies)
    tx.insert(needs, [need._asdict() | {"item_id": copies[need.item_id]} for need in claims])
    add_counts(tx, job_id, {"total": len(copies), "failed": len(copies)})
    return copies
