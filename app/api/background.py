"""What the server does between requests. All of it starts from SQL, so a restart loses none."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from tidemill.api.routes.live import store_abandoned
from tidemill.client.local import Tidemill
from tidemill.errors import SetupError
from tidemill.jobs import http_submission, webhooks
from tidemill.sources import presigned_uploads, uploads
from tidemill.store.schema.service import idempotency

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.2
_PAUSE_AFTER_FAULT = 3.0
_TIDYING_SECONDS = 3600
_RECOVERY_SECONDS = 5
_SENDERS = 8


class BackgroundTasks:
    def __init__(self, mill: Tidemill) -> None:
        self._mill, self._store = mill, mill.store
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="background", daemon=True)
        self._senders = ThreadPoolExecutor(_SENDERS, "webhook")
        self._sending: list[Future[None]] = []
        # Each with the seconds between its runs.
        self.chores: dict[Callable[[], None], float] = {
            mill.ensure_workers: 0,
            self._send_webhooks: 0,
            self._tidy: _TIDYING_SECONDS,
            lambda: store_abandoned(mill): _RECOVERY_SECONDS,
        }

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(_PAUSE_AFTER_FAULT)
        self._senders.shutdown(wait=False)

    def _run(self) -> None:
        due = dict.fromkeys(self.chores, 0.0)
        while not self._stopping.is_set():
            for chore, interval in self.chores.items():
                if time.monotonic() >= due[chore]:
                    pause = interval if _went_well(chore) else max(interval, _PAUSE_AFTER_FAULT)
                    due[chore] = time.monotonic() + pause
            self._stopping.wait(_ROUND_SECONDS)

    def _send_webhooks(self) -> None:
        def send(job: object) -> None:
            _went_well(lambda: webhooks.deliver(self._store, job))

        self._sending = [future for future in self._sending if not future.done()]
        for job in webhooks.take_due(self._store, _SENDERS - len(self._sending)):
            self._sending.append(self._senders.submit(send, job))

    def _tidy(self) -> None:
        uploads.clear_unused(self._store)
        presigned_uploads.clear_abandoned(self._store)
        with self._store.write() as tx:
            is_old = idempotency.c.created_at < tx.now - http_submission.IDEMPOTENCY_SECONDS
            tx.run(idempotency.delete().where(is_old))


def _went_well(chore: Callable[[], None]) -> bool:
    try:
        chore()
        return True
    except SetupError as error:
        log.warning("%s", error)
    except Exception:
        log.exception("The server's upkeep failed, and will be tried again.")
    return False
