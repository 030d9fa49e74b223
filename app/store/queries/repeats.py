"""Invoices with the same vendor, date and total. That depends on other sources, so no result holds it."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec
from sqlalchemy import func

from tidemill.datatypes.mentions import INVOICE
from tidemill.datatypes.results import Output
from tidemill.store.columns import printable
from tidemill.store.database import Transaction
from tidemill.store.queries.mentions import shown_to
from tidemill.store.schema.core import sources
from tidemill.store.schema.indexes import mentions

_MOST_NAMED = 20


class Repeat(msgspec.Struct, frozen=True):
    """One invoice that several sources hold."""

    vendor: str
    date: str
    total: float
    sources: list[str]


def flag_repeats(tx: Transaction, tenant: str, outputs: Iterable[tuple[int, Output]]) -> None:
    """Give each of these outputs, which come with their source's id, the other sources with its invoice."""
    invoices = [(one.key, *pair) for pair in outputs for one in pair[1].mentions if one.type == INVOICE]
    holders = _holders(tx, tenant, {key for key, *_ in invoices}) if invoices else {}
    for key, source_id, output in invoices:
        others = [name for one, name, _ in holders.get(key, [])[: _MOST_NAMED + 1] if one != source_id]
        output.data["same_as"] = others[:_MOST_NAMED]


def repeats(tx: Transaction, tenant: str) -> list[Repeat]:
    keys = shown_to(tenant, mentions.c.key).where(mentions.c.type == INVOICE).group_by(mentions.c.key)
    found = []
    repeated = tx.scalars(keys.having(func.count(sources.c.id.distinct()) > 1))
    for key, holders in sorted(_holders(tx, tenant, repeated).items()):
        date, total, _ = key.split(" ", 2)
        found.append(Repeat(holders[0][2], date, float(total), [name for _, name, _ in holders]))
    return found


def _holders(tx: Transaction, tenant: str, keys: Iterable[str]) -> dict[str, list[tuple[int, str, str]]]:
    """For each key, in the order of ingesting: a source's id, its name, and how it spells the vendor."""
    query = shown_to(tenant, mentions.c.key, sources.c.id, sources.c.name, mentions.c.spelling)
    found: dict[str, dict[int, tuple[int, str, str]]] = defaultdict(dict)
    for key, source_id, name, vendor in tx.among(
        query.where(mentions.c.type == INVOICE), mentions.c.key, keys
    ):
        found[key][source_id] = source_id, printable(name), vendor
    return {key: sorted(holders.values()) for key, holders in found.items()}
