"""Deletes results that nothing needs, with what is derived from them."""

from collections.abc import Collection

from sqlalchemy import exists, select

from tidemill.store import words
from tidemill.store.columns import output_of
from tidemill.store.database import Transaction
from tidemill.store.queries import mentions
from tidemill.store.schema.core import needs, recipes, results

_UNNEEDED = (
    select(*results.c["id", "output", "artifact"], recipes.c.gives_text)
    .join(recipes, recipes.c.id == results.c.recipe_id)
    .where(~exists().where(needs.c.result_id == results.c.id))
)


def drop_unneeded_results(tx: Transaction, result_ids: Collection[int]) -> set[str]:
    """Returns their artifacts' keys, for `purge_artifacts`."""
    dropped = tx.among(_UNNEEDED, results.c.id, result_ids)
    for result in dropped:
        if result.gives_text and result.output:
            words.remove(tx, result.id, output_of(result.output))
    mentions.remove(tx, [result.id for result in dropped])
    tx.among(results.delete(), results.c.id, [result.id for result in dropped])
    return {result.artifact for result in dropped if result.artifact}
