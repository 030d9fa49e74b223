"""Which results an index should hold."""

from typing import Any

from sqlalchemy import ColumnElement, exists, func, select

from tidemill.store.database import Transaction
from tidemill.store.queries.records import HOLDS, IS_IN_A_RECORD
from tidemill.store.schema.core import items, jobs, needs, recipes, results, route_steps
from tidemill.store.switches import keeps_indexes

VECTOR_BYTES = func.length(results.c.vectors)

# A superseded result still answers for the other sources that share it, until they are read again.
_IS_NEEDED = needs.c.result_id == results.c.id
_MAY_ANSWER = (
    results.c.superseded_at.is_(None)
    | exists().where(_IS_NEEDED, HOLDS)
    | exists().where(_IS_NEEDED, items.c.id == needs.c.item_id, items.c.held | items.c.finished_at.is_(None))
)
HAS_VECTORS = exists().where(results.c.recipe_id == recipes.c.id, results.c.vectors.is_not(None))


def between(recipe_id: int, after: int, through: int | None = None) -> ColumnElement[bool]:
    later = (results.c.recipe_id == recipe_id) & results.c.vectors.is_not(None) & (results.c.sequence > after)
    return later if through is None else later & (results.c.sequence <= through)


def members(recipe_id: int, after: int, through: int | None = None) -> Any:
    """Selects each result that a snapshot of this range should hold: its id, and its vectors' size."""
    return select(results.c.id, VECTOR_BYTES).where(between(recipe_id, after, through), _MAY_ANSWER)


def member_bytes(tx: Transaction, recipe_id: int, after: int, through: int | None = None) -> int:
    return int(tx.scalar(members(recipe_id, after, through).with_only_columns(func.sum(VECTOR_BYTES))) or 0)


def indexed_recipes(tx: Transaction) -> list[int]:
    """Those with vectors that answer some tenant's searches, or soon will."""
    if not keeps_indexes(tx):
        return []
    used = select(route_steps.c.recipe_id).join(jobs, jobs.c.id == route_steps.c.job_id)
    used = used.where(~route_steps.c.hidden, jobs.c.finished_at.is_(None) | IS_IN_A_RECORD)
    return tx.scalars(select(recipes.c.id).where(HAS_VECTORS, recipes.c.id.in_(used)))
