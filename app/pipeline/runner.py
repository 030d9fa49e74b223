"""Runs one stage of one batch under its lease. Any message may come twice, late or never."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import select

from tidemill.errors import SetupError
from tidemill.monitoring import logs, tracing
from tidemill.monitoring.counters import StageMeter
from tidemill.pipeline import leases, timings
from tidemill.pipeline.dispatch import dispatch
from tidemill.pipeline.execution import scratch
from tidemill.pipeline.execution.context import Commit, Models, StageRun, recipe_of_batch
from tidemill.pipeline.heartbeat import Heartbeat
from tidemill.pipeline.leases import Holder, Stage, Ticket
from tidemill.pipeline.needs import plan_again
from tidemill.pipeline.retries import CRASH, EXHAUSTION, take_back
from tidemill.pipeline.stages.dedupe import dedupe
from tidemill.pipeline.stages.identify import identify
from tidemill.pipeline.stages.infer import infer
from tidemill.pipeline.stages.prepare import prepare
from tidemill.pipeline.stages.store import store
from tidemill.steps.blame import is_out_of_memory
from tidemill.steps.registry import is_outdated
from tidemill.store.database import Transaction
from tidemill.store.purge import Purged
from tidemill.store.schema.core import results
from tidemill.store.store import Store
from tidemill.system import activity
from tidemill.system.outages import as_outage, retry_on_outage

log = logging.getLogger(__name__)

_STAGES: dict[Stage, Callable[[StageRun], Commit]] = {
    "identify": identify,
    "prepare": prepare,
    "dedupe": dedupe,
    "infer": infer,
    "store": store,
}


class StageEnd(NamedTuple):
    # Whether the chain's next link may run.
    passed: bool
    tickets: list[Ticket]


class Runner:
    """One for each pool process."""

    def __init__(self, store: Store, holder: Holder, heartbeat: Heartbeat, models: Models) -> None:
        self._store, self._holder, self._heartbeat, self._models = store, holder, heartbeat, models
        self._meter = StageMeter(models.device.name)

    def run(self, batch_id: int, stage: Stage) -> StageEnd:
        self._heartbeat.begin(batch_id)
        with activity.reported_to(self._heartbeat.beat):
            batch = retry_on_outage(lambda: self._claim(batch_id, stage))
            if batch is None:
                return StageEnd(False, [])
            with logs.about_batch(batch), tracing.stage_span(self._store, batch) as mark_failed:
                try:
                    return self._abandon(batch) if self._is_outdated(batch) else self._complete(batch)
                except Exception as error:
                    mark_failed(type(error).__name__)
                    return StageEnd(False, self._give_up(batch, error) or [])

    def _claim(self, batch_id: int, stage: Stage) -> Any:
        with self._store.write() as tx:
            return leases.claim(tx, batch_id, stage, self._holder, self._store.settings.lease_seconds)

    def _is_outdated(self, batch: Any) -> bool:
        if batch.recipe_id is None:
            return False
        with self._store.read() as tx:
            return is_outdated(recipe_of_batch(tx, batch))

    def _abandon(self, batch: Any) -> StageEnd:
        def replace_it(tx: Transaction) -> list[Ticket]:
            result_ids = tx.scalars(select(results.c.id).filter_by(batch_id=batch.id))
            leases.dissolve(tx, [batch.id])
            plan_again(tx, result_ids)
            return []

        return StageEnd(False, self._fenced(batch, replace_it) or [])

    def _complete(self, batch: Any) -> StageEnd:
        self._meter.begin(batch)
        commit = _STAGES[batch.stage](StageRun(self._store, batch, self._heartbeat, self._models))

        def finish(tx: Transaction) -> list[Ticket]:
            timings.record(tx, batch, self._heartbeat.loading_seconds)
            self._meter.commit(tx, batch, self._heartbeat.loading_seconds, commit)
            leases.hand_on(tx, batch)
            return []

        tickets = self._fenced(batch, finish)
        if tickets is not None:
            log.info("%s passed %s", batch.label, batch.stage)
        if tickets is not None and batch.stage in ("infer", "store"):
            # The sweeper clears whatever this leaves.
            with suppress(OSError, SetupError):
                scratch.discard(self._store.storage, batch.id, batch.stage)
        return StageEnd(tickets is not None, tickets or [])

    def _give_up(self, batch: Any, error: Exception) -> list[Ticket] | None:
        fault = as_outage(error) or (error if isinstance(error, SetupError) else None)
        if fault and not batch.fault:
            log.warning("%s waits. %s", batch.label, fault)
        elif not fault:
            log.error("%s could not %s", batch.label, batch.stage, exc_info=error)

        def release(tx: Transaction) -> list[Ticket]:
            if fault:
                leases.defer(tx, batch, fault)
            elif isinstance(error, scratch.ScratchLost | Purged):
                leases.dissolve(tx, [batch.id])
            else:
                return take_back(tx, batch, EXHAUSTION if is_out_of_memory(error) else CRASH)
            return []

        return self._fenced(batch, release)

    def _fenced(self, batch: Any, change: Callable[[Transaction], list[Ticket]]) -> list[Ticket] | None:
        """None if the lease was lost. It waits out an outage, so that finished work is not redone."""

        def attempt() -> list[Ticket] | None:
            with self._store.write() as tx:
                if not leases.still_held(tx, batch):
                    log.warning("%s was taken back, so this %s is dropped", batch.label, batch.stage)
                    return None
                return change(tx) + ([] if batch.stage == "dedupe" else dispatch(tx))

        return retry_on_outage(attempt)
