"""What an export is made of."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from tidemill.datatypes.columns import WHOLE_OUTPUT
from tidemill.store.queries.chunks import Chunk
from tidemill.store.queries.rows import Row
from tidemill.store.queries.step_columns import StepColumn

UPSERT = "upsert"


class Removal(msgspec.Struct, frozen=True):
    """Drop all that you hold of this source. It is gone or, with `replace`, its present chunks follow."""

    op: Literal["delete", "replace"]
    source: str


Record = Row | Chunk | Removal


class Layout(NamedTuple):
    """What a table must know before its first record."""

    chunks: bool = False
    vectors: bool = False
    # Whether records say what to do with them, in `op`.
    changes: bool = False
    step_columns: Sequence[StepColumn] = ()
    cursor: str | None = None


def op_of(record: Record) -> str:
    return record.op if isinstance(record, Removal) else UPSERT


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def step_value(row: Row, declared: StepColumn) -> Any:
    step, column = declared
    if step not in row.outputs:
        return None
    if column.key == WHOLE_OUTPUT:
        whole = without_vectors(row.outputs[step])
        return [whole] if column.repeats else whole
    values = [_within(entry, column.path or (column.key,)) for entry in row.entries(step)]
    return values if column.repeats else next(iter(values), None)


def _within(value: Any, path: Sequence[str]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def vector_of(entry: Any) -> list[float]:
    """An own step's value may hold anything under that key."""
    vector = entry.get("vector") if isinstance(entry, dict) else None
    return vector if vector and isinstance(vector, list) and isinstance(vector[0], float) else []


def without_vectors(output: Any) -> Any:
    if not isinstance(output, list):
        return output
    return [
        {key: value for key, value in entry.items() if key != "vector"} if vector_of(entry) else entry
        for entry in output
    ]
