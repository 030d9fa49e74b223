"""Tells a job in which nearly everything fails from one that merely began badly.

Items are taken in order, so the first to end say little of the rest. When nearly all of them have failed, a
random sample of the rest goes ahead, and decides.
"""

import random
from collections import Counter
from typing import Any

import msgspec
from sqlalchemy import select

from tidemill.datatypes.tolerance import allowed
from tidemill.store.columns import UNFINISHED
from tidemill.store.database import Transaction
from tidemill.store.schema.core import items, jobs

# So many items must fail before a sample is drawn, and it is as large.
SAMPLE = 50
# With fewer left, stopping saves nothing.
_FEWEST_LEFT = 100
_NEARLY_ALL = 0.9


def sample_of(column: str | None) -> list[int]:
    return msgspec.json.decode(column, type=list[int]) if column else []


def reason_to_stop(tx: Transaction, job_id: int) -> str | None:
    """Draws a sample if one is due, and judges one that has ended."""
    is_due = jobs.c.submitted & (jobs.c.state == "running") & (jobs.c.failed >= jobs.c.sample_after)
    job = tx.first(select(jobs).filter_by(id=job_id).where(is_due))
    if job is None:
        return None
    left = job.total - job.done - job.failed - job.skipped - job.cancelled
    if job.sample:
        return _judge(tx, job, left)
    is_bad = job.failed >= _NEARLY_ALL * (job.failed + job.done)
    if is_bad and left >= _FEWEST_LEFT and job.failed + left > allowed(job.max_failures, job.total):
        unfinished = tx.scalars(
            select(items.c.id).filter_by(job_id=job_id).where(items.c.status.in_(UNFINISHED))
        )
        drawn = random.Random(job.failed).sample(unfinished, min(SAMPLE, len(unfinished)))
        tx.update(jobs, [{"sample": msgspec.json.encode(sorted(drawn)).decode(), "id": job_id}])
    return None


def _judge(tx: Transaction, job: Any, left: int) -> str | None:
    drawn = tx.among(
        select(*items.c["status", "error_code", "error_message"]), items.c.id, sample_of(job.sample)
    )
    if any(item.status in UNFINISHED for item in drawn):
        return None
    failed = [item for item in drawn if item.status == "failed"]
    tried = len(failed) + sum(item.status == "done" for item in drawn)
    is_hopeless = (
        len(failed) >= max(_NEARLY_ALL * tried, SAMPLE / 5)
        and job.failed >= _NEARLY_ALL * (job.failed + job.done)
        and job.failed + left * len(failed) / len(drawn) > allowed(job.max_failures, job.total)
        and left > 0
    )
    # A job that passed is looked at again only after as many failures more.
    again = job.failed + (SAMPLE if is_hopeless else job.failed)
    tx.update(jobs, [{"sample": None, "sample_after": again, "id": job.id}])
    if not is_hopeless:
        return None
    [(code, _)] = Counter(item.error_code for item in failed).most_common(1)
    message = next(item.error_message for item in failed if item.error_code == code).splitlines() or [""]
    return (
        f"Stopped early, with {left:,} items left: {job.failed:,} have failed, and so did {len(failed)} of"
        f" {tried} drawn at random from the rest. The commonest cause is {code}: {message[0]}"
    )
