"""Live sound on its way to being an upload. It is on disk from the first sample, so a crash loses none."""

import fcntl
import hashlib
import os
import secrets
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import msgspec

from tidemill.datatypes.http_messages import Submission
from tidemill.errors import TooLarge
from tidemill.sources.fetch import Hashed
from tidemill.sources.uploads import Received, Spool
from tidemill.store.store import Store
from tidemill.system.files import open_file, write_atomically

_FOLDER = "recordings"
_WAV_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")
_LARGEST_WAV = 2**32 - 2
_SAMPLE_BYTES = 2


class Label(msgspec.Struct, frozen=True):
    """All that is needed to store a recording whose server has died."""

    tenant: str
    name: str
    rate: int
    asked: Submission


# Makes the job, given the recording's label, its file and an idempotency key. Returns the job's id.
Submit = Callable[[Label, Spool, str], int]


class Recording:
    """A WAV file, with its label beside it. Whoever holds the file's lock is answerable for storing it."""

    def __init__(self, store: Store, file: BinaryIO, label: Label) -> None:
        self._store, self._file, self.label = store, file, label
        self._path = Path(file.name)
        self._limit = min(store.settings.upload_limit, _LARGEST_WAV)
        self._size = os.fstat(file.fileno()).st_size
        self._appending = threading.Lock()

    @classmethod
    def begin(cls, store: Store, tenant: str, name: str, rate: int, asked: Submission) -> "Recording":
        name = name or time.strftime("Recording %Y-%m-%d %H.%M.%S")
        label = Label(tenant, name if name.lower().endswith(".wav") else f"{name}.wav", rate, asked)
        path = store.local_folder(_FOLDER) / f"{secrets.token_hex(16)}.wav"
        file = open_file(path, "x+b", buffering=0)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(_header(rate, 0))
            write_atomically(path.with_suffix(".json"), msgspec.json.encode(label))
        except OSError:
            file.close()
            path.unlink()
            raise
        return cls(store, file, label)

    @property
    def samples(self) -> int:
        return max(0, self._size - _WAV_HEADER.size) // _SAMPLE_BYTES

    @property
    def seconds(self) -> float:
        return self.samples / self.label.rate

    def append(self, data: bytes) -> None:
        """Raises `TooLarge` once it has taken as much as fits."""
        with self._appending:
            is_over = self._size + len(data) > self._limit
            rest = memoryview(data)[: max(0, self._limit - self._size)]
            while rest:
                written = self._file.write(rest)
                self._size, rest = self._size + written, rest[written:]
        if is_over:
            raise TooLarge(f"The recording has reached the limit of {self._limit:,} bytes. Start another.")

    def read(self, start: float, end: float) -> bytes:
        """Also once it is stored, and from any thread."""
        first, last = (min(round(at * self.label.rate), self.samples) * _SAMPLE_BYTES for at in (start, end))
        return os.pread(self._file.fileno(), last - first, _WAV_HEADER.size + first)

    def save(self) -> float:
        """How many seconds would now survive a power cut."""
        seconds = self.seconds
        os.fsync(self._file.fileno())
        return seconds

    def store(self, submit: Submit) -> int | None:
        """The id of its job, or None if it has no sound. After a crash it gives the same job again."""
        job_id = None
        # Storage may share this very file, so nothing is added once it has been hashed.
        with self._appending:
            self._limit = 0
        if size := self.samples * _SAMPLE_BYTES:
            self._file.truncate(_WAV_HEADER.size + size)
            os.pwrite(self._file.fileno(), _header(self.label.rate, size), 0)
            with self._path.open("rb") as file:
                hashed = Hashed(hashlib.file_digest(file, "sha256").digest(), _WAV_HEADER.size + size)
            with closing(Spool(self._store)) as spool:
                spool.files.append(Received(self.label.name, hashed, self._path))
                job_id = submit(self.label, spool, f"recording {self._path.stem}")
        # The sound goes first, since only a label leads to it.
        self._path.unlink()
        self._path.with_suffix(".json").unlink(missing_ok=True)
        return job_id

    def close(self) -> None:
        """Unless it is stored, it is among the `abandoned` from now on."""
        self._file.close()


def abandoned(store: Store) -> Iterator[Recording]:
    """This machine's recordings that nobody holds. Each is locked until the next is asked for."""
    for labelled in sorted(store.local_folder(_FOLDER).glob("*.json")):
        try:
            file = labelled.with_suffix(".wav").open("r+b", buffering=0)
        except FileNotFoundError:
            labelled.unlink(missing_ok=True)
            continue
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                label = msgspec.json.decode(labelled.read_bytes(), type=Label)
            except (BlockingIOError, FileNotFoundError):
                continue
            yield Recording(store, file, label)


def _header(rate: int, size: int) -> bytes:
    pcm = 16, 1, 1, rate, rate * _SAMPLE_BYTES, _SAMPLE_BYTES, 8 * _SAMPLE_BYTES
    return _WAV_HEADER.pack(b"RIFF", _WAV_HEADER.size - 8 + size, b"WAVEfmt ", *pcm, b"data", size)
