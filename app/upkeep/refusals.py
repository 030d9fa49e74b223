"""A tenant's word that two files are not duplicates, which outranks any proof for that tenant."""

from sqlalchemy import select

from tidemill.errors import UsageError
from tidemill.jobs import control
from tidemill.jobs.recompute import withdraw_items
from tidemill.reuse.origins import refused_origins
from tidemill.store.database import Transaction
from tidemill.store.queries.changes import note_families
from tidemill.store.queries.refusals import disputed_by, record_refusal
from tidemill.store.queries.unused_results import drop_unneeded_results
from tidemill.store.schema.core import contents, items, needs, results, sources


def refuse(
    tx: Transaction, tenant: str, copy: str | None, original: str | None
) -> tuple[list[int], set[str]]:
    """For good, by SHA-256. What either took from the other is computed afresh.

    Returns the jobs that do so, and the keys of artifacts to purge.
    """
    if not (copy and original):
        raise UsageError("One of these two has not been read yet. Ingest it first.")
    one, other = bytes.fromhex(copy), bytes.fromhex(original)
    if one == other:
        raise UsageError("These two hold the very same bytes, so they cannot be told apart.")
    record_refusal(tx, tenant, one, other)
    note_families(tx, [one], tenant)
    doubtful = (
        select(*results.c["id", "copy_of", "status", "kept_for"], contents.c.sha256)
        .add_columns(items.c.id.label("item_id"))
        .select_from(contents)
        .join(items, items.c.content_id == contents.c.id)
        .join(sources, sources.c.id == items.c.source_id)
        .join(needs, needs.c.item_id == items.c.id)
        .join(results, results.c.id == needs.c.result_id)
        .where(
            sources.c.tenant + "" == tenant, results.c.copy_of.is_not(None) | (results.c.status == "pending")
        )
    )
    taken = tx.among(doubtful, contents.c.sha256, disputed_by(tx, tenant))
    barred = refused_origins(tx, tenant, {(row.sha256, row.copy_of) for row in taken if row.copy_of})
    refused = [row for row in taken if (row.sha256, row.copy_of) in barred]
    # A shared result that is pending may yet become a copy.
    redone = refused + [row for row in taken if row.status == "pending" and not row.kept_for]
    control.supersede(tx, [row.id for row in refused if row.kept_for])
    return withdraw_items(tx, {row.item_id for row in redone}), drop_unneeded_results(
        tx, {row.id for row in refused}
    )
