"""A job's route as it is stored: its recipes, in order."""

from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import select

from tidemill.steps.base import Recipe
from tidemill.steps.registry import step_for
from tidemill.steps.route import Route, Stop
from tidemill.store.database import Transaction
from tidemill.store.queries.step_columns import save_columns
from tidemill.store.schema.core import recipes, stops


class StoredRoute(NamedTuple):
    stops: Route
    recipe_ids: list[int]
    gives_text: list[bool]
    # The kinds that each applies to, with commas between. None for all.
    kinds: list[str | None]

    def shown(self) -> list[tuple[int, str]]:
        """The position and the step of each stop whose outputs rows show."""
        return [(at, stop.recipe.step) for at, stop in enumerate(self.stops) if not stop.hidden]

    def applies(self, position: int, kind: str | None) -> bool:
        kinds = self.kinds[position]
        return kind is not None and (kinds is None or kind in kinds.split(","))

    def readers(self, positions: Collection[int]) -> set[int]:
        """The stops that build on these stops' text. One that gives text, as OCR does, reads the file."""
        later: set[int] = set()
        for position, stop in enumerate(self.stops):
            if not self.gives_text[position] and not {*positions, *later}.isdisjoint(stop.reads.values()):
                later.add(position)
        return later


class Routes(dict[int, StoredRoute]):
    """By job, each loaded when it is first asked for."""

    def __init__(self, tx: Transaction) -> None:
        self.tx = tx

    def __missing__(self, job_id: int) -> StoredRoute:
        return self.setdefault(job_id, load_route(self.tx, job_id))


class Place(NamedTuple):
    """Where one step's results are: among an item's needs, at a stop of its route."""

    item_id: int
    route: StoredRoute
    stop: int


def in_reading_order(places: list[Place]) -> list[Place]:
    """As on their route or, if they are several items', each after those that it may read."""
    if all(place.item_id == places[0].item_id for place in places):
        return sorted(places, key=lambda place: place.stop)
    return sorted(
        places, key=lambda place: (len((stop := place.route.stops[place.stop]).reads), stop.recipe.step)
    )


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
        select(stops, *recipes.c["definition", "gives_text", "kinds"])
        .join(recipes, recipes.c.id == stops.c.recipe_id)
        .where(stops.c.job_id == job_id)
        .order_by(stops.c.position)
    )
    return StoredRoute(
        [Stop(recipe_of(row), msgspec.json.decode(row.reads), row.hidden) for row in rows],
        [row.recipe_id for row in rows],
        [row.gives_text for row in rows],
        [row.kinds for row in rows],
    )


def recipe_id(tx: Transaction, recipe: Recipe) -> int:
    step = step_for(recipe)
    traits = {
        name: getattr(step, name)
        for name in ("gives_text", "infers", "calls_server", "reuses_copies", "batch_work")
    }
    traits["kinds"] = ",".join(sorted(step.kinds))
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
