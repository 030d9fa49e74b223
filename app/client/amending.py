"""The part of the client that corrects, clears and forgets results."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from tidemill.client.base import Source
from tidemill.client.reading import Reading
from tidemill.errors import SetupError
from tidemill.job import Job
from tidemill.pipeline.walk import resolve

if TYPE_CHECKING:
    from tidemill.corrections import Correction
    from tidemill.messages import Cleared


class Amending(Reading):
    def refuse_duplicate(self, copy: Source, original: Source) -> list[Job]:
        """Keep these apart for good, for this tenant. Wait for the jobs that compute the copy afresh."""
        from tidemill.pipeline.refusing import refuse

        hashes = self.result(copy).sha256, self.result(original).sha256
        job_ids, unused_keys = self._producer.commit(lambda tx: refuse(tx, self.tenant, *hashes))
        for key in unused_keys:
            self._store.storage.delete(key)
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
        from tidemill.corrections import correct, item_named
        from tidemill.media.content import Part

        if not isinstance(source, int):
            source = item_named(self._store, self.tenant, resolve(source, must_exist=False))
        place = Part(page=1 if page is None and start is None else page, start=start, end=end)
        return [self.job(job_id) for job_id in correct(self._producer, self.tenant, source, place, text)]

    def withdraw_correction(self, correction_id: int) -> list[Job]:
        from tidemill.corrections import withdraw

        return [self.job(job_id) for job_id in withdraw(self._producer, self.tenant, correction_id)]

    def corrections(self) -> "Iterator[Correction]":
        """Each with the text that it replaced, so that it serves as a training pair."""
        from tidemill.corrections import listing

        return listing(self._store, self.tenant)

    def clear(self, sha256: str, *, reprocess: bool = False) -> "Cleared":
        """Drop a content's results, and those reused from them. With `reprocess`, new jobs compute them."""
        from tidemill.pipeline.clearing import clear

        hashed = bytes.fromhex(sha256)
        return self._producer.commit(lambda tx: clear(tx, self.tenant, hashed, reprocess=reprocess))

    def forget(self, *sources: Source) -> int:
        """Remove these sources, or whole folders of them, and all that only they used. Returns how many."""
        from tidemill.index.upkeep import purge_indexes
        from tidemill.pipeline.asked import forget_asked, hashes_held, names_asked, names_of
        from tidemill.pipeline.forget import forget, sources_under
        from tidemill.pipeline.source_names import source_names
        from tidemill.pipeline.standing_orders import stop_following
        from tidemill.pipeline.uploads import clear_unused
        from tidemill.store.hot import HotCache

        with self._store.read() as tx:
            names = source_names(tx, self.tenant, sources)
            asked = {name: names_asked(tx, self.tenant, name) for name in names}
            under = (sources_under(tx, self.tenant, name, must_exist=not asked[name]) for name in names)
            found = sorted({one for ids in under for one in ids})
            hashes, asked_names = hashes_held(tx, found), set[bytes]().union(*asked.values())
            count = len(found) + len(asked_names - names_of(tx, found))
        # Before, in case this is interrupted, and after, for a question that began in between.
        with self._store.write() as tx:
            stop_following(tx, self.tenant, names)
            forget_asked(tx, self.tenant, asked_names, hashes)
        forget(self._store, found)
        with self._store.write() as tx:
            forget_asked(tx, self.tenant, asked_names, hashes)
        if asked_names:
            clear_unused(self._store)
        purge_indexes(self._store)
        # Its entries would answer nobody now, but they hold the text.
        with suppress(SetupError):
            HotCache(self._store).flush()
        return count
