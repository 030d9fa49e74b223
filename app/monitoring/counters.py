"""What the pipeline adds to the counters, a batch at a time."""

import resource
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import bindparam, func, select

from tidemill.datatypes.outcomes import Ending, Outcome
from tidemill.store.database import Transaction
from tidemill.store.queries.copies import SAME_INPUT
from tidemill.store.queries.counters import Labels, add_to_counters
from tidemill.store.schema.core import results
from tidemill.store.schema.reuse import reuses

# Stored times are filed under these, so a release may add a bound but not drop one.
STAGE_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, float("inf"))
TIERS = ("computed", "exact", "same_input", "proven")
POOL_DEVICE = "pool"

# A caller of the API can name a code of its own, which must not become a label.
_KNOWN_CODES = {
    "unsupported",
    "no_step",
    "hidden",
    "not_a_file",
    "partial",
    "empty",
    "corrupt",
    "truncated",
    "locked",
    "too_large",
    "missing",
    "bad_line",
    "unreadable",
    "unreachable",
    "forbidden",
    "changed",
    "crashed",
    "timed_out",
    "out_of_memory",
    "error",
    "too_long",
    "cut_off",
    "invalid_answer",
    "refused",
    "model_failed",
    "fallback_failed",
}

_MEMBERS = (
    select(reuses.c.evidence, func.count())
    .select_from(results)
    .outerjoin(reuses, (reuses.c.result_id == results.c.id) & results.c.copy_of.is_not(None))
    .where(results.c.batch_id == bindparam("batch_id"))
    .group_by(reuses.c.evidence)
)
_TIER_BY_EVIDENCE = {None: "computed", SAME_INPUT.as_json(): "same_input"}


def count_endings(tx: Transaction, endings: Iterable[Ending]) -> None:
    count_outcomes(tx, Counter(ending.outcome for ending in endings))


def count_outcomes(tx: Transaction, outcomes: Counter[Outcome]) -> None:
    amounts: Counter[Labels] = Counter()
    for (status, problem), count in outcomes.items():
        amounts["items_ended", status] += count
        if problem:
            amounts["item_problems", status, problem.code if problem.code in _KNOWN_CODES else "other"] += (
                count
            )
    add_to_counters(tx, amounts)


def count_exact_reuse(tx: Transaction, count: int) -> None:
    add_to_counters(tx, {("results", "exact"): count})


def count_incident(tx: Transaction, batch: Any, code: str) -> None:
    add_to_counters(tx, {("batches_taken_back", batch.step, code): 1})


class StageMeter:
    """Measures the stages of one pool process."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._last_model: int | None = None
        self._switches_model = False
        self._usage = resource.getrusage(resource.RUSAGE_SELF)

    def begin(self, batch: Any) -> None:
        self._usage = resource.getrusage(resource.RUSAGE_SELF)
        self._switches_model = batch.stage == "infer" and self._last_model not in (None, batch.recipe_id)
        if batch.stage == "infer":
            self._last_model = batch.recipe_id

    def commit(
        self, tx: Transaction, batch: Any, loading_seconds: float, commit: Callable[[Transaction], None]
    ) -> None:
        """Commit the stage, and count it."""
        amounts = self._spent(batch, max(tx.now - batch.since - loading_seconds, 0), loading_seconds)
        members = _members_by_tier(tx, batch) if batch.stage == "store" else None
        commit(tx)
        if members:
            # Those that are still in the batch have not ended, and will be queued again.
            amounts |= members - _members_by_tier(tx, batch)
        add_to_counters(tx, amounts)

    def _spent(self, batch: Any, seconds: float, loading_seconds: float) -> dict[Labels, float]:
        # Unlike /proc, this covers all of the process's threads, those that have ended too.
        before, after = self._usage, resource.getrusage(resource.RUSAGE_SELF)
        stage = batch.stage
        amounts: dict[Labels, float] = {
            ("device_busy_seconds", self._device if stage == "infer" else POOL_DEVICE): seconds,
            ("cpu_seconds", stage): after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
            ("context_switches", stage, "voluntary"): after.ru_nvcsw - before.ru_nvcsw,
            ("context_switches", stage, "involuntary"): after.ru_nivcsw - before.ru_nivcsw,
            ("model_switches", self._device): int(self._switches_model),
        }
        amounts |= _observed(batch.step, stage, seconds)
        return amounts | _observed(batch.step, "load", loading_seconds) if loading_seconds else amounts


def _observed(step: str, stage: str, seconds: float) -> dict[Labels, float]:
    bound = STAGE_BOUNDS[bisect_left(STAGE_BOUNDS, seconds)]
    return {("stage_runs", step, stage, str(bound)): 1, ("stage_seconds", step, stage): seconds}


def _members_by_tier(tx: Transaction, batch: Any) -> Counter[Labels]:
    members: Counter[Labels] = Counter()
    for evidence, count in tx.connection.execute(_MEMBERS, {"batch_id": batch.id}):
        members["results", _TIER_BY_EVIDENCE.get(evidence, "proven")] += count
    return members
