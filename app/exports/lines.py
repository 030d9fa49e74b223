"""JSON Lines."""

from collections.abc import Iterable
from typing import Any, BinaryIO

import msgspec

from tidemill.exports.records import UPSERT, Layout, Record, Removal
from tidemill.store.queries.rows import Row

# Valid in JSON as they are, but many programs take them for line ends.
_LINE_ENDS = [(character.encode(), rb"\u%04x" % ord(character)) for character in "\x85\u2028\u2029"]


def write_jsonl(records: Iterable[Record], file: BinaryIO, layout: Layout) -> None:
    for record in records:
        file.write(json_line(_fields(record, layout)))


def json_line(value: object) -> bytes:
    line = msgspec.json.encode(value)
    if not line.isascii():
        for character, escape in _LINE_ENDS:
            line = line.replace(character, escape)
    return line + b"\n"


def _fields(record: Record, layout: Layout) -> dict[str, Any]:
    fields = msgspec.structs.asdict(record)
    if isinstance(record, Removal):
        return fields
    if isinstance(record, Row):
        outputs = fields.pop("outputs")
        fields |= {step: output for step, output in outputs.items() if step not in fields}
    elif (vector := fields.pop("vector")) or layout.vectors:
        # As it is, a view of memory would be written in base64.
        fields["vector"] = vector.tolist() if isinstance(vector, memoryview) else vector
    return {"op": UPSERT} | fields if layout.changes else fields
