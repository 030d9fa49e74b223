"""Forms a batch whenever a queue has room, for the job whose turn it is."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, func, select

from tidemill.pipeline.leases import Origin, Ticket, open_batch
from tidemill.pipeline.queues import POOL, Queue, live_workers, queues_of
from tidemill.pipeline.turns import Turns, WaitingJob
from tidemill.store.database import Transaction
from tidemill.store.schema.core import batches, items, jobs, needs, recipes, results, route_steps

_MOST_INPUTS = 1000
# Identifying a file costs about as much as hashing this many bytes of it.
_BYTES_PER_IDENTIFICATION = 32 << 10
# Past this many items in progress, a job's other files wait unread: items then end steadily, and are read
# for the second time while the system still caches them.
_WAITING_PER_CONSUMER = 4000

_IS_QUEUED = results.c.job_id.is_not(None) & results.c.batch_id.is_(None)
_OLDEST = (
    select(results.c.item_id)
    .where(_IS_QUEUED, results.c.job_id == jobs.c.id, results.c.recipe_id == recipes.c.id)
    .order_by(results.c.item_id)
    .limit(1)
    .scalar_subquery()
)
_FIRST_NEW = (
    select(items.c.id)
    .where(items.c.job_id == jobs.c.id, items.c.status == "new")
    .order_by(items.c.id)
    .limit(1)
    .scalar_subquery()
)
_BACKLOG = (
    select(*jobs.c["id", "priority", "pool_turn", "device_turn", "sample"], _FIRST_NEW.label("first_new"))
    .add_columns(
        jobs.c.tenant,
        recipes.c.id.label("recipe_id"),
        *recipes.c["step", "infers", "calls_server", "reuses_copies", "batch_work"],
        _OLDEST.label("oldest"),
    )
    .select_from(jobs)
    .join(route_steps, route_steps.c.job_id == jobs.c.id)
    .join(recipes, recipes.c.id == route_steps.c.recipe_id)
    .where(jobs.c.state == "running")
    .order_by(jobs.c.id)
)


def dispatch(tx: Transaction) -> list[Ticket]:
    queues = queues_of(live_workers(tx))
    if POOL not in queues:
        return []
    rows = tx.rows(_BACKLOG)
    if not any(row.oldest or row.first_new for row in rows):
        return []
    in_flight = tx.rows(select(batches))
    tickets: list[Ticket] = []
    # The fastest devices choose first.
    for queue in sorted(queues.values(), key=lambda queue: not queue.has_gpu):
        tickets += _Filling(tx, queue, queues, rows, in_flight).fill()
    return tickets


class _Filling:
    """Fills one queue."""

    def __init__(
        self,
        tx: Transaction,
        queue: Queue,
        queues: dict[str, Queue],
        rows: Sequence[Any],
        in_flight: Sequence[Any],
    ) -> None:
        self.tx, self.queue = tx, queue
        self.turns = Turns(queue, queues, rows, in_flight)

    def fill(self) -> list[Ticket]:
        tickets = []
        while job := self.turns.next_job():
            if (
                ticket := self._batch_of_sample(job)
                or self._batch_of_results(job)
                or self._batch_of_items(job)
                or self._batch_of_shared(job)
            ):
                tickets.append(ticket)
                self.tx.update(jobs, [{self.turns.column: ticket.batch_id, "id": job.id}])
                self.turns.note_served(job)
        return tickets

    def _batch_of_sample(self, job: WaitingJob) -> Ticket | None:
        if not job.sample:
            return None
        needed = select(needs.c.result_id).where(needs.c.item_id.in_(job.sample))
        for recipe in job.backlog:
            queued = select(results.c.id, results.c.work).where(_IS_QUEUED, results.c.id.in_(needed))
            queued = queued.filter_by(job_id=job.id, recipe_id=recipe.recipe_id)
            if chosen := self._choose([queued], recipe.batch_work, _MOST_INPUTS):
                return self._open(job, recipe.recipe_id, recipe.step, chosen)
        new = select(items.c.id).where(items.c.id.in_(job.sample), items.c.status == "new")
        chosen = self.tx.scalars(new) if job.has_new else []
        return self._open(job, None, "identify", chosen) if chosen else None

    def _batch_of_results(self, job: WaitingJob) -> Ticket | None:
        multiple = min(one.batch_multiple for one in self.queue.abilities) if self.queue.has_gpu else 1
        while job.backlog:
            recipe = job.backlog[0]
            # Many small jobs fill a batch together.
            peers = self.turns.peers(job, recipe.recipe_id)
            queued = (
                select(results.c.id, results.c.work).where(_IS_QUEUED).filter_by(recipe_id=recipe.recipe_id)
            )
            queued = queued.order_by(results.c.item_id, results.c.id)
            queries = [queued.filter_by(job_id=one.id) for one in (job, *peers[:100])]
            if recipe.reuses_copies:
                # Items are identified out of order, but a copy is spared only if its original has gone ahead.
                unidentified = select(func.min(items.c.id)).filter_by(job_id=job.id, status="identifying")
                if first := self.tx.scalar(unidentified):
                    queries[0] = queries[0].where(results.c.item_id < first)
            if chosen := self._choose(queries, recipe.batch_work * multiple, _MOST_INPUTS * min(multiple, 4)):
                return self._open(job, recipe.recipe_id, recipe.step, chosen)
            job.backlog.pop(0)
        return None

    def _batch_of_items(self, job: WaitingJob) -> Ticket | None:
        if not job.has_new:
            return None
        most = _WAITING_PER_CONSUMER * self.queue.consumers
        begun = select(items.c.id).where(
            items.c.job_id == job.id, items.c.status.in_(("identifying", "waiting"))
        )
        if self.tx.scalar(select(func.count()).select_from(begun.limit(most).subquery())) >= most:
            return None
        # Nothing is known of a download's size, and it takes a round trip at least.
        size = func.coalesce(func.nullif(items.c.size, 0), 32 * _BYTES_PER_IDENTIFICATION)
        new = select(items.c.id, 1 + size // _BYTES_PER_IDENTIFICATION).filter_by(job_id=job.id, status="new")
        chosen = self._choose([new.order_by(items.c.id)], _MOST_INPUTS, _MOST_INPUTS)
        return self._open(job, None, "identify", chosen) if chosen else None

    def _batch_of_shared(self, job: WaitingJob) -> Ticket | None:
        """Results that it awaits, which another tenant's priorities would otherwise hold back."""
        for recipe in job.shared:
            waiting = select(items.c.id).filter_by(job_id=job.id, status="waiting")
            needed = select(needs.c.result_id).where(needs.c.item_id.in_(waiting))
            queued = select(results.c.id, results.c.work).where(_IS_QUEUED, results.c.id.in_(needed))
            queued = queued.filter_by(recipe_id=recipe.recipe_id)
            if chosen := self._choose([queued], recipe.batch_work, _MOST_INPUTS):
                return self._open(job, recipe.recipe_id, recipe.step, chosen)
        return None

    def _choose(self, queries: Sequence[Select[Any, Any]], budget: float, most: int) -> list[int]:
        """The first candidates that fit. The last of the work is shared out, so that no consumer idles."""
        candidates: list[Any] = []
        total = 0.0
        for query in queries:
            found = self.tx.rows(query.limit(most - len(candidates)))
            candidates += found
            total += sum(work for _, work in found)
            if total >= budget or len(candidates) == most:
                break
        if len(candidates) < most:
            idle = max(1, self.queue.consumers - len(self.turns.taken))
            budget = min(budget, max(total / idle, budget / 16))
        chosen = []
        for member_id, work in candidates:
            chosen.append(member_id)
            if (budget := budget - work) <= 0:
                break
        return chosen

    def _open(self, job: WaitingJob, recipe_id: int | None, step: str, chosen: list[int]) -> Ticket:
        urgent = self.turns.is_urgent(job)
        return open_batch(
            self.tx, Origin(job.id, job.priority, urgent, recipe_id, step, self.queue.name), chosen
        )
