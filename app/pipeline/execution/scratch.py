"""What one stage leaves for the next: one disposable object, never sent through the broker."""

from collections.abc import Collection, Sequence

import msgspec

from tidemill.datatypes import codec
from tidemill.datatypes.results import Output
from tidemill.errors import Problem
from tidemill.store.blobs.base import Storage

_FOLDER = "scratch"
_ABSENT = msgspec.Raw(codec.encode(None))


class ScratchLost(Exception):
    """The batch must start again."""


class Entry(msgspec.Struct, array_like=True):
    """One result on its way: prepared for the model, or ended with an output or a problem."""

    result_id: int
    prepared: msgspec.Raw = _ABSENT
    output: Output | None = None
    problem: Problem | None = None
    # The positions of the pieces that the model computed for it, by their names.
    pieces: dict[bytes, int] = {}

    @classmethod
    def ended(cls, result_id: int, end: Output | Problem) -> "Entry":
        return cls(result_id, output=end) if isinstance(end, Output) else cls(result_id, problem=end)

    @property
    def has_ended(self) -> bool:
        return self.output is not None or self.problem is not None


def write(storage: Storage, batch_id: int, reader: str, entries: Sequence[Entry]) -> int:
    """Leave `entries` for the stage `reader`. Returns their size in bytes."""
    data = codec.encode(entries)
    storage.write(_key(batch_id, reader), data, durable=False)
    return len(data)


def read(storage: Storage, batch_id: int, reader: str) -> list[Entry]:
    try:
        return codec.decode(storage.read(_key(batch_id, reader)), list[Entry])
    except (FileNotFoundError, msgspec.DecodeError) as error:
        raise ScratchLost from error


def discard(storage: Storage, batch_id: int, reader: str) -> None:
    storage.delete(_key(batch_id, reader))


def listing(storage: Storage) -> dict[str, float]:
    return dict(storage.under(_FOLDER))


def is_for(key: str, batch_ids: Collection[int]) -> bool:
    batch, _, _ = key.removeprefix(f"{_FOLDER}/").partition("-")
    return batch.isdigit() and int(batch) in batch_ids


def _key(batch_id: int, reader: str) -> str:
    return f"{_FOLDER}/{batch_id}-{reader}"
