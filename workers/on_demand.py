"""The supervisor that a command starts for itself. It ends when no client and no detached job needs it."""

import os
import sys
import time
from contextlib import suppress
from importlib import import_module

from tidemill.errors import Outage, TidemillError
from tidemill.monitoring import logs
from tidemill.monitoring.redaction import redact
from tidemill.settings import Settings
from tidemill.system.outages import as_outage
from tidemill.system.startup import collect_seldom
from tidemill.workers.standby import await_start
from tidemill.workers.supervisor_lock import SETUP_FAILED, is_locked, lock_path

_JOB_CHECK_SECONDS = 0.25


def supervise(settings: Settings) -> None:
    from tidemill.pipeline.state.jobs import has_detached_work
    from tidemill.workers.supervisor import Supervisor

    logs.configure(settings)
    supervisor = Supervisor(settings, on_demand=True)
    trusted_until = 0.0

    def is_needed() -> bool:
        nonlocal trusted_until
        if not lock_path(settings, "supervisor").exists():
            return False
        if is_locked(settings, "clients") or time.monotonic() < trusted_until:
            return True
        trusted_until = time.monotonic() + _JOB_CHECK_SECONDS
        try:
            with supervisor.store.read() as tx:
                return has_detached_work(tx)
        except Outage:
            return True

    supervisor.run(is_needed)


if __name__ == "__main__":
    collect_seldom()
    # What goes wrong here does so again below, where it is logged.
    with suppress(Exception):
        import_module("tidemill.workers.supervisor")
        import_module("celery.apps.worker")
    if not await_start():
        os._exit(0)
    try:
        supervise(Settings.load())
    except (TidemillError, OSError) as error:
        print(redact(str(error)), file=sys.stderr, flush=True)
        # After an outage, the client starts another.
        os._exit(1 if as_outage(error) else SETUP_FAILED)
    # The client waits for this exit, and a tidy one takes a tenth of a second.
    os._exit(0)
