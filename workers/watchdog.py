"""A worker's main process keeps its pool's leases, and watches the pool for crashes, hangs and bloat.

It does this rather than the pool's processes, whose threads stand still during a long call into a library.
"""

import logging
import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil
from msgspec.structs import replace
from sqlalchemy import select

from tidemill.errors import Outage, SetupError
from tidemill.monitoring import logs
from tidemill.pipeline import leases
from tidemill.pipeline.dispatch import dispatch
from tidemill.pipeline.heartbeat import Beat, last_beat
from tidemill.pipeline.leases import Ticket
from tidemill.pipeline.queues import POOL, Offer, announce
from tidemill.pipeline.retries import CRASH, EXHAUSTION, HANG, Incident, take_back
from tidemill.pipeline.sweeper import clear_litter, sweep
from tidemill.search.index.upkeep import refresh_indexes
from tidemill.store.artifacts import compress_cold
from tidemill.store.database import Transaction
from tidemill.store.schema.core import batches, workers
from tidemill.store.store import Store
from tidemill.system.hardware import memory_bytes
from tidemill.system.processes import has_ended, is_stopped, process_name
from tidemill.workers.pool_process import heartbeat_folder, heartbeat_path

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.2
_TIDY_SECONDS = 60
_LOAD_ATTEMPTS = 3


class Watchdog:
    def __init__(
        self, store: Store, node: str, offer: Offer, publish: Callable[[list[Ticket]], None]
    ) -> None:
        self.name = process_name()
        self._store, self._settings, self._node, self._offer = store, store.settings, node, offer
        limit = self._settings.memory_limit_gb
        self._memory_limit = limit * 2**30 if limit else 0.8 * memory_bytes()
        self._publish = publish
        # Publishing has its own thread, so that a broker that hangs cannot stop the renewals.
        self._outbox: queue.SimpleQueue[list[Ticket]] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._beat_due = 0.0
        self._is_announced = False
        # Kept until it is written, since a process that this killed looks like any other crash afterwards.
        self._incidents: dict[tuple[int, int], Incident] = {}
        self._threads = [
            threading.Thread(target=self._repeat, args=work, daemon=True)
            for work in (
                (self._keep, _WATCH_SECONDS),
                (self._send, 0),
                (self._tidy, _TIDY_SECONDS),
            )
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def drain(self) -> None:
        """Be given nothing new, but keep the leases in hand."""
        self._offer = replace(self._offer, queues=[])
        self._beat_due = 0

    def stop(self) -> None:
        """Hand back whatever is left, blaming no input."""
        self._stopped.set()
        self._threads[0].join(timeout=5)
        with suppress(SetupError), self._store.write() as tx:
            leases.dissolve(tx, tx.scalars(select(batches.c.id).filter_by(holder=self.name)))
            tx.run(workers.delete().filter_by(name=self.name))

    def _repeat(self, work: Callable[[], None], pause: float) -> None:
        complaint = None
        while not self._stopped.is_set():
            try:
                work()
                complaint = None
            except Exception as error:
                if type(error) is not complaint:
                    log.warning("%s", error, exc_info=not isinstance(error, SetupError | OSError))
                complaint = type(error)
            self._stopped.wait(pause)

    def _send(self) -> None:
        self._publish(self._outbox.get())

    def _tidy(self) -> None:
        for path in heartbeat_folder(self._settings).glob("*"):
            if has_ended("/".join(path.name.split(",")[:3])):
                path.unlink(missing_ok=True)
        if POOL in self._offer.queues:
            clear_litter(self._store)
            compress_cold(self._store)
            refresh_indexes(self._store, apart=True)

    def _keep(self) -> None:
        with self._store.read() as tx:
            held = tx.rows(select(batches).filter_by(holder=self.name))
        for batch in held:
            if (batch.id, batch.pid) not in self._incidents and (incident := self._examine(batch)):
                self._incidents[batch.id, batch.pid] = incident
        if not self._incidents and time.monotonic() < self._beat_due:
            return
        lease = self._settings.lease_seconds
        with self._store.write() as tx:
            # The first sweep must not see this worker, or it could not tell that everything had stopped.
            tickets = [] if self._is_announced else sweep(tx, lease)
            announce(tx, self.name, self._node, self._offer, lease)
            tickets += self._renew_or_take_back(tx) + sweep(tx, lease) + dispatch(tx)
        self._is_announced = True
        self._incidents.clear()
        self._beat_due = time.monotonic() + min(1, lease / 10)
        if tickets:
            self._outbox.put(tickets)

    def _examine(self, batch: Any) -> Incident | None:
        """Kills a process that has hung or bloated."""
        if batch.pid == os.getpid():
            return None
        try:
            process = psutil.Process(batch.pid)
            if process.ppid() != os.getpid() or process.status() == psutil.STATUS_ZOMBIE:
                return CRASH
            beat = self._last_beat(batch)
            is_silent = (
                beat and not beat.loading and time.monotonic() - beat.at > self._settings.stall_seconds
            )
            incident = (
                EXHAUSTION if process.memory_info().rss > self._memory_limit else HANG if is_silent else None
            )
            if incident:
                process.kill()
        except psutil.NoSuchProcess:
            return CRASH
        return incident

    def _renew_or_take_back(self, tx: Transaction) -> list[Ticket]:
        tickets = []
        for batch in tx.rows(select(batches).filter_by(holder=self.name)):
            beat, incident = self._last_beat(batch), self._incidents.get((batch.id, batch.pid))
            if incident is CRASH and not self._offer.queues:
                # A service manager sends its SIGTERM to the pool's processes too.
                leases.dissolve(tx, [batch.id])
            elif incident and beat and beat.loading:
                kind = SetupError if batch.faults + 1 >= _LOAD_ATTEMPTS else Outage
                message = (
                    f"{beat.loading} ended the worker, most likely for want of memory. Use a smaller model."
                )
                leases.defer(tx, batch, kind(message))
            elif incident:
                with logs.about_batch(batch):
                    log.warning("%s is taken back: %s in %s", batch.label, incident.problem.code, batch.stage)
                tickets += take_back(tx, batch, incident, beat.member_id if beat else None)
            elif not is_stopped(batch.pid):
                due_at = tx.now + self._settings.lease_seconds
                tx.update(batches, [{"due_at": due_at, "activity": beat and beat.loading, "id": batch.id}])
        return tickets

    def _last_beat(self, batch: Any) -> Beat | None:
        return last_beat(heartbeat_path(self._settings, self.name, batch.pid), batch.id)
