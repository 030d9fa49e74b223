"""An export, as its user holds it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from tidemill.errors import UsageError
from tidemill.exports.records import Record
from tidemill.exports.tables import format_of, table_for
from tidemill.system.files import atomic_writer

if TYPE_CHECKING:
    import pyarrow


class Selection(NamedTuple):
    job: int | None = None
    chunks: bool = False
    since: str | None = None
    vectors: bool = False
    unique: bool = False

    def check(self) -> None:
        if self.since is not None and self.job is not None:
            raise UsageError("Changes are followed for all sources, not for a job. Leave out one of the two.")
        if self.since is not None and self.unique:
            raise UsageError("Changes cannot leave out copies. Leave out `unique`, and use `duplicate_of`.")


def check_view(view: str, selection: Selection) -> None:
    if selection.chunks or selection.vectors or selection.since is not None:
        raise UsageError(f"{view} holds no chunks, vectors or changes. Choose jsonl, parquet or arrow.")


class Export(ABC):
    """Rows or chunks, read a page at a time whenever it is iterated, written or turned into Arrow."""

    def __init__(self, selection: Selection, cursor: str | None) -> None:
        self.selection = selection
        # The next `since`, to be kept once every record has been taken in. A job's export has none.
        self.cursor = cursor

    @abstractmethod
    def __iter__(self) -> Iterator[Record]: ...

    @abstractmethod
    def arrow(self) -> "pyarrow.RecordBatchReader":
        """A stream of batches, with the columns that Parquet has."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.arrow().__arrow_c_stream__(requested_schema)

    def write(self, target: str | os.PathLike[str] | BinaryIO, format: str | None = None) -> None:
        """To a binary file, or to a path, which appears only once it is whole.

        With no `format`, the path's ending names it, or else it is jsonl.
        """
        format = format or format_of(target)
        table_for(format, vectors=self.selection.vectors)
        if not isinstance(target, str | os.PathLike):
            self._write(target, format)
            return
        path = Path(target)
        if path.is_dir():
            raise UsageError(f"{path} is a folder, and {format} is one file. Name a file.")
        # A pipe or a device is written to, not replaced.
        is_special = path.exists() and not path.is_file()
        with path.open("wb") if is_special else atomic_writer(path.resolve(), keep_mode=True) as file:
            self._write(file, format)

    @abstractmethod
    def _write(self, file: BinaryIO, format: str) -> None: ...
