"""A job's route as it is stored: its recipes, in order."""

from typing import Any, NamedTuple

import msgspec
from sqlalchemy import select

from tidemill.steps.base import Recipe
from tidemill.steps.registry import step_for
from tidemill.steps.route import Route, Stop
from tidemill.store.database import Transaction
from tidemill.store.step_columns import save_columns
from tidemill.store.tables import recipes, stops


class StoredRoute(NamedTuple):
    stops: Route
    recipe_ids: list[int]
    gives_text: list[bool]


def recipe_of(row: Any) -> Recipe:
    return msgspec.json.decode(row.definition, type=Recipe)


def save_route(tx: Transaction, job_id: int, route: Route) -> None:
    rows = [
        {
            "job_id": job_id,
            "position": position,
            "recipe_id": recipe_id(tx, stop.recipe),
            "reads": msgspec.json.encode(stop.reads).decode(),
            "hidden": stop.hidden,
        }
        for position, stop in enumerate(route)
    ]
    tx.insert(stops, rows)


def load_route(tx: Transaction, job_id: int) -> StoredRoute:
    rows = tx.rows(
        select(stops, recipes.c.definition, recipes.c.gives_text)
        .join(recipes, recipes.c.id == stops.c.recipe_id)
        .where(stops.c.job_id == job_id)
        .order_by(stops.c.position)
    )
    return StoredRoute(
        [Stop(recipe_of(row), msgspec.json.decode(row.reads), row.hidden) for row in rows],
        [row.recipe_id for row in rows],
        [row.gives_text for row in rows],
    )


def recipe_id(tx: Transaction, recipe: Recipe) -> int:
    step = step_for(recipe)
    traits = {
        name: getattr(step, name)
        for name in ("gives_text", "infers", "calls_server", "reuses_copies", "batch_work")
    }
    known: int | None = tx.scalar(select(recipes.c.id).filter_by(key=recipe.key()))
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
