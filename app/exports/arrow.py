"""Records as Arrow batches, and those as a stream or as Parquet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
from msgspec.structs import astuple

from tidemill.datatypes.columns import ColumnType
from tidemill.exports.records import (
    Layout,
    Record,
    Removal,
    json_text,
    op_of,
    step_value,
    vector_of,
    without_vectors,
)
from tidemill.store.queries.chunks import Chunk
from tidemill.store.queries.rows import Row
from tidemill.store.queries.step_columns import StepColumn

CURSOR_KEY = "tidemill.cursor"

_BATCH_RECORDS = 8192
_BATCH_BYTES = 16 << 20
# What a number of a row's vector takes as a Python object.
_FLOAT_BYTES = 32

_TEXT, _NUMBER, _COUNT = pa.string(), pa.float64(), pa.int64()
_VECTOR = pa.list_(pa.float32())
_PLACE = {"text": _TEXT, "page": _COUNT, "start": _NUMBER, "end": _NUMBER}
_EVIDENCE = pa.struct(
    {"proof": _TEXT, "size": pa.list_(_COUNT), "scale": _NUMBER, "filter": _TEXT, "compression": _TEXT}
)
_OF_ROWS = dict.fromkeys(("source", "sha256", "kind", "status"), _TEXT) | {
    "error": pa.struct({"code": _TEXT, "message": _TEXT, "traceback": _TEXT}),
    "text": pa.large_string(),
    "segments": pa.list_(pa.struct(_PLACE | {"box": pa.list_(_NUMBER), "confidence": _NUMBER})),
    "labels": pa.list_(pa.struct({"name": _TEXT, "score": _NUMBER})),
    "reuse": pa.struct({"kind": _TEXT, "of": _TEXT, "evidence": _EVIDENCE}),
    "duplicate_of": _TEXT,
    "format": _TEXT,
    "size": _COUNT,
    "pages": _COUNT,
    "seconds": _NUMBER,
    "meta": _TEXT,
    "vectors": pa.list_(pa.struct({"step": _TEXT, **_PLACE, "vector": _VECTOR})),
    "outputs": pa.large_string(),
    "stale": pa.list_(_TEXT),
    **dict.fromkeys(("title", "author", "date", "language"), _TEXT),
}
_OF_CHUNKS = {"id": _TEXT, "source": _TEXT, **_PLACE, "position": _COUNT} | dict.fromkeys(
    ("sha256", "meta", "step", "model", "recipe"), _TEXT
)
_OF_STEPS = {"text": _TEXT, "integer": _COUNT, "number": _NUMBER, "boolean": pa.bool_(), "json": _TEXT}
# In Parquet, a dictionary pays only for these, and it would slow vectors down several times.
_REPETITIVE = ["op", "source", "sha256", "kind", "status", "format", "meta", "step", "model", "recipe"]
# Those by whose range a reader may skip a group of rows.
_SOUGHT = [*_REPETITIVE, "id", "page", "pages", "size", "seconds", "date"]


def reader(records: Iterable[Record], layout: Layout) -> pa.RecordBatchReader:
    schema = _schema(layout)
    return pa.RecordBatchReader.from_batches(
        schema, (_batch(group, schema, layout) for group in _groups(records, layout.vectors))
    )


def write_stream(records: Iterable[Record], file: BinaryIO, layout: Layout) -> None:
    batches = reader(records, layout)
    _write(batches, pa.ipc.new_stream(file, batches.schema))


def write_parquet(records: Iterable[Record], file: BinaryIO, layout: Layout) -> None:
    from pyarrow.parquet import ParquetWriter

    batches = reader(records, layout)
    options: dict[str, Any] = {"use_dictionary": _REPETITIVE, "write_statistics": _SOUGHT}
    # Vectors hardly compress.
    packed = [name for name in batches.schema.names if name != "vector"]
    options["compression"] = dict.fromkeys(packed, "zstd") if layout.chunks else "zstd"
    outlet = _Outlet(file)
    writer = ParquetWriter(outlet, batches.schema, **options)
    try:
        _write(batches, writer)
    finally:
        # A writer closes itself when it is collected, and its footer would make a part look whole.
        outlet.is_shut = True
        writer.close()


def _write(batches: pa.RecordBatchReader, writer: Any) -> None:
    """A batch is encoded, which needs no interpreter, while the next one is read."""
    with ThreadPoolExecutor(1) as thread:
        written = thread.submit(lambda: None)
        for batch in batches:
            written.result()
            written = thread.submit(writer.write_batch, batch)
        written.result()
    writer.close()


class _Outlet:
    closed = is_shut = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, data: bytes) -> None:
        if not self.is_shut:
            self._file.write(data)


def _schema(layout: Layout) -> pa.Schema:
    if layout.chunks:
        fields = _OF_CHUNKS | ({"vector": _VECTOR} if layout.vectors else {}) | {"headings": pa.list_(_TEXT)}
    else:
        fields = _OF_ROWS | {one.name: _step_type(one) for one in layout.step_columns}
    metadata = {CURSOR_KEY: layout.cursor} if layout.cursor else None
    return pa.schema({"op": _TEXT} | fields if layout.changes else fields, metadata)


def _step_type(declared: StepColumn) -> pa.DataType:
    kind = _OF_STEPS[declared.column.type]
    return pa.list_(kind) if declared.column.repeats else kind


def _groups(records: Iterable[Record], vectors: bool) -> Iterator[list[Record]]:
    group, size = [], 0
    for record in records:
        group.append(record)
        if isinstance(record, Chunk):
            size += len(record.text) + (4 * len(record.vector) if record.vector else 0)
        elif isinstance(record, Row):
            numbers = sum(len(entry["vector"]) for entry in _vectors(record)) if vectors else 0
            size += 3 * len(record.text) + _FLOAT_BYTES * numbers
        if len(group) == _BATCH_RECORDS or size > _BATCH_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _batch(group: Sequence[Record], schema: pa.Schema, layout: Layout) -> pa.RecordBatch:
    names = (Chunk if layout.chunks else Row).__struct_fields__
    fields = [
        [getattr(one, name, None) for name in names] if isinstance(one, Removal) else astuple(one)
        for one in group
    ]
    columns: dict[str, Sequence[Any]] = dict(zip(names, zip(*fields, strict=True), strict=True))
    columns["op"] = [*map(op_of, group)] if layout.changes else ()
    columns["meta"] = _each(msgspec.json.encode, columns["meta"])
    if not layout.chunks:
        rows = [one if isinstance(one, Row) else None for one in group]
        columns["vectors"] = _each(_vectors if layout.vectors else lambda _: [], rows)
        outputs = _each(_without_vectors, rows) if layout.vectors else columns["outputs"]
        # Steps' outputs have no common type, so they go as JSON.
        columns["outputs"] = _each(msgspec.json.encode, outputs)
        columns |= {one.name: _each(partial(_step_cell, one), rows) for one in layout.step_columns}
    return pa.RecordBatch.from_arrays([_array(field, columns[field.name]) for field in schema], schema=schema)


def _each(change: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    return [None if value is None else change(value) for value in values]


def _array(field: pa.Field, values: Sequence[Any]) -> pa.Array:
    if field.name == "vector":
        return _vector_array(values)
    return pa.array(msgspec.to_builtins(values) if field.type.num_fields else values, field.type)


def _vector_array(vectors: Sequence[memoryview | None]) -> pa.Array:
    """Straight from the stored bytes, with no Python object for each number."""
    offsets = [0, *accumulate(len(vector or ()) for vector in vectors)]
    packed = pa.py_buffer(b"".join(filter(None, vectors)))
    numbers = pa.Array.from_buffers(pa.float32(), offsets[-1], [None, packed])
    is_missing = pa.array([not vector for vector in vectors])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), numbers, mask=is_missing)


def _step_cell(declared: StepColumn, row: Row) -> Any:
    value, column = step_value(row, declared), declared.column
    if value is None or not column.repeats:
        return _typed(value, column.type)
    return [_typed(one, column.type) for one in value]


def _typed(value: Any, kind: ColumnType) -> Any:
    """A value that belies its step's annotation is left to `outputs`, rather than ending the export."""
    if value is None:
        return None
    if kind == "json" or (kind == "text" and not isinstance(value, str)):
        return json_text(value)
    if type(value) is int and kind != "boolean":
        return float(value) if kind == "number" else value if value.bit_length() < 64 else None
    return value if type(value) is {"text": str, "number": float, "boolean": bool}.get(kind) else None


def _vectors(row: Row) -> list[dict[str, Any]]:
    listed = ((step, output) for step, output in row.outputs.items() if isinstance(output, list))
    return [entry | {"step": step} for step, output in listed for entry in output if vector_of(entry)]


def _without_vectors(row: Row) -> dict[str, Any]:
    return {step: without_vectors(output) for step, output in row.outputs.items()}
