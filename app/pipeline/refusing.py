"""A user's word that two files are not duplicates, which outranks any proof."""

from sqlalchemy import select

from tidemill.errors import UsageError
from tidemill.pipeline import control
from tidemill.pipeline.origins import Copy, without_refused
from tidemill.store.changes import note_families
from tidemill.store.copies import SAME_INPUT, record_refusal
from tidemill.store.database import Transaction
from tidemill.store.tables import contents, items, needs, results, sources
from tidemill.store.visibility import is_searchable


def refuse(tx: Transaction, tenant: str, copy: str | None, original: str | None) -> list[int]:
    """For good, by SHA-256. What either took from the other is computed afresh, by the jobs returned."""
    if not (copy and original):
        raise UsageError("One of these two has not been read yet. Ingest it first.")
    one, other = bytes.fromhex(copy), bytes.fromhex(original)
    if one == other:
        raise UsageError("These two hold the very same bytes, so they cannot be told apart.")
    note_families(tx, [one])
    record_refusal(tx, one, other)
    taken = tx.rows(
        select(*results.c["id", "copy_of"], items.c.id.label("item_id"), items.c.job_id)
        .add_columns(is_searchable(tenant).label("is_current"))
        .select_from(contents)
        .join(items, items.c.content_id == contents.c.id)
        .join(sources, sources.c.id == items.c.source_id)
        .join(needs, needs.c.item_id == items.c.id)
        .join(results, results.c.id == needs.c.result_id)
        .where(contents.c.sha256.in_((one, other)), results.c.copy_of.is_not(None))
    )
    allowed = without_refused(tx, [Copy(row.id, row.copy_of, SAME_INPUT) for row in taken])
    refused = {row.id for row in taken} - {kept.result_id for kept in allowed}
    # One that still waits for its original is queued again.
    waiting = results.update().filter_by(status="pending").values(batch_id=None, copy_of=None)
    tx.among(waiting, results.c.id, refused)
    tx.among(results.update().filter_by(status="done").values(superseded_at=tx.now), results.c.id, refused)
    redone = [row for row in taken if row.id in refused and row.is_current]
    control.redo(tx, sorted({row.item_id for row in redone}))
    return sorted({row.job_id for row in redone})
