"""How records are held in columns."""

import functools
import os
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from tidemill.datatypes import codec
from tidemill.datatypes.properties import UNKNOWN, Properties
from tidemill.datatypes.results import Artifact, Output
from tidemill.errors import Problem

UNFINISHED = ("new", "identifying", "waiting")


def problem_columns(problem: Problem | None) -> dict[str, str | None]:
    if problem is None:
        return {"error_code": None, "error_message": None}
    return {"error_code": problem.code, "error_message": printable(problem.message)}


def problem_of(row: Any) -> Problem | None:
    return Problem(row.error_code, row.error_message) if row.error_code else None


def meta_column(meta: Mapping[str, Any] | None) -> str | None:
    return msgspec.json.encode(as_json_values(meta), order="sorted").decode() if meta else None


def as_json_values(value: Any) -> Any:
    """With its text printable. What JSON has no type for becomes text."""
    # NumPy's numbers and arrays, as the rows of a data frame hold them. Its times would become integers.
    if getattr(getattr(value, "dtype", None), "kind", "M") not in "mM":
        value = value.tolist()
    if isinstance(value, Mapping):
        return {printable(str(key)): as_json_values(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json_values, value))
    if isinstance(value, float):
        return float(value)
    return value if value is None or isinstance(value, int) else printable(str(value))


def meta_of(column: str | None) -> dict[str, Any]:
    return msgspec.json.decode(column, type=dict[str, Any]) if column else {}


@functools.lru_cache(256)
def joined_changes(earlier: str | None, later: str | None) -> str | None:
    """Two changes of metadata as one."""
    return meta_column(meta_of(earlier) | meta_of(later)) if earlier and later else earlier or later


@functools.lru_cache(256)
def merged_meta(column: str | None, change: str | None) -> str | None:
    """Metadata merges by key. A key that is given as null or as empty text is removed."""
    if not change:
        return column
    given = meta_of(change)
    return meta_column(
        {
            key: value
            for key, value in (meta_of(column) | given).items()
            if given.get(key, 0) not in (None, "")
        }
    )


def output_of(packed: bytes, vectors: bytes | None = None, artifact_key: str | None = None) -> Output:
    """For planning, an artifact has no data and its key as its suffix. `prepare` fetches the data."""
    output = codec.decode(packed, Output)
    output.vectors = vectors
    output.artifact = Artifact(b"", artifact_key) if artifact_key else None
    return output


def properties_of(column: bytes | None) -> Properties:
    return codec.decode(column, Properties) if column else UNKNOWN


def printable(text: str | bytes) -> str:
    """Text that any database and terminal takes: a NUL, or a byte that is not UTF-8, becomes `\\xNN`."""
    return os.fsencode(text).decode(errors="backslashreplace").replace("\0", "\\x00")


def unescaped(name: bytes) -> bytes:
    """Undoes `printable` for a source's name."""
    return re.sub(rb"\\x([89a-f][0-9a-f])", lambda escape: bytes.fromhex(escape[1].decode()), name)
