"""The count of results that a pool shares with each of its processes, kept so that a kill leaves nothing.

billiard's own takes a named semaphore and a temporary folder, which outlive a killed worker, and starts a
process to watch over them.
"""

import mmap
import os
import tempfile
import threading
from typing import Any

from billiard.reduction import DupFd

_BYTES = 8


class SharedCounter:
    """Only the pool's own process writes it."""

    def __init__(self, inherited: Any = None) -> None:
        self._file = os.fdopen(inherited.detach(), "r+b") if inherited else tempfile.TemporaryFile()  # noqa: SIM115
        self._file.truncate(_BYTES)
        self._cell = memoryview(mmap.mmap(self._file.fileno(), _BYTES)).cast("Q")
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedCounter, (DupFd(self._file.fileno()),)

    def get_lock(self) -> threading.Lock:
        return self._lock

    @property
    def value(self) -> int:
        return self._cell[0]

    @value.setter
    def value(self, count: int) -> None:
        self._cell[0] = count
