"""What every kind of storage offers."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol


class Stored(NamedTuple):
    key: str
    modified_at: float


class Storage(Protocol):
    """Each write is atomic. Reading a key that is not there raises `FileNotFoundError`."""

    def write(self, key: str, data: bytes, *, durable: bool = True) -> None: ...
    def write_file(self, key: str, path: Path) -> None: ...
    def read(self, key: str) -> bytes: ...
    def local_file(self, key: str) -> Path: ...
    def exists(self, key: str, size: int | None = None) -> bool:
        """With `size`, only if it is whole. A server may have kept part of an upload that was cut off."""

    def delete(self, key: str) -> None: ...
    def under(self, folder: str) -> Iterator[Stored]: ...
    def close(self) -> None: ...
