"""An export from a server. It has the methods of any `Export`."""

import shutil
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec

from tidemill.client.http.connection import Connection, row_of
from tidemill.exports import Export, Removal, Selection
from tidemill.exports.records import UPSERT, Record
from tidemill.store.queries.chunks import Chunk

if TYPE_CHECKING:
    import pyarrow


class RemoteExport(Export):
    def __init__(self, connection: Connection, selection: Selection) -> None:
        selection.check()
        self._connection, self._query = connection, selection._asdict()
        # Taken before any record, so that a change in between comes twice rather than never.
        has_cursor = selection.job is None
        cursor = connection.get("/export/cursor", str, since=selection.since) if has_cursor else None
        super().__init__(selection, cursor)

    def __iter__(self) -> Iterator[Record]:
        for line in self._connection.lines("/export", **self._query):
            fields: dict[str, Any] = msgspec.json.decode(line)
            op: Any = UPSERT if self.selection.since is None else fields.pop("op")
            if op != UPSERT:
                yield Removal(op, fields["source"])
            else:
                yield msgspec.convert(fields, Chunk) if self.selection.chunks else row_of(fields)

    def arrow(self) -> "pyarrow.RecordBatchReader":
        import pyarrow

        def schema_and_batches() -> Iterator[Any]:
            with self._connection.stream("/export", format="arrow", **self._query) as response:
                reader = pyarrow.ipc.open_stream(response)
                yield reader.schema
                yield from reader

        stream = schema_and_batches()
        return pyarrow.RecordBatchReader.from_batches(next(stream), stream)

    def _write(self, file: BinaryIO, format: str) -> None:
        with self._connection.stream("/export", format=format, **self._query) as response:
            shutil.copyfileobj(response, file)
