"""A pool process's signs of life, in a small file that its worker reads. It works with the database away."""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from tidemill.datatypes import codec
from tidemill.system.files import make_folder, open_descriptor

_SIZE = 512


class Beat(msgspec.Struct, array_like=True):
    batch_id: int
    # By the monotonic clock, which stands still while the machine sleeps.
    at: float
    # The result or item in hand, which is the first suspect if the process dies.
    member_id: int | None
    loading: str | None


class Heartbeat:
    def __init__(self, path: Path) -> None:
        self._beat = Beat(0, 0, None, None)
        self._descriptor = -1
        # How much of this stage went on setting a model up.
        self.loading_seconds = 0.0
        # On a full disk the work goes on, unwatched.
        with suppress(OSError):
            make_folder(path.parent)
            self._descriptor = open_descriptor(path, os.O_WRONLY)

    def begin(self, batch_id: int) -> None:
        self._beat.batch_id = batch_id
        self.turn_to(None)
        self.loading_seconds = 0

    def turn_to(self, member_id: int | None) -> None:
        self._beat.member_id = member_id
        self.beat(None)

    def beat(self, loading: str | None) -> None:
        now = time.monotonic()
        if self._beat.loading:
            self.loading_seconds += now - self._beat.at
        self._beat.at, self._beat.loading = now, loading and loading[:100]
        packed = codec.encode(self._beat)
        try:  # noqa: SIM105 (this runs for every input, and `suppress` is slower than the write)
            os.pwrite(self._descriptor, len(packed).to_bytes(2) + packed, 0)
        except OSError:
            pass


def last_beat(path: Path, batch_id: int) -> Beat | None:
    try:
        with path.open("rb") as file:
            data = file.read(_SIZE)
        beat = codec.decode(data[2 : 2 + int.from_bytes(data[:2])], Beat)
    except (OSError, msgspec.DecodeError):
        return None
    return beat if beat.batch_id == batch_id else None
