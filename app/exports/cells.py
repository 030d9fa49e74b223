"""Records as flat cells, and those as CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, BinaryIO

from tidemill.exports.records import Layout, Record, Removal, json_text, op_of, step_value
from tidemill.store.queries.chunks import Chunk
from tidemill.store.queries.rows import Row
from tidemill.store.queries.step_columns import StepColumn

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
    "reuse_evidence": lambda row: row.reuse and row.reuse.evidence and row.reuse.evidence.as_json(),
    "duplicate_of": lambda row: row.duplicate_of,
    "pages": lambda row: row.pages,
    "seconds": lambda row: row.seconds,
    "meta": _meta,
    "stale": lambda row: ", ".join(row.stale),
    **{name: attrgetter(name) for name in ("title", "author", "date", "language")},
}
_OF_CHUNKS: _Columns = {name: attrgetter(name) for name in Chunk.__struct_fields__ if name != "vector"}
_OF_CHUNKS |= {"meta": _meta, "headings": lambda chunk: json_text(chunk.headings) if chunk.headings else None}


def cells(records: Iterable[Record], layout: Layout) -> Iterator[Sequence[Cell]]:
    """The names of the columns, and then each record."""
    of_steps: _Columns = {one.name: partial(_step_cell, one) for one in layout.step_columns}
    columns = _OF_CHUNKS if layout.chunks else _OF_ROWS | of_steps
    if layout.changes:
        columns = {"op": op_of, **columns}
    spread = [] if layout.chunks else [one for one in layout.step_columns if one.column.spreads]
    yield list(columns)
    for record in records:
        if isinstance(record, Removal):
            yield [getattr(record, name, None) for name in columns]
        elif spread and isinstance(record, Row):
            yield from _lines(record, columns, spread)
        else:
            yield [cell(record) for cell in columns.values()]


def _lines(row: Row, columns: _Columns, spread: Sequence[StepColumn]) -> Iterator[Sequence[Cell]]:
    """One for each of the spread values. Later lines say only whose they are, since a text can be long."""
    lists = {one.name: step_value(row, one) or [] for one in spread}
    line = {name: None if name in lists else cell(row) for name, cell in columns.items()}
    for at in range(max(1, *map(len, lists.values()))):
        own = {name: _as_cell(values[at]) for name, values in lists.items() if at < len(values)}
        yield list((line | own).values())
        line = {name: cell if name in ("op", "source", "sha256") else None for name, cell in line.items()}


def _step_cell(column: StepColumn, row: Row) -> Cell:
    return _as_cell(step_value(row, column))


def _as_cell(value: Any) -> Cell:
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
