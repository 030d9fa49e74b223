"""Runs the schedules that users have set. It lives in `tidemill beat`, which stands where the files are."""

import logging
import os
import time
from typing import Any, NoReturn

from tidemill.client.local import Tidemill
from tidemill.errors import TidemillError
from tidemill.jobs.schedules import claim_due, note_job
from tidemill.settings import Settings
from tidemill.store.store import Store
from tidemill.system.outages import retry_on_outage

log = logging.getLogger("tidemill")

_POLL_SECONDS = 1


def run_rescans(settings: Settings) -> NoReturn:
    store = retry_on_outage(lambda: Store(settings))

    def claim() -> Any:
        with store.write() as tx:
            return claim_due(tx)

    while True:
        if due := retry_on_outage(claim):
            _rescan(store, due)
        else:
            time.sleep(_POLL_SECONDS)


def _rescan(store: Store, schedule: Any) -> None:
    """One that fails is tried again at its next time, and holds up no other."""
    source = os.fsdecode(schedule.name)
    try:
        with Tidemill(tenant=schedule.tenant) as mill:
            if (
                schedule.last_job_id
                and (last := mill.job(schedule.last_job_id)).progress().state == "running"
            ):
                # Its workers may have died with the machine.
                last.detach()
                return
            stale = mill.reindex(source)
            for job in stale.start(detach=True):
                with store.write() as tx:
                    note_job(tx, schedule.id, job.id)
    except Exception as error:
        log.error("The rescan of %s failed: %s", source, error, exc_info=not isinstance(error, TidemillError))
    else:
        counts = stale.new, stale.changed, stale.outdated, stale.deleted, stale.unavailable
        log.info("Rescanned %s: %s new, %s changed, %s outdated, %s deleted, %s unavailable", source, *counts)
