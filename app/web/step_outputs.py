"""What an item's steps gave besides text and labels, for the steps that have no view of their own."""

from collections.abc import Iterator
from typing import Any

import msgspec

from tidemill.store.queries.rows import Row

_SHOWN_ELSEWHERE = (
    "parse",
    "ocr",
    "transcribe",
    "scenes",
    "chunk",
    "embed-text",
    "embed-image",
    "label",
    "thumbnail",
    "minutes-notes",
    "minutes",
)
_MOST_RECORDS = 200
_MOST_CHARACTERS = 200_000


class StepOutput(msgspec.Struct):
    step: str
    # Each value as text.
    records: list[dict[str, str]]
    # Whether an export holds more.
    is_cut: bool


def step_outputs(row: Row) -> list[StepOutput]:
    found = (_shown(step, row.entries(step)) for step in row.outputs if step not in _SHOWN_ELSEWHERE)
    return [output for output in found if output.records]


def _flattened(entry: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """An object's fields stand beside the others."""
    for key, value in entry.items():
        if value and isinstance(value, dict):
            yield from ((f"{key}.{inner}", one) for inner, one in value.items())
        else:
            yield key, value


def _shown(step: str, entries: list[dict[str, Any]]) -> StepOutput:
    records, room = [], _MOST_CHARACTERS
    for entry in entries[:_MOST_RECORDS]:
        record = {}
        for key, value in _flattened(entry):
            if room > 0:
                text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
                record[key] = text[:room]
                room -= len(key) + len(text)
        records += [record] if record else []
    return StepOutput(step, records, room <= 0 or len(entries) > _MOST_RECORDS)
