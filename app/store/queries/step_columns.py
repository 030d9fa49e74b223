"""The columns that recipes declare, kept so that an export needs none of their steps' code."""

from typing import NamedTuple

import msgspec
from sqlalchemy import select

from tidemill.datatypes.columns import BARE_VALUE, WHOLE_OUTPUT, Column
from tidemill.store.database import Transaction
from tidemill.store.schema.core import jobs, recipes, route_steps
from tidemill.store.schema.exports import step_columns


class StepColumn(NamedTuple):
    step: str
    column: Column

    @property
    def name(self) -> str:
        key = self.column.key
        return self.step if key in (WHOLE_OUTPUT, BARE_VALUE) else f"{self.step}.{key}"


def columns_of(tx: Transaction, tenant: str, job_id: int | None) -> list[StepColumn]:
    """Of one job or of all. Where recipes of a step disagree, the column is wide enough for each."""
    used = select(route_steps.c.recipe_id).join(jobs, jobs.c.id == route_steps.c.job_id)
    used = used.where(jobs.c.tenant == tenant, ~route_steps.c.hidden, jobs.c.total > 0)
    declared = tx.rows(
        select(recipes.c.step, step_columns.c["columns"])
        .join(recipes, recipes.c.id == step_columns.c.recipe_id)
        .where(recipes.c.id.in_(used if job_id is None else used.where(jobs.c.id == job_id)))
        .order_by(recipes.c.step, recipes.c.id)
    )
    merged: dict[str, StepColumn] = {}
    for step, encoded in declared:
        for column in msgspec.json.decode(encoded, type=list[Column]):
            own = StepColumn(step, column)
            other = merged.get(own.name, own).column
            kind = column.type if column.type == other.type else "json"
            repeats, spreads = column.repeats or other.repeats, column.spreads or other.spreads
            widest = Column(min(column.key, other.key), kind, repeats, column.path, spreads)
            merged[own.name] = StepColumn(step, widest)
    return list(merged.values())
