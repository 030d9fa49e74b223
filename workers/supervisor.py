"""Runs a machine's workers, and replaces any that dies or stands still."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

import psutil
from billiard.util import get_pdeathsig
from sqlalchemy import select

from tidemill.broker.celery_app import make_app
from tidemill.broker.connections import check_broker
from tidemill.broker.doorbell import bells_beside, ring
from tidemill.datatypes.results import Recipe
from tidemill.errors import Outage, SetupError
from tidemill.monitoring import tracing
from tidemill.pipeline.queues import INFERENCE, POOL, any_job_calls_server
from tidemill.pipeline.sweeper import clear_litter, sweep
from tidemill.settings import Settings
from tidemill.store.blobs import s3
from tidemill.store.read_only import refusal
from tidemill.store.schema.core import batches
from tidemill.store.store import Store
from tidemill.system import hardware, lifeline
from tidemill.system.processes import is_stopped
from tidemill.workers.forking_pool import FIRST_START, ForkingPool
from tidemill.workers.hooks import pin
from tidemill.workers.layout import WorkerSpec, calls_worker, workers_here
from tidemill.workers.pool_process import Assignment

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.03
_CALLS_CHECK_SECONDS = 0.25
_MOST_FAILED_STARTS = 3
_START_SECONDS = 10
_STORING_SECONDS = 10
# Forking saves each worker its imports. It is safe since this process keeps no thread or connection open.
_processes: Any = multiprocessing.get_context(FIRST_START)


class Supervisor:
    def __init__(
        self,
        settings: Settings,
        steps: Collection[str] | None = None,
        warm: Sequence[Recipe] = (),
        log_level: str = "WARNING",
        *,
        calls: bool | None = None,
        on_demand: bool = False,
    ) -> None:
        """`calls` says whether to run the worker that waits on servers. By default, once a job needs it."""
        self.specs = workers_here(settings.device, steps, on_demand=on_demand)
        self._calls = calls_worker(steps, hardware.core_count())
        self._awaits_calls, self._calls_check_due = calls is None, 0.0
        if calls:
            self.specs.append(self._calls)
        self.store = Store(settings)
        if self.store.database.is_read_only:
            raise refusal(self.store.database.file)
        self._warm, self._log_level = list(warm), log_level
        self._running: dict[WorkerSpec, tuple[BaseProcess, float]] = {}
        self._failed_starts: Counter[WorkerSpec] = Counter()
        self._seconds_stopped: Counter[int] = Counter()
        self._stop_requests = 0
        # So that a wrong broker URL or storage is one clear message, not a worker that fails for ever.
        app = make_app(settings)
        check_broker(app, [spec.queue for spec in self.specs])
        self._broker_file = app.conf.broker_transport_options.get("path")
        _ = self.store.storage
        # Imported once here rather than in each worker, and then left alone by the collector.
        app.loader.import_default_modules()
        _ = app.Worker, app.amqp, app.control, app.events
        with suppress(OSError):
            # Each pool process sets this signal, for which billiard first builds a parser of C.
            get_pdeathsig()
        if settings.storage_url.startswith("s3://"):
            s3.preload()
        gc.freeze()

    def run(self, is_needed: Callable[[], bool] = lambda: True) -> None:
        """Until it is not needed, or a signal comes. A first signal lets the batches in hand finish."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._note_signal)
        try:
            check_due = 0.0
            while not self._stop_requests and is_needed():
                self._replace_missing()
                self._add_calls_if_needed()
                if time.monotonic() > check_due:
                    self._check_database()
                    self._kill_stalled()
                    check_due = time.monotonic() + 1
                wait([process.sentinel for process, _ in self._running.values()], _TICK_SECONDS)
            if self._stop_requests:
                self._drain()
            else:
                tracing.await_last_exports()
        finally:
            self._kill_all()

    def _note_signal(self, *_: object) -> None:
        self._stop_requests += 1

    def _add_calls_if_needed(self) -> None:
        if self._awaits_calls and time.monotonic() > self._calls_check_due:
            self._calls_check_due = time.monotonic() + _CALLS_CHECK_SECONDS
            with suppress(Outage), self.store.read() as tx:
                if any_job_calls_server(tx):
                    self._awaits_calls = False
                    self.specs.append(self._calls)

    def _replace_missing(self) -> None:
        for spec in self.specs:
            if spec in self._running:
                process, started_at = self._running[spec]
                if process.is_alive():
                    continue
                status = process.exitcode or 0
                failed = status > 0 and time.monotonic() - started_at < _START_SECONDS
                self._failed_starts[spec] = self._failed_starts[spec] + 1 if failed else 0
                if self._failed_starts[spec] == _MOST_FAILED_STARTS:
                    raise SetupError(f"The worker {spec.name} cannot start. The lines above say why.")
                log.warning("The worker %s ended with status %s, and is replaced", spec.name, status)
                _kill_group(process)
            warm = self._warm if spec.queue.startswith(INFERENCE) else []
            self.store.close()
            process = _processes.Process(
                target=_live, args=(self.store.settings, spec, warm, self._log_level)
            )
            process.start()
            self._running[spec] = process, time.monotonic()

    def _check_database(self) -> None:
        if self.store.is_replaced():
            raise SetupError(f"{self.store.database.file} was deleted or replaced. Start the workers again.")

    def _kill_stalled(self) -> None:
        """A stopped process has lost its lease by now, yet still fills its place and may hold a lock."""
        stopped = [child for child in psutil.Process().children(recursive=True) if is_stopped(child.pid)]
        self._seconds_stopped = Counter(
            {child.pid: self._seconds_stopped[child.pid] + 1 for child in stopped}
        )
        for child in stopped:
            if self._seconds_stopped[child.pid] > 2 * self.store.settings.lease_seconds:
                with suppress(psutil.NoSuchProcess):
                    child.kill()

    def _drain(self) -> None:
        """The pool goes last, since it stores what the others have inferred."""
        self._stop([process for spec, (process, _) in self._running.items() if spec.queue != POOL])
        deadline = time.monotonic() + _STORING_SECONDS
        inferred = select(batches.c.id).where(batches.c.stage == "store", batches.c.lane != POOL)
        with suppress(SetupError):
            while self._stop_requests == 1 and time.monotonic() < deadline:
                with self.store.read() as tx:
                    if not tx.first(inferred):
                        break
                time.sleep(_TICK_SECONDS)
        self._stop([process for process, _ in self._running.values()])

    def _stop(self, processes: Sequence[BaseProcess]) -> None:
        for process in processes:
            process.terminate()
        while self._stop_requests == 1 and any(process.is_alive() for process in processes):
            time.sleep(_TICK_SECONDS)

    def _kill_all(self) -> None:
        """Workers hold nothing that SQL does not, so ending them needs no ceremony."""
        family = psutil.Process().children(recursive=True)
        for process, _ in self._running.values():
            _kill_group(process)
        while any(_is_running(member) for member in family):
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            time.sleep(0.002)
        if self._broker_file:
            # Many tools that copy a folder refuse a named pipe, or wait on it for ever.
            ring(bells_beside(self._broker_file))
        if self.store.settings.home.exists() and not self.store.is_replaced():
            with suppress(SetupError, OSError):
                with self.store.write() as tx:
                    sweep(tx, self.store.settings.lease_seconds)
                clear_litter(self.store)
        self.store.close()


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _kill_group(process: BaseProcess) -> None:
    process.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid or 0, signal.SIGKILL)
    process.join()


