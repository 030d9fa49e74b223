"""Matches a user's metadata, whose values are JSON, with a filter, which a command line gives as text."""

from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Text, case, cast, exists, func, literal, or_
from sqlalchemy.dialects.postgresql import JSONB

from tidemill.errors import UsageError
from tidemill.store.columns import as_json_values, printable
from tidemill.store.database import Transaction
from tidemill.store.schema.core import sources

_Value = str | int | float | bool


def has_value(tx: Transaction, key: str, wanted: Any) -> ColumnElement[bool]:
    """For a query on sources. A list matches if one of its entries does."""
    key, values = printable(key), _readings(key, as_json_values(wanted))
    if not tx.is_sqlite:
        meta = cast(sources.c.meta, JSONB)
        shapes = [msgspec.json.encode({key: one}).decode() for value in values for one in (value, [value])]
        return or_(*(meta.bool_op("@>")(cast(literal(shape, Text), JSONB)) for shape in shapes))
    # A JSON path could not name every key.
    pairs = func.json_each(sources.c.meta).table_valued("key", "value", "type", "atom")
    listed = case((pairs.c.type == "array", pairs.c.value), else_="[]")
    entries = func.json_each(listed).table_valued("type", "atom")
    in_list = exists().select_from(entries).where(_is_among(entries, values)).correlate(pairs)
    is_it = (pairs.c.key == key) & (_is_among(pairs, values) | in_list)
    return exists().select_from(pairs).where(is_it).correlate(sources)


def _readings(key: str, wanted: Any) -> list[_Value]:
    """`2024` is that number or that text, and `true` likewise."""
    if not isinstance(wanted, _Value):
        raise UsageError(f"The filter on {key} is no text, number or boolean. Give one value.")
    text = wanted if isinstance(wanted, str) else msgspec.json.encode(wanted).decode()
    with suppress(msgspec.DecodeError):
        return [text, msgspec.json.decode(text, type=int | float | bool)]
    return [text]


def _is_among(entry: Any, values: list[_Value]) -> ColumnElement[bool]:
    def equals(value: _Value) -> Any:
        if isinstance(value, bool):
            return entry.c.type == str(value).lower()
        if isinstance(value, str):
            return (entry.c.type == "text") & (entry.c.atom == value)
        # SQLite reads a longer integer as a float.
        number = func.json_extract(msgspec.json.encode(value).decode(), "$")
        return entry.c.type.in_(("integer", "real")) & (entry.c.atom == number)

    return or_(*map(equals, values))
