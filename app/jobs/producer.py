"""A client's link to the workers: it commits work, wakes them, and starts its own when none serve."""

import functools
import logging
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from tidemill.errors import Outage, SetupError
from tidemill.jobs.status import ANY_STEP, nobody_serves, unserved_steps
from tidemill.pipeline.dispatch import dispatch
from tidemill.pipeline.leases import Ticket
from tidemill.pipeline.queues import live_workers
from tidemill.pipeline.state.jobs import has_detached_work
from tidemill.store.database import Transaction
from tidemill.store.store import Store
from tidemill.system.outages import as_outage, retry_on_outage
from tidemill.workers.supervisor_lock import SupervisorLock

T = TypeVar("T")

log = logging.getLogger("tidemill")


class Producer:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.supervisor_lock = SupervisorLock(store.settings)
        weakref.finalize(self, _leave, store, self.supervisor_lock)

    def commit(self, change: Callable[[Transaction], T]) -> T:
        """Make a change, waiting out any outage, and dispatch whatever it made ready."""

        def attempt() -> tuple[T, list[Ticket]]:
            with self.store.write() as tx:
                return change(tx), dispatch(tx)

        value, tickets = retry_on_outage(attempt, log.warning)
        if tickets:
            from tidemill.broker.publish import publish

            publish(self._app, tickets)
        return value

    def ensure_workers(self, job_id: int, *, for_good: bool = False) -> None:
        """With `for_good`, nobody will look again, so every step of the job must be served now."""
        if not self.store.settings.own_workers:
            return
        try:
            if not self.supervisor_lock.is_held and self.supervisor_lock.has_supervisor():
                self._compare_stall_limits()
            elif not self.supervisor_lock.is_held:
                with self.store.read() as tx:
                    unserved = unserved_steps(tx, job_id, queued_only=not for_good)
                if not unserved:
                    return
                if ANY_STEP not in unserved or not self.store.database.is_sqlite:
                    log.warning("%s, so workers are started here.", nobody_serves(unserved))
            self.supervisor_lock.acquire()
        except (OSError, Outage) as error:
            if for_good or not as_outage(error):
                raise

    def _compare_stall_limits(self) -> None:
        """Workers that another command started go by its settings."""
        own = self.store.settings.stall_seconds
        with self.store.read() as tx:
            least = min((one.offer.stall_seconds or own for one in live_workers(tx)), default=own)
        if least < own:
            log.warning(
                "The workers that run here were started with TIDEMILL_STALL_SECONDS=%g, not %g. "
                "If a file ends timed_out, run `tidemill retry` once they have stopped.",
                least,
                own,
            )

    def close(self) -> None:
        _leave(self.store, self.supervisor_lock)
        if "_app" in self.__dict__:
            self._app.close()

    @functools.cached_property
    def _app(self) -> Any:
        from tidemill.broker.celery_app import make_app

        return make_app(self.store.settings)


def _leave(store: Store, supervisor_lock: SupervisorLock) -> None:
    workers_go_on = True
    if supervisor_lock.is_held:
        with suppress(SetupError), store.read() as tx:
            workers_go_on = has_detached_work(tx)
    supervisor_lock.release(wait=not workers_go_on)
