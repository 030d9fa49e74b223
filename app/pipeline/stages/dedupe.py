"""The stage that spares the model any input that it has seen in another guise.

A twin gives the model the very same input: a file with other metadata, or a page that is in another file too.
A picture that was scaled or compressed again needs a proof, for which its step must opt in.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import WHOLE
from tidemill.pipeline.execution.context import Commit, StageRun, step_of
from tidemill.reuse.origins import ORIGINS, Copy, contents_read, follow, impatient_among, may_follow
from tidemill.sources.content_lookup import Gone, examined
from tidemill.store.database import Transaction
from tidemill.store.queries import copies
from tidemill.store.queries.changes import note_families
from tidemill.store.queries.copies import SAME_INPUT, CopyLink
from tidemill.store.schema.core import jobs, results
from tidemill.store.store import Store


def dedupe(run: StageRun) -> Commit:
    batch = run.batch
    with run.store.read() as tx:
        step = step_of(tx, batch)
        # A job with --force takes nothing from others.
        prepared = tx.rows(
            select(results.c.id, results.c.fingerprint)
            .filter_by(batch_id=batch.id, copy_of=None)
            .join(jobs, jobs.c.id == results.c.job_id)
            .where(results.c.fingerprint.is_not(None), jobs.c.stale_through == 0)
        )
        impatient = impatient_among(tx, batch.id)
        found = _twins(tx, batch, prepared, impatient)
    links = _whole_twins(run.store, found)
    if step.reuses_copies:
        from tidemill.pipeline.execution.picture_reuse import proven_copies

        twins = {twin.result_id for twin in found}
        proven, more = proven_copies(run, {result.id for result in prepared} - twins, twins, impatient)
        # A twin of a proven copy is queued again, and then proven for itself.
        found, links = found + proven, links + more

    def commit(tx: Transaction) -> None:
        follow(tx, batch.id, found)
        copies.record(tx, links)
        note_families(tx, {link.copy for link in links})

    return commit


def _twins(tx: Transaction, batch: Any, prepared: Sequence[Any], impatient: Collection[int]) -> list[Copy]:
    fingerprints = {result.fingerprint for result in prepared}
    seen = tx.among(ORIGINS.add_columns(results.c.fingerprint), results.c.fingerprint, fingerprints)
    originals: dict[tuple[bytes, bool], int] = {}
    # Done, then past this stage, then the oldest: two batches that see each other agree on the original.
    for result in sorted(seen, key=lambda one: (one.stage is not None, one.stage == "dedupe", one.id)):
        for is_impatient in (False, True):
            if result.recipe_id == batch.recipe_id and may_follow(result, batch.id, is_impatient):
                originals.setdefault((result.fingerprint, is_impatient), result.id)
    return [
        Copy(result_id, original, SAME_INPUT)
        for result_id, fingerprint in prepared
        if (original := originals.get((fingerprint, result_id in impatient), result_id)) != result_id
    ]


def _whole_twins(store: Store, twins: Sequence[Copy]) -> list[CopyLink]:
    """A model may read a shrunken input, so files are the same only if their own pixels or samples say so."""
    if not twins:
        return []
    with store.read() as tx:
        read = contents_read(tx, {result_id for twin in twins for result_id in twin[:2]})
        whole = {
            result_id: one.sha256
            for result_id, one in read.items()
            if one.kind in ("image", "audio") and one.part == codec.encode(WHOLE)
        }
        family = copies.families_of(tx, set(whole.values()))
    links = []
    for copy, origin in ((whole.get(twin.result_id), whole.get(twin.origin_id)) for twin in twins):
        if copy and origin and family[copy] == copy != family[origin]:
            from tidemill.reuse.whole_files import prove_file

            with suppress(Gone):
                if evidence := examined(store, prove_file, origin, copy):
                    links.append(CopyLink(copy, origin, evidence.as_json()))
    return links
