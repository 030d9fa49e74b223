"""The part of the client that corrects, clears and forgets results."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tidemill.client.local.base import Source
from tidemill.client.local.results import Reading
from tidemill.jobs.job import Job
from tidemill.sources.walk import resolve
from tidemill.store.purge import purge_artifacts

if TYPE_CHECKING:
    from tidemill.datatypes.http_messages import Cleared
    from tidemill.upkeep.corrections import Correction


class Amending(Reading):
    def refuse_duplicate(self, copy: Source, original: Source) -> list[Job]:
        """Keep these apart for good, for this tenant. Wait for the jobs that compute the copy afresh."""
        from tidemill.upkeep.refusals import refuse

        hashes = self.result(copy).sha256, self.result(original).sha256
        job_ids, unused_keys = self._producer.commit(lambda tx: refuse(tx, self.tenant, *hashes))
        purge_artifacts(self._store, unused_keys)
        return [self.job(job_id) for job_id in job_ids]

    def correct(
        self,
        source: Source | int,
        text: str,
        *,
        page: int | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> list[Job]:
        """Replace the text of a page, or of `start` to `end` seconds, in every source with these bytes.

        `source` may be an item's id. Rows and words change at once; the jobs returned embed the new text.
        """
        from tidemill.datatypes.media_info import Part
        from tidemill.upkeep.corrections import correct, item_named

        if not isinstance(source, int):
            source = item_named(self._store, self.tenant, resolve(source, must_exist=False))
        place = Part(page=1 if page is None and start is None else page, start=start, end=end)
        return [self.job(job_id) for job_id in correct(self._producer, self.tenant, source, place, text)]

    def withdraw_correction(self, correction_id: int) -> list[Job]:
        from tidemill.upkeep.corrections import withdraw

        return [self.job(job_id) for job_id in withdraw(self._producer, self.tenant, correction_id)]

    def corrections(self) -> "Iterator[Correction]":
        """Each with the text that it replaced, so that it serves as a training pair."""
        from tidemill.upkeep.corrections import listing

        return listing(self._store, self.tenant)

    def clear(self, sha256: str, *, reprocess: bool = False) -> "Cleared":
        """Drop a content's results, and those reused from them. With `reprocess`, new jobs compute them."""
        from tidemill.upkeep.clear import clear

        hashed = bytes.fromhex(sha256)
        return self._producer.commit(lambda tx: clear(tx, self.tenant, hashed, reprocess=reprocess))

    def forget(self, *sources: Source) -> int:
        """Remove these sources, or whole folders of them, and all that only they used. Returns how many."""
        from tidemill.sources.names import source_names
        from tidemill.upkeep.forget import forget

        with self._store.read() as tx:
            names = source_names(tx, self.tenant, sources)
        return forget(self._store, self.tenant, names) if names else 0
