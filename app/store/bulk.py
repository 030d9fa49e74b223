"""Many values in one statement: a list of ids, or on PostgreSQL an array for each column of some rows.

A statement for each row, or SQLAlchemy's and the driver's work on each id, would cost more than the write
itself, all of it under the writers' lock.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import ARRAY, ColumnElement, Float, Table, any_, literal
from sqlalchemy.types import UserDefinedType

Rows = Sequence[Mapping[str, Any]]
Statement = tuple[str, tuple[Any, ...]]


class _Verbatim(UserDefinedType[str]):
    """SQL that is put in after compiling, so that the compiled statement is still cached."""

    cache_ok = True

    def literal_processor(self, dialect: Any) -> Any:
        return str


def is_among(column: ColumnElement[Any], values: list[Any], is_sqlite: bool) -> ColumnElement[bool]:
    if numbers := _whole_numbers(values):
        if len(values) > 100 and values == list(range(values[0], values[0] + len(values))):
            return column.between(values[0], values[-1])
        operator, listed = ("IN", f"({numbers})") if is_sqlite else ("= ANY", f"('{{{numbers}}}')")
        return column.bool_op(operator)(literal(listed, _Verbatim(), literal_execute=True))
    if is_sqlite:
        return column.in_(values)
    return column == any_(literal(values, ARRAY(column.type, dimensions=1)))


def _whole_numbers(values: Sequence[Any]) -> str | None:
    """With commas between, or None if there is anything else."""
    return msgspec.json.encode(values).decode()[1:-1] if set(map(type, values)) == {int} else None


def insertion(table: Table, rows: Rows) -> Statement:
    values, given, parameters = _unnested(table, rows)
    return (
        f"INSERT INTO {table.name} ({', '.join(values)}) SELECT {', '.join(values.values())} FROM {given}",
        parameters,
    )


def update(table: Table, rows: Rows) -> Statement:
    """The last key of each row is the one that finds it."""
    key = list(rows[0])[-1]
    # Of two rows for one key, a join would take either.
    values, given, parameters = _unnested(table, list({row[key]: row for row in rows}.values()))
    *changed, found = (f"{name} = {value}" for name, value in values.items())
    return f"UPDATE {table.name} SET {', '.join(changed)} FROM {given} WHERE {table.name}.{found}", parameters


def _unnested(table: Table, rows: Rows) -> tuple[dict[str, str], str, tuple[Any, ...]]:
    """What stands for each column's value, the clause that gives the rows, and the parameters of both."""
    columns = dict(zip(rows[0], zip(*(row.values() for row in rows), strict=True), strict=True))
    values, constants = {}, []
    arrays: dict[str, tuple[str, Any]] = {}
    for name, column in columns.items():
        kind = _type_name(table, name)
        if column.count(column[0]) == len(column):
            values[f'"{name}"'] = f"%s::{kind}"
            constants.append(column[0])
            continue
        values[f'"{name}"'] = f'given."{name}"'
        if numbers := _whole_numbers(column):
            arrays[f'"{name}"'] = f"%s::{kind}[]", f"{{{numbers}}}"
        else:
            # The driver refuses an array that mixes whole numbers with others.
            is_real = isinstance(table.c[name].type, Float)
            array = [None if one is None else float(one) for one in column] if is_real else list(column)
            arrays[f'"{name}"'] = f"%b::{kind}[]", array
    if not arrays:
        return values, f"generate_series(1, {len(rows)})", tuple(constants)
    given = f"unnest({', '.join(array for array, _ in arrays.values())}) AS given({', '.join(arrays)})"
    return values, given, (*constants, *(column for _, column in arrays.values()))


@functools.cache
def _type_name(table: Table, name: str) -> str:
    from sqlalchemy.dialects.postgresql import dialect

    return table.c[name].type.compile(dialect())  # type: ignore[no-untyped-call]
