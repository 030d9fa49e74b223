"""Stores a job's route, with what its steps say of themselves."""

import msgspec
from sqlalchemy import select

from tidemill.datatypes.columns import WHOLE_OUTPUT, Column
from tidemill.datatypes.results import Recipe
from tidemill.datatypes.route import Route
from tidemill.steps.base import AnyStep
from tidemill.steps.registry import is_outdated, step_for
from tidemill.store.database import Transaction
from tidemill.store.schema.core import recipes, route_steps
from tidemill.store.schema.exports import step_columns


def save_route(tx: Transaction, job_id: int, route: Route, edition: int = 0, first: int = 0) -> None:
    rows = [
        {
            "job_id": job_id,
            "position": position,
            "recipe_id": recipe_id(tx, route_step.recipe),
            "reads": msgspec.json.encode(
                {name: first + at for name, at in route_step.reads.items()}
            ).decode(),
            "hidden": route_step.hidden,
            "edition": edition,
        }
        for position, route_step in enumerate(route, first)
    ]
    tx.insert(route_steps, rows)


def recipe_id(tx: Transaction, recipe: Recipe) -> int:
    known: int | None = tx.scalar(select(recipes.c.id).filter_by(key=recipe.key()))
    if known and is_outdated(recipe):
        return known
    step = step_for(recipe)
    traits = {
        name: getattr(step, name)
        for name in ("gives_text", "infers", "calls_server", "reuses_copies", "batch_work")
    }
    traits["kinds"] = ",".join(sorted(step.kinds))
    if known:
        tx.update(recipes, [traits | {"id": known}])
        return known
    [new] = tx.new_ids(recipes, 1)
    definition = msgspec.json.encode(recipe).decode()
    tx.insert(
        recipes, [{"id": new, "key": recipe.key(), "step": recipe.step, "definition": definition} | traits]
    )
    save_columns(tx, new, step)
    return new


def save_columns(tx: Transaction, recipe_id: int, step: AnyStep) -> None:
    columns = list(step.columns())
    if not (columns or step.gives_text or step.is_built_in):
        columns = [Column(WHOLE_OUTPUT, "json")]
    if columns:
        tx.insert(step_columns, [{"recipe_id": recipe_id, "columns": msgspec.json.encode(columns).decode()}])
