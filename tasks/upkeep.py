"""The tasks on beat's schedule. Workers do the same by themselves, and running one twice does no harm."""

from typing import Any

from tidemill.broker.publish import publish
from tidemill.pipeline import sweeper
from tidemill.pipeline.dispatch import dispatch
from tidemill.search.index.upkeep import compact_indexes
from tidemill.store.artifacts import compress_cold
from tidemill.store.queries import copies
from tidemill.workers.pool_process import own_store


def sweep(task: Any) -> None:
    store = own_store()
    with store.write() as tx:
        tickets = sweeper.sweep(tx, store.settings.lease_seconds) + dispatch(tx)
    publish(task.app, tickets)


def tidy(task: Any) -> None:
    sweeper.clear_litter(own_store())
    while compress_cold(own_store()):
        pass


def compact(task: Any) -> None:
    with own_store().write() as tx:
        copies.prune(tx)
    compact_indexes(own_store())


TASKS = {"tidemill.sweep": sweep, "tidemill.tidy": tidy, "tidemill.compact": compact}
