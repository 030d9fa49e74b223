"""The formats that hold a whole export in one file."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tidemill.errors import UsageError
from tidemill.exports.cells import write_csv
from tidemill.exports.lines import write_jsonl
from tidemill.exports.records import Layout, Record
from tidemill.exports.sheets import write_xlsx


class Table(NamedTuple):
    write: Callable[[Iterable[Record], BinaryIO, Layout], None]
    media_type: str
    is_text: bool
    holds_vectors: bool


def _write_parquet(records: Iterable[Record], file: BinaryIO, layout: Layout) -> None:
    from tidemill.exports.arrow import write_parquet

    write_parquet(records, file, layout)


def _write_arrow(records: Iterable[Record], file: BinaryIO, layout: Layout) -> None:
    from tidemill.exports.arrow import write_stream

    write_stream(records, file, layout)


_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
TABLES = {
    "jsonl": Table(write_jsonl, "application/x-ndjson", is_text=True, holds_vectors=True),
    "csv": Table(write_csv, "text/csv", is_text=True, holds_vectors=False),
    "xlsx": Table(write_xlsx, _XLSX, is_text=False, holds_vectors=False),
    "parquet": Table(_write_parquet, "application/vnd.apache.parquet", is_text=False, holds_vectors=True),
    "arrow": Table(_write_arrow, "application/vnd.apache.arrow.stream", is_text=False, holds_vectors=True),
}


def format_of(target: object) -> str:
    """The format that a path's ending names, or else jsonl."""
    ending = Path(target).suffix[1:].lower() if isinstance(target, str | os.PathLike) else ""
    return ending if ending in TABLES else "jsonl"


def table_for(format: str, *, vectors: bool) -> Table:
    if format not in TABLES:
        raise UsageError(f"{format} is not a table's format. Choose from {', '.join(TABLES)}.")
    if vectors and not TABLES[format].holds_vectors:
        raise UsageError(f"{format} cannot hold vectors. Choose jsonl, parquet or arrow.")
    return TABLES[format]
