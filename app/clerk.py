"""A warm client beside the workers, which runs the errands of commands. See `errands`."""

import os
import select
import socketserver
import threading
import time
from contextlib import suppress
from typing import Any

import msgspec

from tidemill.client import Tidemill
from tidemill.errands import (
    IS_POSSIBLE,
    WATCH_SECONDS,
    Errand,
    address,
    greeting,
    inodes_of,
    is_own_user,
    names_folder,
)
from tidemill.errors import TidemillError
from tidemill.job import Job
from tidemill.pipeline.standing import Progress
from tidemill.store.tables import jobs

_POLL_SECONDS = 0.004


def attend() -> None:
    os.environ["TIDEMILL_OWN_WORKERS"] = "false"
    with suppress(TidemillError), Tidemill() as mill:
        while IS_POSSIBLE:
            # A home has one clerk. That of another supervisor waits until the address is free.
            with suppress(OSError), _Clerk(mill) as clerk:
                clerk.serve_forever(poll_interval=60)
            time.sleep(1)


class _Clerk(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, mill: Tidemill) -> None:
        self.mill, self.greeting = mill, greeting(mill.settings)
        # Two like requests of one process at once would be taken for one that is tried again.
        self.submitting = threading.Lock()
        super().__init__(address(mill.settings), _Visit)

    def verify_request(self, request: Any, client_address: object) -> bool:
        return is_own_user(request) and not self.mill.store.is_replaced()


class _Visit(socketserver.StreamRequestHandler):
    server: _Clerk

    def handle(self) -> None:
        # It hangs up on any trouble. The command then meets the same, and reports it.
        with suppress(OSError, TidemillError, msgspec.DecodeError):
            self.wfile.write(self.server.greeting)
            errand = msgspec.json.decode(self.rfile.readline(), type=Errand)
            if inodes_of(errand.paths) != errand.inodes or names_folder(errand.options):
                return
            with self.server.submitting:
                if self._is_given_up():
                    return
                job = self.server.mill.ingest(*map(os.fsdecode, errand.paths), **errand.options)
            with self.server.mill.store.write() as tx:
                tx.update(jobs, [{"producer": errand.producer, "id": job.id}])
            if self._is_given_up():
                # Its command never learnt which job to pause.
                job.pause()
                return
            self._say(job.id)
            self._say(_watch(job))

    def _is_given_up(self) -> bool:
        """A command says nothing after its errand, so all that can come is its hanging up."""
        return bool(select.select([self.connection], [], [], 0)[0])

    def _say(self, value: object) -> None:
        self.wfile.write(msgspec.json.encode(value) + b"\n")


def _watch(job: Job) -> Progress:
    progress, deadline = job.progress(), time.monotonic() + WATCH_SECONDS
    while progress.state == "running" and not progress.waiting and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        progress = job.counts()
    return progress
