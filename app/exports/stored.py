"""Reads an export from the store, a page to a transaction, so that a slow reader holds nothing open."""

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from tidemill.exports.export import Export, Selection
from tidemill.exports.records import Layout, Record, Removal
from tidemill.exports.tables import TABLES
from tidemill.store.columns import printable
from tidemill.store.database import Transaction
from tidemill.store.queries import changes, job_items
from tidemill.store.queries.chunks import CHUNKED_ITEMS, CHUNKED_RECORDS, Chunk, ChunkReader
from tidemill.store.queries.records import is_tenants
from tidemill.store.queries.refusals import families_for
from tidemill.store.queries.rows import is_there, records, rows_of_job, rows_of_sources
from tidemill.store.queries.step_columns import columns_of
from tidemill.store.schema.core import sources
from tidemill.store.store import Store

if TYPE_CHECKING:
    import pyarrow

log = logging.getLogger("tidemill")

_PAGE_SOURCES = 1000
# Of the sources themselves. Their vectors are several times that.
_PAGE_BYTES = 4 << 20


class StoredExport(Export):
    def __init__(self, store: Store, tenant: str, selection: Selection) -> None:
        self._store, self._tenant = store, tenant
        job, chunks, since, vectors, _ = selection
        # The cursor is taken first, so whatever commits during the export lies after it.
        with store.read() as tx:
            self._after = 0 if since is None else changes.revision_of(tx, tenant, since)
            self._through = changes.latest_revision(tx, tenant)
            cursor = changes.cursor_at(tx, tenant, self._through) if job is None else None
            step_columns = [] if chunks else columns_of(tx, tenant, job)
        super().__init__(selection, cursor)
        self._layout = Layout(chunks, vectors, since is not None, step_columns, cursor)

    def __iter__(self) -> Iterator[Record]:
        for record in self._records():
            if isinstance(record, Chunk) and isinstance(record.vector, memoryview):
                record.vector = record.vector.tolist()
            yield record

    def arrow(self) -> "pyarrow.RecordBatchReader":
        from tidemill.exports.arrow import reader

        return reader(self._records(), self._layout)

    def _write(self, file: BinaryIO, format: str) -> None:
        TABLES[format].write(self._records(), file, self._layout)

    def _records(self) -> Iterator[Record]:
        job, chunks, _, vectors, unique = self.selection
        if chunks:
            return self._changed_chunks() if self._after else self._all_chunks()
        if self._after:
            return self._changed_rows()
        if job is None:
            return records(self._store, self._tenant, vectors=vectors, unique=unique)
        return rows_of_job(self._store, job, vectors=vectors, unique=unique)

    def _changed_page(self, tx: Transaction, last: Any, limit: int) -> Sequence[Any]:
        return changes.changed_page(tx, self._tenant, self._after, self._through, last, limit)

    def _changed_rows(self) -> Iterator[Record]:
        last = None
        while True:
            with self._store.read() as tx:
                page = self._changed_page(tx, last, _PAGE_SOURCES)
            if not page:
                return
            last, shown = page[-1], set()
            for row in rows_of_sources(self._store, [one.id for one in page], vectors=self.selection.vectors):
                shown.add(row.source)
                yield row
            yield from (Removal("delete", name) for one in page if (name := printable(one.name)) not in shown)

    def _changed_chunks(self) -> Iterator[Record]:
        for source, _, chunks in self._chunks_by_source():
            first = next(chunks, None)
            yield Removal("replace" if first else "delete", printable(source.name))
            if first:
                yield first
                yield from chunks

    def _all_chunks(self) -> Iterator[Record]:
        shown: set[bytes] = set()
        has_sources = has_chunks = False
        # Of copies, one whose file is still there goes first.
        for is_last_pass in (False, True) if self.selection.unique else (True,):
            is_any_left = False
            for source, family, chunks in self._chunks_by_source():
                has_sources = True
                if family in shown or not (first := next(chunks, None)):
                    continue
                has_chunks = True
                if not (is_last_pass or is_there(source.name)):
                    is_any_left = True
                    continue
                if family:
                    shown.add(family)
                yield first
                yield from chunks
            if not is_any_left:
                break
        if has_sources and not has_chunks:
            steps = "embed-text" if self.selection.vectors else "chunk, which needs no model, or embed-text"
            log.warning("No source has chunks yet. Ingest again with the step %s.", steps)

    def _chunks_by_source(self) -> Iterator[tuple[Any, bytes | None, Iterator[Chunk]]]:
        """With `unique`, each source comes with its family of copies."""
        reader = ChunkReader(vectors=self.selection.vectors)
        read = reader.of_records if self.selection.job is None else reader.of_items
        last, limit = None, 16
        while True:
            with self._store.read() as tx:
                page, found = _within_bounds(*self._sources(tx, last, limit))
                chunks = read(tx, found)
                held = {one.id: one.sha256 for one in found} if self.selection.unique else {}
                family = families_for(tx, self._tenant, set(held.values()))
            if not page:
                return
            last, limit = page[-1], min(2 * len(page), _PAGE_SOURCES)
            for source in page:
                key = source[0]
                yield source, family[held[key]] if key in held else None, chunks.get(key, iter(()))

    def _sources(self, tx: Transaction, last: Any, limit: int) -> tuple[Sequence[Any], Sequence[Any]]:
        """The next records or items, each with its id first, and those of them that have been read."""
        page: Sequence[Any]
        if self.selection.job is not None:
            page = job_items.page(tx, self.selection.job, CHUNKED_ITEMS, last and last.id, limit)
            return page, page
        if self._after:
            page = self._changed_page(tx, last, limit)
            return page, tx.among(CHUNKED_RECORDS, sources.c.id, [one[0] for one in page])
        ahead = CHUNKED_RECORDS.where(is_tenants(self._tenant), sources.c.id > (last.id if last else 0))
        page = tx.rows(ahead.order_by(sources.c.id).limit(limit))
        return page, page


def _within_bounds(page: Sequence[Any], found: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    sizes = {one[0]: one[4] for one in found}
    total = 0
    for count, source in enumerate(page, 1):
        if (total := total + sizes.get(source[0], 0)) > _PAGE_BYTES:
            kept = {one[0] for one in page[:count]}
            return page[:count], [one for one in found if one[0] in kept]
    return page, found
