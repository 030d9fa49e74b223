"""Where a job's time went, by step and stage."""

from typing import Any

import msgspec
from sqlalchemy import func, select

from tidemill.steps.base import AnyStep
from tidemill.store.database import Transaction
from tidemill.store.schema.core import timings

_RECENT_ROWS = 40


class Timing(msgspec.Struct, frozen=True):
    step: str
    stage: str
    batches: int
    # Summed over the processes that ran it.
    seconds: float


def record(tx: Transaction, batch: Any, loading_seconds: float) -> None:
    """Count the stage that is ending. Setting a model up is counted apart, as the stage `load`."""
    spent = {batch.stage: (tx.now - batch.since - loading_seconds, batch.work), "load": (loading_seconds, 0)}
    for stage, (seconds, work) in spent.items():
        if stage == "load" and not seconds:
            continue
        key = {"job_id": batch.job_id, "step": batch.step, "stage": stage}
        added: dict[str, Any] = {"batches": 1, "seconds": max(seconds, 0), "work": work}
        sums: dict[str, Any] = {name: timings.c[name] + value for name, value in added.items()}
        if not tx.run(timings.update().filter_by(**key).values(sums)):
            tx.insert(timings, [key | added])


def timings_of(tx: Transaction, job_id: int) -> list[Timing]:
    own = select(*timings.c["step", "stage", "batches", "seconds"]).filter_by(job_id=job_id)
    longest_first = tx.rows(own.order_by(timings.c.seconds.desc()))
    return [
        Timing(step, stage, batches, round(seconds, 3)) for step, stage, batches, seconds in longest_first
    ]


def seconds_per_work(tx: Transaction, step: AnyStep, cores: int) -> float:
    """As this home has measured it lately or, before it has, as the step's batch size implies."""
    recent = (
        select(timings)
        .filter_by(step=step.recipe.step)
        .order_by(timings.c.job_id.desc())
        .limit(_RECENT_ROWS)
        .subquery()
    )
    sums = select(recent.c.stage, func.sum(recent.c.seconds), func.sum(recent.c.work)).group_by(
        recent.c.stage
    )
    measured = {
        stage: seconds / work for stage, seconds, work in tx.rows(sums) if work and work >= step.batch_work
    }
    if not measured:
        return step.batch_seconds * 2 / cores / step.batch_work
    # The pool works beside the model, and on all of its cores.
    on_device = measured.pop("infer", 0)
    return float(max(on_device, sum(measured.values()) / cores))
