"""How a step's own data becomes columns of CSV, xlsx, Parquet and Arrow."""

from typing import Any, Literal

import msgspec

ColumnType = Literal["text", "integer", "number", "boolean", "json"]

# Keys whose column has just the step's name: all that a step gave, and a value that is no record.
WHOLE_OUTPUT, BARE_VALUE = "", "value"


class Column(msgspec.Struct, frozen=True):
    """One key of a step's records, as `Row.entries` gives them. Tables call it `STEP.KEY`."""

    key: str
    # A value of another shape, such as a list or an object, goes as `json`.
    type: ColumnType = "text"
    # Set if a file can have several inputs, such as pages. The cell is then a list, with a value for each.
    repeats: bool = False
    # The keys that lead to the value within a record, where it does not stand under `key`.
    path: tuple[str, ...] = ()
    # With `repeats`: CSV and xlsx have a line for each value, in place of a list.
    spreads: bool = False


def entries_of(value: Any) -> list[dict[str, Any]]:
    """Any value as records: a dict is one, a list of dicts is several, and the rest stands under `value`."""
    if isinstance(value, dict):
        return [value]
    if isinstance(value, list) and all(isinstance(one, dict) for one in value):
        return value
    return [{"value": value}]
