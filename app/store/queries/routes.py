"""A job's route as it is stored: its recipes, in order."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import select

from tidemill.datatypes.results import Recipe
from tidemill.datatypes.route import Route, RouteStep
from tidemill.store.database import Transaction
from tidemill.store.schema.core import recipes, route_steps


class StoredRoute(NamedTuple):
    """All of its editions, one after the other."""

    steps: Route
    recipe_ids: list[int]
    gives_text: list[bool]
    # The kinds that each applies to, with commas between. None for all.
    kinds: list[str | None]
    editions: list[int]

    def positions(self, beside: int = -1) -> range:
        """Of the edition that has this position, or else of the last."""
        edition = self.editions[beside]
        return range(bisect_left(self.editions, edition), bisect_right(self.editions, edition))

    def route(self, beside: int = -1) -> Route:
        """That edition alone, with its positions counted from 0."""
        positions = self.positions(beside)
        return [
            replace(one, reads={name: at - positions.start for name, at in one.reads.items()})
            for one in self.steps[positions.start : positions.stop]
        ]

    def shown(self) -> list[tuple[int, str]]:
        """The position and the name of each step whose outputs rows show."""
        return [
            (at, route_step.recipe.step) for at, route_step in enumerate(self.steps) if not route_step.hidden
        ]

    def applies(self, position: int, kind: str | None) -> bool:
        kinds = self.kinds[position]
        return kind is not None and (kinds is None or kind in kinds.split(","))

    def readers(self, positions: Collection[int]) -> set[int]:
        """The positions of the steps that build on the text at these.

        One that gives text, as OCR does, reads the file.
        """
        later: set[int] = set()
        for position, route_step in enumerate(self.steps):
            if not self.gives_text[position] and not {*positions, *later}.isdisjoint(
                route_step.reads.values()
            ):
                later.add(position)
        return later


class Routes(dict[int, StoredRoute]):
    """By job, each loaded when it is first asked for."""

    def __init__(self, tx: Transaction) -> None:
        self.tx = tx

    def __missing__(self, job_id: int) -> StoredRoute:
        return self.setdefault(job_id, load_route(self.tx, job_id))


class Place(NamedTuple):
    """Where one step's results are: among an item's needs, at a position on its route."""

    item_id: int
    route: StoredRoute
    position: int


def in_reading_order(places: list[Place]) -> list[Place]:
    """As on their route or, if they are several items', each after those that it may read."""
    if all(place.item_id == places[0].item_id for place in places):
        return sorted(places, key=lambda place: place.position)
    return sorted(
        places,
        key=lambda place: (
            len((route_step := place.route.steps[place.position]).reads),
            route_step.recipe.step,
        ),
    )


def recipe_of(row: Any) -> Recipe:
    return msgspec.json.decode(row.definition, type=Recipe)


def load_route(tx: Transaction, job_id: int) -> StoredRoute:
    rows = tx.rows(
        select(route_steps, *recipes.c["definition", "gives_text", "kinds"])
        .join(recipes, recipes.c.id == route_steps.c.recipe_id)
        .where(route_steps.c.job_id == job_id)
        .order_by(route_steps.c.position)
    )
    return StoredRoute(
        [RouteStep(recipe_of(row), msgspec.json.decode(row.reads), row.hidden) for row in rows],
        [row.recipe_id for row in rows],
        [row.gives_text for row in rows],
        [row.kinds for row in rows],
        [row.edition for row in rows],
    )
