"""Whose batch a queue takes next. Tenants share it equally, and a tenant's priorities order its own jobs."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from tidemill.pipeline.queues import POOL, Queue
from tidemill.pipeline.state.early_stop import sample_of

_BATCHES_PER_CONSUMER = 2
_SCRATCH_PER_CONSUMER = 1 << 30


class WaitingJob(NamedTuple):
    id: int
    tenant: str
    priority: int
    has_new: bool
    # The recipes that it has results queued for.
    backlog: list[Any]
    # With no work of its own, the recipes that another tenant has results queued for.
    shared: list[Any]
    # The items that go first, since they decide whether it stops early.
    sample: list[int]


class _Taken(NamedTuple):
    # None if its job runs no more.
    tenant: str | None
    priority: int
    scratch_bytes: int


class Turns:
    """Of one queue. `rows` has one for each running job and recipe, in the order of the jobs' ids."""

    def __init__(
        self, queue: Queue, queues: dict[str, Queue], rows: Sequence[Any], in_flight: Sequence[Any]
    ) -> None:
        self._queue, self._is_pool = queue, queue.name == POOL
        # The column of jobs that says when this kind of queue last served each.
        self.column = "pool_turn" if self._is_pool else "device_turn"
        self._slots = _BATCHES_PER_CONSUMER * queue.consumers
        if queue.has_gpu:
            # It takes the whole pool to keep GPUs fed.
            gpus = sum(other.consumers for other in queues.values() if other.has_gpu)
            self._slots += queues[POOL].consumers * queue.consumers // gpus
        tenants = {row.id: row.tenant for row in rows}
        # One batch at a time probes a fault of the set-up, and takes no room meanwhile.
        active = [batch for batch in in_flight if not batch.fault]
        self.taken = [
            _Taken(tenants.get(batch.job_id), batch.priority, batch.scratch_bytes)
            for batch in active
            if batch.lane == queue.name and (self._is_pool or batch.stage != "store")
        ]
        self._lines = self._lined_up(rows, in_flight)
        at_work = {*self._lines, *(tenants[batch.job_id] for batch in active if batch.job_id in tenants)}
        # Overtaking what is in flight would be at other tenants' cost.
        self._may_overtake = len(at_work) == 1
        self._lowest_priority = min((row.priority for row in rows if row.tenant in at_work), default=0)
        # For ties. A job's turn ends with it, so by turns a stream of small jobs would always win.
        self._lots = random.Random(sum(row.id + getattr(row, self.column) for row in rows))

    def next_job(self) -> WaitingJob | None:
        """None once the queue is full. The job leaves the line until `note_served`."""
        tenants = [tenant for tenant, line in self._lines.items() if line]
        if not tenants:
            return None
        shares = Counter(one.tenant for one in self.taken)
        line = self._lines[min(tenants, key=lambda tenant: (shares[tenant], self._lots.random()))]
        job = max(line, key=lambda job: job.priority)
        if not self._has_room(job.priority):
            return None
        line.remove(job)
        return job

    def note_served(self, job: WaitingJob) -> None:
        self.taken.append(_Taken(job.tenant, job.priority, 0))
        self._lines[job.tenant].append(job)

    def peers(self, job: WaitingJob, recipe_id: int) -> list[WaitingJob]:
        """The jobs that may fill up its batch: those that are first in their own tenant's line."""
        found = []
        for tenant, line in self._lines.items():
            first = job.priority if tenant == job.tenant else max((one.priority for one in line), default=0)
            found += [
                other
                for other in line
                if other.priority == first and any(row.recipe_id == recipe_id for row in other.backlog)
            ]
        return sorted(found, key=lambda other: other.tenant != job.tenant)

    def is_urgent(self, job: WaitingJob) -> bool:
        return self._may_overtake and job.priority > self._lowest_priority

    def _has_room(self, priority: int) -> bool:
        """An urgent job waits for no slot, but rising priorities cannot pile up work before a newcomer."""
        in_the_way = [one for one in self.taken if one.priority >= priority or not self._may_overtake]
        return (
            len(in_the_way) < self._slots
            and len(self.taken) < 2 * self._slots
            and sum(one.scratch_bytes for one in in_the_way) < _SCRATCH_PER_CONSUMER * self._queue.consumers
        )

    def _lined_up(self, rows: Sequence[Any], in_flight: Sequence[Any]) -> dict[str, list[WaitingJob]]:
        """Each tenant's jobs that may have work for this queue, the one served longest ago first."""
        faulty = {(batch.job_id, batch.recipe_id) for batch in in_flight if batch.fault}
        in_flight_jobs = {batch.job_id for batch in in_flight}
        queued_by = defaultdict(set)
        for row in filter(lambda row: row.oldest is not None and (row.id, row.recipe_id) not in faulty, rows):
            queued_by[row.recipe_id].add(row.tenant)
        lines = defaultdict(list)
        by_job = [list(group) for _, group in groupby(rows, lambda row: row.id)]
        for own in sorted(by_job, key=lambda own: getattr(own[0], self.column)):
            job = own[0]
            served = [row for row in own if self._serves(row) and (job.id, row.recipe_id) not in faulty]
            backlog = sorted(
                (row for row in served if row.oldest is not None),
                key=lambda row: (not self._is_pool and row.recipe_id not in self._queue.loaded, row.oldest),
            )
            is_idle = not (job.first_new or job.id in in_flight_jobs or any(row.oldest for row in own))
            shared = [row for row in served if is_idle and queued_by[row.recipe_id] - {job.tenant}]
            has_new = self._is_pool and job.first_new is not None and (job.id, None) not in faulty
            if has_new or backlog or shared:
                lines[job.tenant].append(
                    WaitingJob(
                        job.id, job.tenant, job.priority, has_new, backlog, shared, sample_of(job.sample)
                    )
                )
        return lines

    def _serves(self, row: Any) -> bool:
        return self._queue.infers(row.step, row.calls_server) if row.infers else self._is_pool
