"""Celery's prefork pool, with its first processes forked on Linux, and any other spawned.

A supervisor's worker has opened no connection and loaded no runtime when its pool starts, so forking is safe
then, and saves each process half a second of imports. Later it has connections, which no fork may inherit.
"""

import sys
from typing import Any

from billiard import get_context
from billiard.context import SpawnContext
from celery.concurrency.asynpool import AsynPool
from celery.concurrency.prefork import TaskPool

from tidemill.workers.shared_counter import SharedCounter

FIRST_START = "fork" if sys.platform == "linux" else "spawn"


class _Context(SpawnContext):  # type: ignore[misc]
    def Value(self, _: str) -> SharedCounter:
        return SharedCounter()


class _Pool(AsynPool):  # type: ignore[misc]
    _start_method = FIRST_START

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"context": _Context()})
        self._start_method = "spawn"

    def Process(self, *arguments: Any, **options: Any) -> Any:
        return get_context(self._start_method).Process(*arguments, **options)


class ForkingPool(TaskPool):  # type: ignore[misc]
    Pool = _Pool
