"""Pairs that a tenant has said are not duplicates. Proofs are shared, so families part only in its eyes."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import select

from tidemill.store.database import Transaction
from tidemill.store.queries.copies import families_of, members_of
from tidemill.store.schema.reuse import copies, refusals

Pair = tuple[bytes, bytes]


def refusals_of(tx: Transaction, tenant: str) -> list[Pair]:
    own = select(*refusals.c["copy", "original"]).filter_by(tenant=tenant)
    return [(copy, original) for copy, original in tx.rows(own)]


def record_refusal(tx: Transaction, tenant: str, copy: bytes, original: bytes) -> None:
    if (copy, original) not in refusals_of(tx, tenant):
        tx.insert(refusals, [{"tenant": tenant, "copy": copy, "original": original}])


def disputed_by(tx: Transaction, tenant: str) -> set[bytes]:
    """The files that the tenant has refused, and all that are proven to be the same as those."""
    return set(_kin(tx, {sha256 for pair in refusals_of(tx, tenant) for sha256 in pair}))


def families_for(tx: Transaction, tenant: str, hashes: Collection[bytes]) -> dict[bytes, bytes]:
    """These files and their kin, each with its family as the tenant sees it."""
    family = _kin(tx, hashes)
    within = defaultdict(list)
    for copy, original in refusals_of(tx, tenant):
        if copy in family and family[copy] == family.get(original):
            within[family[copy]].append((copy, original))
    for root, refused in within.items():
        family |= _parted(tx, root, refused)
    return family


def refused_among(tx: Transaction, tenant: str, pairs: Collection[Pair]) -> set[Pair]:
    """A refusal holds between whole families, or another copy would stand in for the refused one."""
    refused = refusals_of(tx, tenant)
    family = families_for(tx, tenant, {sha256 for pair in (*pairs, *refused) for sha256 in pair})
    apart = {frozenset((family[copy], family[original])) for copy, original in refused}
    return {(one, other) for one, other in pairs if frozenset((family[one], family[other])) in apart}


def _kin(tx: Transaction, hashes: Collection[bytes]) -> dict[bytes, bytes]:
    return members_of(tx, set(families_of(tx, hashes).values()))


def _parted(tx: Transaction, root: bytes, refused: Sequence[Pair]) -> dict[bytes, bytes]:
    """A family put together again, without whatever would join a refused pair."""
    origins = dict(tx.rows(select(*copies.c["sha256", "origin"]).filter_by(family=root)))
    # An origin that has been forgotten still links its copies to the rest.
    origins |= dict.fromkeys(set(origins.values()) - origins.keys() - {root}, root)
    family = {sha256: sha256 for sha256 in (root, *origins)}
    members = {sha256: [sha256] for sha256 in family}
    leaving = {copy for copy, _ in refused}
    for copy in sorted(origins, key=lambda one: (one in leaving, one)):
        own, joined = family[copy], family[origins[copy]]
        if all({family[one], family[other]} != {own, joined} for one, other in refused):
            family |= dict.fromkeys(members[own], joined)
            members[joined] += members.pop(own)
    return family
