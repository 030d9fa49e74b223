"""Records as flat cells, and those as CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, BinaryIO

from tidemill.exports.records import Layout, Record, Removal, json_text, op_of, step_value
from tidemill.store.chunks import Chunk
from tidemill.store.rows import Row
from tidemill.store.step_columns import StepColumn

Cell = str | int | float | bool | None
_Columns = dict[str, Callable[[Any], Cell]]

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)*|[.,]\d+)([eE][-+]?\d+)?%?")
_FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]")


def _meta(record: Row | Chunk) -> str | None:
    return json_text(record.meta) if record.meta else None


_OF_ROWS: _Columns = {
    "source": lambda row: row.source,
    "sha256": lambda row: row.sha256,
    "kind": lambda row: row.kind,
    "status": lambda row: row.status,
    "error_code": lambda row: row.error and row.error.code,
    "error_message": lambda row: row.error and row.error.message,
    "text": lambda row: row.text,
    "labels": lambda row: "; ".join(label.name for label in row.labels),
    "reuse": lambda row: row.reuse and row.reuse.kind,
    "reuse_of": lambda row: row.reuse and row.reuse.of,
    "duplicate_of": lambda row: row.duplicate_of,
    "pages": lambda row: row.pages,
    "seconds": lambda row: row.seconds,
    "meta": _meta,
}
_OF_CHUNKS: _Columns = {
    name: _meta if name == "meta" else attrgetter(name)
    for name in Chunk.__struct_fields__
    if name != "vector"
}


def cells(records: Iterable[Record], layout: Layout) -> Iterator[Sequence[Cell]]:
    """The names of the columns, and then each record."""
    of_steps: _Columns = {one.name: partial(_step_cell, one) for one in layout.step_columns}
    columns = _OF_CHUNKS if layout.chunks else _OF_ROWS | of_steps
    if layout.changes:
        columns = {"op": op_of, **columns}
    yield list(columns)
    for record in records:
        if isinstance(record, Removal):
            yield [getattr(record, name, None) for name in columns]
        else:
            yield [cell(record) for cell in columns.values()]


def _step_cell(column: StepColumn, row: Row) -> Cell:
    value = step_value(row, column)
    return value if isinstance(value, Cell) else json_text(value)


def write_csv(records: Iterable[Record], file: BinaryIO, layout: Layout) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="", write_through=True)
    try:
        csv.writer(text).writerows(map(_inert, line) for line in cells(records, layout))
    finally:
        text.detach()


def _inert(cell: Cell) -> Cell:
    """A spreadsheet would run a cell that starts like a formula. A leading apostrophe keeps it text."""
    is_risky = isinstance(cell, str) and _FORMULA_START.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_risky else cell
