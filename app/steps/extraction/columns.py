"""A schema's properties as the columns of a table."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tidemill.datatypes.columns import BARE_VALUE, WHOLE_OUTPUT, Column, ColumnType
from tidemill.steps.extraction.schemas import properties_of, types_of

_TYPES: dict[frozenset[str], ColumnType] = {
    frozenset({"string"}): "text",
    frozenset({"integer"}): "integer",
    frozenset({"number"}): "number",
    frozenset({"integer", "number"}): "number",
    frozenset({"boolean"}): "boolean",
}
_TAKEN = ("page", "start", "review", "same_as", "model", BARE_VALUE, WHOLE_OUTPUT)
# Objects within objects are spread over columns down to here, since a schema may hold itself.
_DEEPEST = 3
_MOST_COLUMNS = 1000


def schema_columns(schema: dict[str, Any], *, by_page: bool, is_invoice: bool) -> list[Column]:
    own: list[Column] = []
    for path, type in _leaves(schema, schema, ()):
        if len(own) == _MOST_COLUMNS:
            break
        key = ".".join(path)
        own.append(Column(f"values.{key}" if key in _TAKEN else key, type, by_page, ("values", *path)))
    columns = [
        *([Column("page", "integer", True), Column("start", "number", True)] if by_page else []),
        *(own if 0 < len(own) < _MOST_COLUMNS else [Column("values", "json", by_page)]),
        Column("review", "json", by_page),
        *([Column("same_as", "json", by_page)] if is_invoice else []),
        Column("model", "text", by_page, ("usage", "model")),
    ]
    return [replace(column, spreads=by_page) for column in columns]


def _leaves(
    node: Any, root: dict[str, Any], path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], ColumnType]]:
    types, properties = types_of(node, root), properties_of(node, root)
    if properties and types <= {"object"} and len(path) < _DEEPEST:
        for key, own in properties.items():
            yield from _leaves(own, root, (*path, key))
    elif path:
        yield path, _TYPES.get(frozenset(types), "json")