def _live(settings: Settings, spec: WorkerSpec, warm: list[Recipe], log_level: str) -> None:
    parent = multiprocessing.parent_process()
    assert parent
    # In a group of its own, so that Ctrl-C reaches only the supervisor, which stops workers in order.
    os.setpgid(0, 0)
    # Celery and libraries print logs there, but standard output is for data.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    lifeline.exit_when_closed(parent.sentinel)
    os.environ.update(settings.environment())
    try:
        _work(settings, spec, warm, log_level)
    except Exception:
        # multiprocessing would print the traceback past the log, with any secret in it.
        log.critical("The worker failed", exc_info=True)
        sys.exit(1)


def _work(settings: Settings, spec: WorkerSpec, warm: list[Recipe], log_level: str) -> None:
    pin(spec)
    Assignment(spec.device, spec.threads, warm).export()
    # Celery's warning is about pickled messages, which this app refuses.
    warnings.filterwarnings("ignore", "You're running the worker with superuser")
    app = make_app(settings)
    app.set_current()
    worker = app.Worker(
        hostname=f"{spec.name}-{os.getppid()}@{socket.gethostname()}",
        queues=[spec.queue],
        concurrency=spec.processes,
        pool_cls=ForkingPool,
        loglevel=log_level,
        quiet=True,
        without_mingle=True,
        without_gossip=True,
    )
    worker.start()
    sys.exit(worker.exitcode)
