"""Which results a copy may be taken from, and how it waits for one that is still being computed.

Such a copy moves into its original's batch, and so ends with it. If that batch is dissolved or the original
fails, the copy is simply queued again. It waits only once, so no original can hold it up for long.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import select

from tidemill.store.database import Transaction
from tidemill.store.queries.copies import Evidence
from tidemill.store.queries.refusals import refused_among
from tidemill.store.schema.core import batches, contents, items, needs, results
from tidemill.store.schema.reuse import refusals, reuses

# Only what a model has computed, or is about to: never a copy of a copy, nor one tenant's own.
ORIGINS = (
    select(*results.c["id", "recipe_id", "batch_id", "error_code"], batches.c.stage)
    .select_from(results)
    .outerjoin(batches, batches.c.id == results.c.batch_id)
    .where(results.c.copy_of.is_(None), results.c.superseded_at.is_(None), results.c.kept_for.is_(None))
    .where((results.c.status == "done") | (batches.c.stage != "prepare"))
)


class Copy(NamedTuple):
    result_id: int
    origin_id: int
    evidence: Evidence


def may_follow(origin: Any, batch_id: int, is_impatient: bool) -> bool:
    return origin.batch_id in (None, batch_id) or not is_impatient


def impatient_among(tx: Transaction, batch_id: int) -> set[int]:
    """The members that were copies once before, and were queued again."""
    query = select(results.c.id).filter_by(batch_id=batch_id).join(reuses, reuses.c.result_id == results.c.id)
    return set(tx.scalars(query))


def contents_read(tx: Transaction, result_ids: Collection[int]) -> dict[int, Any]:
    """For each result, a content that needs it, and which part of that."""
    one_item = select(needs.c.item_id).where(needs.c.result_id == results.c.id).limit(1).correlate(results)
    query = (
        select(results.c.id, *contents.c["sha256", "kind"], needs.c.part)
        .select_from(results)
        .join(needs, (needs.c.result_id == results.c.id) & (needs.c.item_id == one_item.scalar_subquery()))
        .join(items, items.c.id == needs.c.item_id)
        .join(contents, contents.c.id == items.c.content_id)
    )
    return {row.id: row for row in tx.among(query, results.c.id, result_ids)}


def refused_origins(
    tx: Transaction, tenant: str, pairs: Collection[tuple[bytes, int]]
) -> set[tuple[bytes, int]]:
    """Each pair is a content and a result that it would copy. A result of no known content is refused."""
    found = contents_read(tx, {origin for _, origin in pairs})
    hashes = {pair: (pair[0], found[pair[1]].sha256) for pair in pairs if pair[1] in found}
    refused = refused_among(tx, tenant, set(hashes.values()))
    return {pair for pair in pairs if pair not in hashes or hashes[pair] in refused}


def without_refused(tx: Transaction, copies: Sequence[Copy]) -> Sequence[Copy]:
    """Only a result that is kept for one tenant obeys that tenant's refusals."""
    if not (copies and tx.first(select(refusals).limit(1))):
        return copies
    kept = select(*results.c["id", "kept_for"]).where(results.c.kept_for.is_not(None))
    tenants = dict(tx.among(kept, results.c.id, {copy.result_id for copy in copies}))
    read = contents_read(tx, tenants)
    refused: set[Copy] = set()
    for tenant in set(tenants.values()):
        own = [copy for copy in copies if copy.result_id in read and tenants[copy.result_id] == tenant]
        pairs = {copy: (read[copy.result_id].sha256, copy.origin_id) for copy in own}
        barred = refused_origins(tx, tenant, set(pairs.values()))
        refused.update(copy for copy in own if pairs[copy] in barred)
    return [copy for copy in copies if copy not in refused]


def follow(tx: Transaction, batch_id: int, copies: Sequence[Copy]) -> None:
    """Mark the copies whose originals still stand. Other batches have gone on since they were found."""
    if not copies:
        return
    members = set(tx.scalars(select(results.c.id).filter_by(batch_id=batch_id)))
    origins = {row.id: row for row in tx.among(ORIGINS, results.c.id, {copy.origin_id for copy in copies})}
    copies = without_refused(
        tx, [one for one in copies if one.result_id in members and one.origin_id in origins]
    )
    moves = [
        {"copy_of": origin_id, "batch_id": origins[origin_id].batch_id or batch_id, "id": result_id}
        for result_id, origin_id, _ in copies
    ]
    tx.update(results, moves)
    tx.among(reuses.delete(), reuses.c.result_id, [copy.result_id for copy in copies])
    records = [
        {"result_id": result_id, "origin_id": origin_id, "evidence": evidence.as_json()}
        for result_id, origin_id, evidence in copies
    ]
    tx.insert(reuses, records)
