"""Sends each committed batch on its way, as one chain."""

import functools
import logging
from collections.abc import Iterable

from celery import Celery, chain

from tidemill.broker.celery_app import TOP_PRIORITY
from tidemill.broker.connections import refusal
from tidemill.pipeline.leases import Stage, Ticket, queue_of
from tidemill.pipeline.queues import POOL

log = logging.getLogger(__name__)

# Later links go first, or chains would run breadth-first.
_RANKS: dict[Stage, int] = {"identify": 0, "prepare": 1, "dedupe": 3, "infer": 3, "store": 4}
_URGENT = 5


def publish(app: Celery, tickets: Iterable[Ticket]) -> None:
    """Never raises: the batches are in SQL, and the sweeper sends again whatever does not arrive."""
    for ticket in tickets:
        links = [
            app.signature(
                f"tidemill.{stage}",
                (ticket.batch_id, ticket.label),
                immutable=True,
                queue=queue_of(stage, ticket.queue),
                priority=_priority(app, ticket, stage),
                ignore_result=True,
            )
            for stage in ticket.stages
        ]
        try:
            chain(*links, app=app).apply_async()
        except Exception as error:
            log.info("The broker took no message for batch %s: %s", ticket.batch_id, error)
            if fault := refusal(error):
                _warn_once(str(fault))
            return


@functools.cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _priority(app: Celery, ticket: Ticket, stage: Stage) -> int:
    # Feeding a device comes before the pool's own work.
    feeds_device = stage == "prepare" and ticket.queue != POOL
    rank = _RANKS[stage] + feeds_device + _URGENT * ticket.urgent
    lowest_first = app.conf.broker_write_url.startswith(("redis", "sentinel"))
    return TOP_PRIORITY - rank if lowest_first else rank
