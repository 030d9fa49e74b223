"""Reads a GPU's next batch from storage while the one in hand runs."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor

from sqlalchemy import select

from tidemill.models.runtime.devices import SpareCores
from tidemill.pipeline.execution import scratch
from tidemill.pipeline.execution.context import StageRun
from tidemill.pipeline.execution.scratch import Entry
from tidemill.pipeline.queues import live_workers, queues_of
from tidemill.store.blobs.base import Storage
from tidemill.store.schema.core import batches

# At most one. A batch's scratch does not change once it has come to this stage.
_ahead: dict[tuple[Storage, int], Future[list[Entry]]] = {}


def entries_to_infer(run: StageRun) -> list[Entry]:
    storage = run.store.storage
    reading = _ahead.pop((storage, run.batch.id), None)
    _ahead.clear()
    if run.models.device.uses_torch and (following := _following(run)):
        _ahead[storage, following] = _reader().submit(scratch.read, storage, following, "infer")
    if reading and not reading.exception():
        return reading.result()
    return scratch.read(storage, run.batch.id, "infer")


def _following(run: StageRun) -> int | None:
    """The batch that the broker will most likely bring next. With several consumers there is no telling."""
    waiting = select(batches.c.id).filter_by(lane=run.batch.lane, stage="infer", holder=None, fault=None)
    with run.store.read() as tx:
        queue = queues_of(live_workers(tx)).get(run.batch.lane)
        if not queue or queue.consumers > 1:
            return None
        found: int | None = tx.scalar(waiting.order_by(batches.c.urgent.desc(), batches.c.since).limit(1))
    return found


@functools.cache
def _reader() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "read-ahead", SpareCores.inherited().enter)
