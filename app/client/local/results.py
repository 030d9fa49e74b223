"""The part of the client that gives results."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from tidemill.client.local.base import ClientBase, Source
from tidemill.errors import NotFound
from tidemill.exports import Export, Selection
from tidemill.sources.walk import resolve
from tidemill.store import artifacts
from tidemill.store.queries import pages
from tidemill.store.queries.records import source_named
from tidemill.store.queries.rows import Row, records, rows_of_sources


class Reading(ClientBase):
    def results(self, *, vectors: bool = False, unique: bool = False) -> Iterator[Row]:
        """The record of each source. With `unique`, only one of any exact or verified copies."""
        if unique:
            self._verify_copies()
        return records(self._store, self.tenant, vectors=vectors, unique=unique)

    def export(
        self,
        job: int | None = None,
        *,
        chunks: bool = False,
        since: str | None = None,
        vectors: bool = False,
        unique: bool = False,
    ) -> Export:
        """Rows or chunks: of a job, of every source, or of those that changed `since` an export's cursor.

        The first `since` is "start".
        """
        from tidemill.exports.stored import StoredExport

        selection = Selection(None if job is None else self.job(job).id, chunks, since, vectors, unique)
        selection.check()
        if unique:
            self._verify_copies()
        return StoredExport(self._store, self.tenant, selection)

    def _verify_copies(self) -> None:
        from tidemill.reuse.duplicates.verified import verify_all

        verify_all(self._store, self.tenant)

    def result(self, source: Source, *, vectors: bool = False) -> Row:
        """The record of one source, named as it was ingested or as rows show it."""
        for row in rows_of_sources(self._store, self._source_ids(source), vectors=vectors):
            return row
        raise NotFound(f"{os.fspath(source)} has not been ingested here.")

    def _source_ids(self, source: Source) -> list[int]:
        """Its own, or none."""
        with self._store.read() as tx:
            found = source_named(tx, self.tenant, resolve(source, must_exist=False))
        return [found.id] if found else []

    def item(self, item_id: int, *, vectors: bool = False) -> pages.Item:
        return pages.one(self._store, self.tenant, item_id, vectors=vectors)

    def items(self, *, job: int | None = None, source: Source | None = None, **paging: Any) -> pages.Page:
        """A page of a job's items or of the records. `paging` is as `store.pages.page` takes it."""
        job = None if job is None else self.job(job).id
        if source is None:
            return pages.page(self._store, self.tenant, job=job, **paging)
        for source_id in self._source_ids(source):
            return pages.page(self._store, self.tenant, job=job, source_id=source_id, **paging)
        return pages.Page([], None)

    def known(self, hashes: Iterable[str]) -> set[str]:
        """Those of these SHA-256 hashes whose bytes this tenant has ingested or uploaded."""
        from tidemill.sources.uploads import known

        with self._store.read() as tx:
            return {one.hex() for one in known(tx, self.tenant, [bytes.fromhex(one) for one in hashes])}

    def has_artifact(self, key: str) -> bool:
        """Whether one of this tenant's items has it."""
        with self._store.read() as tx:
            return pages.has_artifact(tx, self.tenant, key)

    def artifact(self, key: str) -> bytes:
        """A result's file, such as a thumbnail, by the key in its row."""
        if not self.has_artifact(key):
            raise NotFound(f"There is no artifact {key}. Rows name theirs under the step that made it.")
        return artifacts.use(self._store, key)
