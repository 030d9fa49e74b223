"""Joins Tidemill to the life of any Celery worker that runs its app, however that was started."""

import functools
import os
from dataclasses import replace
from typing import Any

from celery import bootsteps, signals

from tidemill.broker.publish import publish
from tidemill.errors import TidemillError
from tidemill.monitoring import logs, tracing
from tidemill.pipeline.queues import Offer
from tidemill.settings import Settings
from tidemill.system import hardware
from tidemill.system.processes import process_name
from tidemill.workers import pool_process
from tidemill.workers.layout import WorkerSpec, workers_here
from tidemill.workers.pool_process import Assignment
from tidemill.workers.watchdog import Watchdog


def pin(spec: WorkerSpec) -> None:
    """Set before the pool starts, since runtimes read these once, as they are imported."""
    os.environ["CUDA_VISIBLE_DEVICES"] = spec.gpu
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = str(spec.threads)
    # These would start a thread for each core in every process.
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS"):
        os.environ[name] = "1"
    # transformers would draw its loading of weights into the log.
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    if spec.gpu:
        spec.spare.export()
        # For a step that runs torch itself, which would otherwise want a C compiler.
        os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    if spec.cores and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, spec.cores)


def _assign_plain_worker(processes: int) -> Assignment:
    """`celery worker` gets the first device, and its processes share the cores."""
    spec = workers_here(Settings.load().device, None, on_demand=True)[:2][-1]
    threads = max(1, hardware.core_count() // processes)
    pin(replace(spec, threads=threads, cores=()))
    return Assignment(spec.device, threads)


class _Keeping(bootsteps.StartStopStep):  # type: ignore[misc]
    """Assigns the pool before it starts, and keeps it from then until its last task has ended."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, **_: Any) -> None:
        try:
            self._assignment = Assignment.inherited() or _assign_plain_worker(worker.concurrency)
        except TidemillError as error:
            raise SystemExit(str(error)) from None
        self._assignment.worker = process_name()
        self._assignment.export()
        # Or billiard imports the project of DJANGO_SETTINGS_MODULE to find it, whenever it spawns.
        os.environ.setdefault("DJANGO_PROJECT_DIR", os.path.dirname(os.__file__))

    def start(self, worker: Any) -> None:
        queues = sorted(worker.app.amqp.queues.consume_from)
        store = pool_process.own_store()
        offer = Offer(queues, worker.concurrency, self._assignment.device, store.settings.stall_seconds)
        watchdog = Watchdog(store, worker.hostname, offer, functools.partial(publish, worker.app))
        # Not in this step's own `stop`, which comes before the pool's.
        signals.worker_shutting_down.connect(lambda **_: watchdog.drain(), weak=False)
        signals.worker_shutdown.connect(lambda **_: watchdog.stop(), weak=False)
        watchdog.start()


def _add_step(sender: Any, **_: Any) -> None:
    sender.app.steps["worker"].add(_Keeping)


def _start_process(**_: Any) -> None:
    pool_process.start()


def _configure_logs(**_: Any) -> None:
    logs.configure(Settings.load())


def _end_process(**_: Any) -> None:
    tracing.flush()


# The last of Celery's handlers is in place by then.
signals.after_setup_task_logger.connect(_configure_logs)
signals.worker_process_shutdown.connect(_end_process)
signals.worker_init.connect(_add_step)
signals.worker_process_init.connect(_start_process)
