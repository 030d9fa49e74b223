"""An index of what results name. It is derived data, and like a result it belongs to no source or tenant."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import select

from tidemill.datatypes.mentions import INVOICE, Mention
from tidemill.store.columns import output_of
from tidemill.store.database import Transaction
from tidemill.store.queries.records import HOLDS, is_tenants
from tidemill.store.schema.core import needs, outputs, results, sources
from tidemill.store.schema.indexes import mentions

_IS_MADE = (needs.c.result_id == mentions.c.result_id) & HOLDS & (sources.c.id == outputs.c.source_id)


def shown_to(tenant: str, *columns: Any) -> Any:
    """A query on the mentions that the tenant's sources make now."""
    return select(*columns).where(_IS_MADE, is_tenants(tenant))


def add(tx: Transaction, found: Iterable[tuple[int, Sequence[Mention]]]) -> None:
    rows = [{"result_id": result_id} | msgspec.structs.asdict(one) for result_id, own in found for one in own]
    tx.insert(mentions, rows)


def remove(tx: Transaction, result_ids: Collection[int]) -> None:
    tx.among(mentions.delete(), mentions.c.result_id, result_ids)


def sharing_an_invoice(tx: Transaction, source_ids: Collection[int]) -> set[int]:
    """The sources whose `same_as` may name one of these."""
    is_invoice = mentions.c.type == INVOICE
    if not (source_ids and tx.first(select(mentions.c.result_id).where(is_invoice).limit(1))):
        return set()
    made = select(sources.c.id, sources.c.tenant, mentions.c.key).where(_IS_MADE, is_invoice)
    own = {(one.tenant, one.key) for one in tx.among(made, sources.c.id, source_ids)}
    others = tx.among(made, mentions.c.key, {key for _, key in own})
    return {one.id for one in others if (one.tenant, one.key) in own}


def mismatches(tx: Transaction, pages: Iterator[Sequence[Any]]) -> list[int]:
    """The results whose mentions the index lacks or holds in vain. `pages` are those that are done."""
    indexed = set(tx.scalars(select(mentions.c.result_id).distinct()))
    wrong: set[int] = set()
    for page in pages:
        ids = {result.id for result in page}
        held = {tuple(row) for row in tx.among(select(mentions), mentions.c.result_id, ids & indexed)}
        expected = {(row.id, *msgspec.structs.astuple(one)) for row in page for one in _named(row.output)}
        wrong |= {row[0] for row in held ^ expected}
        indexed -= ids
    return sorted(wrong | indexed)


def rebuild(tx: Transaction, result_ids: Collection[int]) -> None:
    remove(tx, result_ids)
    done = tx.among(select(results.c.id, results.c.output).filter_by(status="done"), results.c.id, result_ids)
    add(tx, [(result_id, _named(output)) for result_id, output in done])


def _named(output: bytes | None) -> Sequence[Mention]:
    # A result that cannot be read is a finding of its own.
    with suppress(msgspec.DecodeError):
        return output_of(output or b"").mentions
    return ()
