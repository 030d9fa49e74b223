"""Results that are kept apart for a tenant which has refused a pair.

A shared result obeys nobody's refusals, so that one tenant's word changes nothing for another. Where it is,
or may yet become, a copy that the tenant has refused, the tenant gets a result under a key of its own.
"""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select

from tidemill.reuse.origins import refused_origins
from tidemill.store.database import Transaction
from tidemill.store.schema.core import results


class Wanted(NamedTuple):
    """A result, for an item with the content `sha256`."""

    sha256: bytes
    input_hash: bytes
    recipe_id: int


def own_hashes(tx: Transaction, tenant: str, wanted: Collection[Wanted]) -> dict[Wanted, bytes]:
    """The tenant's own input hashes, for those of these that no shared result can serve."""
    own = {one: hashlib.sha256(one.input_hash + tenant.encode()).digest() for one in wanted}
    current = select(*results.c["input_hash", "recipe_id", "status", "copy_of"]).filter_by(superseded_at=None)
    found = tx.among(current, results.c.input_hash, {*own.values(), *(one.input_hash for one in wanted)})
    known = {(row.input_hash, row.recipe_id): row for row in found}
    shared = {
        one: row.copy_of
        for one in wanted
        if (own[one], one.recipe_id) not in known
        and (row := known.get((one.input_hash, one.recipe_id)))
        and row.status != "pending"
    }
    refused = refused_origins(tx, tenant, {(one.sha256, origin) for one, origin in shared.items() if origin})
    return {one: own[one] for one in wanted if one not in shared or (one.sha256, shared[one]) in refused}
