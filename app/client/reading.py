"""The part of the client that gives results."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from tidemill.client.base import ClientBase, Source
from tidemill.errors import NotFound
from tidemill.exports import Export, Selection
from tidemill.pipeline.intake import source_key
from tidemill.pipeline.walk import resolve
from tidemill.store import artifacts, pages
from tidemill.store.columns import unescaped
from tidemill.store.rows import Row, newest_rows


class Reading(ClientBase):
    def results(self, *, vectors: bool = False, unique: bool = False) -> Iterator[Row]:
        """The newest row of each source. With `unique`, only the first of any exact or verified copies."""
        if unique:
            self._verify_copies()
        return newest_rows(self._store, self.tenant, vectors=vectors, unique=unique)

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
        from tidemill.duplicates.verified import verify_all

        verify_all(self._store, self.tenant)

    def result(self, source: Source, *, vectors: bool = False) -> Row:
        """The newest row of one source, named as it was ingested or as rows show it."""
        name = resolve(source, must_exist=False)
        for spelling in dict.fromkeys((name, unescaped(name))):
            for row in newest_rows(
                self._store, self.tenant, vectors=vectors, key=source_key(self.tenant, spelling)
            ):
                return row
        raise NotFound(f"{os.fspath(source)} has not been ingested here.")

    def item(self, item_id: int, *, vectors: bool = False) -> pages.Item:
        return pages.one(self._store, self.tenant, item_id, vectors=vectors)

    def items(self, *, job: int | None = None, source: Source | None = None, **paging: Any) -> pages.Page:
        """A page of a job's items or of each source's newest. `paging` is as `store.pages.page` takes it."""
        job = None if job is None else self.job(job).id
        if source is None:
            return pages.page(self._store, self.tenant, job=job, **paging)
        name = resolve(source, must_exist=False)
        for key in (source_key(self.tenant, spelling) for spelling in (name, unescaped(name))):
            if (page := pages.page(self._store, self.tenant, job=job, source_key=key, **paging)).items:
                break
        return page

    def known(self, hashes: Iterable[str]) -> set[str]:
        """Those of these SHA-256 hashes whose bytes this tenant has ingested or uploaded."""
        from tidemill.pipeline.uploads import known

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
