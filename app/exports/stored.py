"""Reads an export from the store, a page to a transaction, so that a slow reader holds nothing open."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, BinaryIO

from sqlalchemy import select

from tidemill.exports.export import Export, Selection
from tidemill.exports.records import Layout, Record, Removal
from tidemill.exports.tables import TABLES
from tidemill.store import carried, changes
from tidemill.store.chunks import CHUNKED_ITEMS, Chunk, ChunkReader
from tidemill.store.columns import printable
from tidemill.store.database import Transaction
from tidemill.store.refusals import families_for
from tidemill.store.rows import newest_rows, rows_of_job, rows_of_sources
from tidemill.store.step_columns import columns_of
from tidemill.store.store import Store
from tidemill.store.tables import items, sources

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
            return chain(self._changed_rows(turned=False), self._changed_rows(turned=True))
        if job is None:
            return newest_rows(self._store, self._tenant, vectors=vectors, unique=unique)
        return rows_of_job(self._store, job, vectors=vectors, unique=unique)

    def _changed_page(self, tx: Transaction, last: Any, limit: int, *, turned: bool = False) -> Sequence[Any]:
        return changes.changed_page(tx, self._tenant, self._after, self._through, last, limit, turned=turned)

    def _changed_rows(self, *, turned: bool) -> Iterator[Record]:
        last = None
        while True:
            with self._store.read() as tx:
                page = self._changed_page(tx, last, _PAGE_SOURCES, turned=turned)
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
        for _, family, chunks in self._chunks_by_source():
            has_sources = True
            if family not in shown and (first := next(chunks, None)):
                has_chunks = True
                if family:
                    shown.add(family)
                yield first
                yield from chunks
        if has_sources and not has_chunks:
            steps = "embed-text" if self.selection.vectors else "chunk, which needs no model, or embed-text"
            log.warning("No source has chunks yet. Ingest again with the step %s.", steps)

    def _chunks_by_source(self) -> Iterator[tuple[Any, bytes | None, Iterator[Chunk]]]:
        """With `unique`, each source comes with its family of copies."""
        reader = ChunkReader(vectors=self.selection.vectors)
        last, limit = None, 16
        while True:
            with self._store.read() as tx:
                page, found = _within_bounds(*self._sources(tx, last, limit))
                chunks = reader.read(tx, found)
                held = {item.source_id: item.sha256 for item in found} if self.selection.unique else {}
                family = families_for(tx, self._tenant, set(held.values()))
            if not page:
                return
            last, limit = page[-1], min(2 * len(page), _PAGE_SOURCES)
            for source in page:
                key = source[0]
                yield source, family[held[key]] if key in held else None, chunks.get(key, iter(()))

    def _sources(self, tx: Transaction, last: Any, limit: int) -> tuple[Sequence[Any], Sequence[Any]]:
        """The next sources, each with its id first, and the items that hold their chunks."""
        page: Sequence[Any]
        if self.selection.job is not None:
            own = select(items.c.source_id, items.c.id)
            page = carried.page(tx, self.selection.job, own, last and last.id, limit)
            return page, tx.among(CHUNKED_ITEMS, items.c.id, [one.id for one in page])
        if self._after:
            page = self._changed_page(tx, last, limit)
        else:
            present = select(sources.c.id).filter_by(tenant=self._tenant, gone=None)
            page = tx.rows(present.where(sources.c.id > (last.id if last else 0)).order_by("id").limit(limit))
        # As in search: a run of other steps hides no chunk, and a reindex takes over only when it is whole.
        return page, tx.among(CHUNKED_ITEMS.where(items.c.live), items.c.source_id, [one[0] for one in page])


def _within_bounds(page: Sequence[Any], found: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    sizes = {item[1]: item[-1] for item in found}
    total = 0
    for count, source in enumerate(page, 1):
        if (total := total + sizes.get(source[0], 0)) > _PAGE_BYTES:
            kept = {one[0] for one in page[:count]}
            return page[:count], [item for item in found if item.source_id in kept]
    return page, found
