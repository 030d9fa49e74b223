"""Prometheus metrics for the whole installation, read from one snapshot of the database.

No query reads the items or the jobs that have ended, and no label names a tenant, a job or a source.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString
from sqlalchemy import func, select

from tidemill.monitoring.counters import POOL_DEVICE, STAGE_BOUNDS, TIERS
from tidemill.pipeline.leases import queue_of
from tidemill.pipeline.queues import INFERENCE, POOL, Worker, live_workers, queues_of
from tidemill.pipeline.state.jobs import ENDED
from tidemill.store.database import Transaction
from tidemill.store.queries.counters import Labels, read_counters
from tidemill.store.schema.core import batches, items, jobs, recipes, results, route_steps
from tidemill.store.store import Store

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# A reindex can queue millions of results at once, and a scrape must not walk them all.
MOST_COUNTED = 100_000

_OPEN_STATES = ("running", "paused")


class _Counter(NamedTuple):
    name: str
    labels: Sequence[str]
    help: str
    # Shown as zero from the start, since Prometheus sees no rise in a series' first sample.
    expected: Iterable[str] = ()


_COUNTERS = (
    _Counter("items_ended", ["status"], "Items that ended.", ("done", "failed", "skipped")),
    _Counter("item_problems", ["status", "code"], "Items that ended with a problem."),
    _Counter("results", ["tier"], "Results that items needed, by where they came from.", TIERS),
    _Counter("batches_taken_back", ["step", "code"], "Batches whose process crashed, stalled or was lost."),
    _Counter("device_busy_seconds", ["device"], "Time in stages, summed over processes.", [POOL_DEVICE]),
    _Counter("cpu_seconds", ["stage"], "Processor time in stages."),
    _Counter("context_switches", ["stage", "kind"], "The kernel's context switches in stages."),
    _Counter("model_switches", ["device"], "Times that a process turned from one model to another."),
)


class _Snapshot(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def exposition(store: Store) -> bytes:
    with store.read() as tx:
        in_flight, alive = tx.rows(select(batches)), live_workers(tx)
        families = [
            *_counters(tx),
            *_jobs(tx),
            *_steps(tx, alive),
            *_batches(in_flight, alive, tx.now),
            *_workers(in_flight, alive),
        ]
    return generate_latest(_Snapshot(families))


def _counters(tx: Transaction) -> Iterator[Metric]:
    # Each job and item draws one id, and none is used twice.
    for table, what in ((jobs, "jobs"), (items, "items")):
        yield CounterMetricFamily(
            f"tidemill_{what}_submitted", f"All {what} ever submitted.", tx.counter(table.name)
        )
    counted = read_counters(tx)
    for name, labels, help, expected in _COUNTERS:
        zeros: dict[Labels, float] = {(label,): 0 for label in expected}
        yield _filled(CounterMetricFamily(f"tidemill_{name}", help, labels=labels), zeros | counted[name])
    times = HistogramMetricFamily(
        "tidemill_stage_seconds", "How long one batch took in a stage.", labels=["step", "stage"]
    )
    runs = counted["stage_runs"]
    for key in sorted({labels[:2] for labels in runs}):
        counts = accumulate(runs.get((*key, str(bound)), 0) for bound in STAGE_BOUNDS)
        buckets = list(zip(map(floatToGoString, STAGE_BOUNDS), counts, strict=True))
        times.add_metric(key, buckets, counted["stage_seconds"].get(key, 0))
    yield times


def _jobs(tx: Transaction) -> Iterator[Metric]:
    sums = select(jobs.c.state, func.count(), func.sum(jobs.c.total - ENDED), func.min(jobs.c.created_at))
    found = {
        row[0]: row[1:] for row in tx.rows(sums.where(jobs.c.state.in_(_OPEN_STATES)).group_by(jobs.c.state))
    }
    counts, unfinished, ages = {}, {}, {}
    for state in _OPEN_STATES:
        key: Labels = (state,)
        counts[key], unfinished[key], oldest = found.get(state, (0, 0, tx.now))
        ages[key] = max(tx.now - oldest, 0)
    yield _gauge("jobs", ["state"], "Jobs that have not ended.", counts)
    yield _gauge(
        "items_unfinished", ["state"], "Items that have not ended, by their job's state.", unfinished
    )
    yield _gauge("oldest_job_age_seconds", ["state"], "Time since the oldest such job was submitted.", ages)


def _steps(tx: Transaction, alive: Sequence[Worker]) -> Iterator[Metric]:
    running = select(jobs.c.id).filter_by(state="running")
    in_use = select(route_steps.c.recipe_id).where(route_steps.c.job_id.in_(running))
    queues = queues_of(alive)
    queued: Counter[Labels] = Counter()
    unserved: dict[Labels, int] = {}
    for recipe in tx.rows(
        select(*recipes.c["id", "step", "infers", "calls_server"]).where(recipes.c.id.in_(in_use))
    ):
        key = (recipe.step,)
        waiting = (
            select(results.c.id)
            .where(results.c.job_id.is_not(None), results.c.job_id.in_(running))
            .filter_by(recipe_id=recipe.id, batch_id=None)
            .limit(MOST_COUNTED - queued[key])
        )
        queued[key] += tx.scalar(select(func.count()).select_from(waiting.subquery()))
        has_model = not recipe.infers or any(
            queue.infers(recipe.step, recipe.calls_server) for queue in queues.values()
        )
        unserved[key] = int(bool(queued[key]) and not (POOL in queues and has_model))
    yield _gauge("results_queued", ["step"], f"Results that await a batch, up to {MOST_COUNTED}.", queued)
    yield _gauge("step_unserved", ["step"], "1 if results are queued that no live worker can take.", unserved)


def _batches(in_flight: Sequence[Any], alive: Sequence[Worker], now: float) -> Iterator[Metric]:
    names = {POOL, INFERENCE, *queues_of(alive), *(batch.lane for batch in in_flight)}
    states = ("waiting", "running", "deferred")
    depths: dict[Labels, float] = {(queue, state): 0 for queue in names for state in states}
    ages = dict(depths)
    for batch in in_flight:
        # One that is trying its fault again is still deferred, or an alert on that would flap.
        state = "deferred" if batch.fault else "running" if batch.holder else "waiting"
        key = queue_of(batch.stage, batch.lane), state
        depths[key] += 1
        ages[key] = max(ages[key], now - batch.since)
    yield _gauge("queue_batches", ["queue", "state"], "Batches in each queue.", depths)
    yield _gauge(
        "queue_age_seconds", ["queue", "state"], "The longest that one has been in that state.", ages
    )


def _workers(in_flight: Sequence[Any], alive: Sequence[Worker]) -> Iterator[Metric]:
    queues = queues_of(alive)
    consumers: dict[Labels, int] = {
        (queue,): queues[queue].consumers if queue in queues else 0 for queue in {POOL, INFERENCE, *queues}
    }
    yield _gauge("queue_consumers", ["queue"], "Live processes that serve each queue.", consumers)
    held = Counter(batch.holder for batch in in_flight)
    processes: Counter[Labels] = Counter()
    busy: Counter[Labels] = Counter()
    models: Counter[Labels] = Counter()
    for worker in alive:
        # Summed, since a worker and its replacement share a node's name for a moment.
        key = worker.node, POOL_DEVICE if worker.offer.queues == [POOL] else worker.offer.device
        processes[key] += worker.offer.processes
        busy[key] += held[worker.name]
        models[key] += len(worker.loaded)
    yield _gauge("worker_processes", ["worker", "device"], "Each live worker's processes.", processes)
    yield _gauge("worker_busy_processes", ["worker", "device"], "Those that are running a stage.", busy)
    yield _gauge("worker_models", ["worker", "device"], "The models that each live worker holds.", models)


def _gauge(name: str, labels: Sequence[str], help: str, values: Mapping[Labels, float]) -> Metric:
    return _filled(GaugeMetricFamily(f"tidemill_{name}", help, labels=labels), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[Labels, float]) -> Metric:
    for labels, value in sorted(values.items()):
        family.add_metric(labels, float(value))
    return family
