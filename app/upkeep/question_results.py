"""Keeps and drops what questions have computed."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import exists, select

from tidemill.datatypes import codec
from tidemill.datatypes.results import Output, Recipe
from tidemill.pipeline.stages.store import Settled, settle
from tidemill.pipeline.state.recipes import recipe_id
from tidemill.steps.registry import step_for
from tidemill.store.database import Transaction
from tidemill.store.queries.deletions import log_deletion
from tidemill.store.queries.questions import NO_ITEM
from tidemill.store.queries.unused_results import drop_unneeded_results
from tidemill.store.schema.core import needs, results
from tidemill.store.schema.questions import asked, cached_answers
from tidemill.store.schema.service import uploads

KEPT_SECONDS = 30 * 86400
_UNCLAIMED = select(results.c.id).where(~exists().where(asked.c.result_id == results.c.id))


class Computed(NamedTuple):
    name: bytes
    sha256: bytes
    recipe: Recipe
    input_hash: bytes
    output: Output


def keep(
    tx: Transaction,
    tenant: str,
    named: Collection[tuple[bytes, bytes]],
    computed: Sequence[Computed],
    noted: Mapping[bytes, bytes],
) -> None:
    """`named` are names with their hashes, and `noted` are cached answers by key."""
    by_recipe = defaultdict(list)
    for one in computed:
        by_recipe[one.recipe.key()].append(one)
    claims: list[tuple[bytes, bytes, int | None]] = [(name, sha256, None) for name, sha256 in named]
    for group in by_recipe.values():
        ids = _keep_results(tx, group[0].recipe, {one.input_hash: one.output for one in group})
        claims += [(one.name, one.sha256, ids[one.input_hash]) for one in group]
    own = {"tenant": tenant, "created_at": tx.now}
    keyed = {hashlib.sha256(codec.encode((tenant, *claim))).digest(): claim for claim in claims}
    tx.among(asked.delete(), asked.c.key, keyed)
    rows = [
        {"key": key, "name": name, "sha256": sha256, "result_id": id}
        for key, (name, sha256, id) in keyed.items()
    ]
    tx.insert(asked, [own | row for row in rows])
    tx.among(cached_answers.delete(), cached_answers.c.key, noted)
    tx.insert(cached_answers, [own | {"key": key, "value": value} for key, value in noted.items()])
    tx.run(cached_answers.delete().where(cached_answers.c.created_at < tx.now - KEPT_SECONDS))
    expired = asked.delete().where(asked.c.created_at < tx.now - KEPT_SECONDS)
    drop_unclaimed(tx, tx.scalars(expired.returning(asked.c.result_id)))


def forget_asked(tx: Transaction, tenant: str, names: Collection[bytes], hashes: Collection[bytes]) -> None:
    """Any answer may quote them, so all of the tenant's cached answers go."""
    tx.run(cached_answers.delete().filter_by(tenant=tenant))
    log_deletion(tx, tenant, [])
    own = asked.delete().filter_by(tenant=tenant).returning(*asked.c["result_id", "sha256"])
    dropped = tx.among(own, asked.c.name, names) + tx.among(own, asked.c.sha256, hashes)
    drop_unclaimed(tx, [row.result_id for row in dropped])
    # Aged, so that `uploads.clear_unused` deletes the bytes unless something else holds them.
    sent = uploads.update().filter_by(tenant=tenant).values(created_at=0)
    tx.among(sent, uploads.c.sha256, {row.sha256 for row in dropped})


def left_over(tx: Transaction) -> list[int]:
    is_needed = exists().where(needs.c.result_id == results.c.id)
    return tx.scalars(_UNCLAIMED.where(results.c.item_id == NO_ITEM, ~is_needed))


def _keep_results(tx: Transaction, recipe: Recipe, outputs: Mapping[bytes, Output]) -> dict[bytes, int]:
    """A result that a job has queued ends here and now. One that is in a batch is left to that."""
    stored_as = recipe_id(tx, recipe)
    current = select(*results.c["id", "input_hash", "status", "batch_id"]).filter_by(
        recipe_id=stored_as, superseded_at=None
    )
    known = tx.among(current, results.c.input_hash, outputs)
    ids = {row.input_hash: row.id for row in known}
    missing = outputs.keys() - ids.keys()
    new = dict(zip(missing, tx.new_ids(results, len(missing)), strict=True))
    pending = {"recipe_id": stored_as, "status": "pending", "item_id": NO_ITEM, "work": 1}
    tx.insert(results, [pending | {"id": id, "input_hash": hashed} for hashed, id in new.items()])
    queued = {row.input_hash: row.id for row in known if row.status == "pending" and not row.batch_id}
    ends = [Settled(id, outputs[hashed]) for hashed, id in (new | queued).items()]
    settle(tx, ends, step_for(recipe))
    return ids | new


def drop_unclaimed(tx: Transaction, result_ids: Collection[int | None]) -> None:
    found = tx.among(_UNCLAIMED, results.c.id, {one for one in result_ids if one})
    drop_unneeded_results(tx, [result_id for (result_id,) in found])
