"""The real stages in this process, one at a time, so that their order can be chosen and their cost read."""

import time
from collections import Counter

from sqlalchemy import select

from tidemill import Tidemill
from tidemill.models.runtime.devices import Device
from tidemill.pipeline.dispatch import dispatch
from tidemill.pipeline.execution.context import recipe_of_batch
from tidemill.pipeline.heartbeat import Heartbeat
from tidemill.pipeline.leases import Holder
from tidemill.pipeline.queues import CALLS, INFERENCE, POOL, Offer, announce
from tidemill.pipeline.runner import Runner
from tidemill.steps.registry import is_outdated
from tidemill.store.schema.core import batches
from tidemill.store.store import Store
from tidemill.system.processes import process_name
from tidemill.workers.model_host import ModelHost


class Inline:
    def __init__(self, home, models=None, **settings):
        self.mill = Tidemill(home, **settings)
        self.store = Store(self.mill.settings)
        self.models = models or ModelHost(Device())
        self._runner = Runner(self.store, Holder(process_name(), 0), Heartbeat(home / "pulse"), self.models)
        # Of the processor, by stage.
        self.seconds = Counter()
        with self.store.write() as tx:
            announce(tx, process_name(), "inline", Offer([POOL, INFERENCE, CALLS], 1, "cpu"), 1e6)

    def close(self):
        self.mill.close()
        self.store.close()

    def batches(self):
        with self.store.write() as tx:
            dispatch(tx)
            return tx.rows(select(batches).order_by(batches.c.id))

    def attempt(self, batch):
        """Whether the stage passed."""
        started = time.process_time()
        passed = self._runner.run(batch.id, batch.stage).passed
        self.seconds[batch.stage] += time.process_time() - started
        return passed

    def advance(self, batch):
        assert self.attempt(batch) or self._is_outdated(batch), f"{batch.label} could not {batch.stage}"

    def _is_outdated(self, batch):
        """Such a batch passes no stage, but is replaced."""
        with self.store.read() as tx:
            is_gone = not tx.first(select(batches).filter_by(id=batch.id))
            return is_gone and batch.recipe_id and is_outdated(recipe_of_batch(tx, batch))

    def run(self, held=lambda batch: False):
        """Until only the batches that are `held` are left. They take turns, as on several workers."""
        while ready := [batch for batch in self.batches() if not held(batch)]:
            for batch in ready:
                self.advance(batch)

    def ingest(self, *sources, **options):
        """Its rows by file name."""
        job = self.mill.ingest(*sources, **options)
        self.run()
        return {row.source.rpartition("/")[2]: row for row in job.results()}
