"""A job's route: the recipes that it runs, in order."""

from collections.abc import Sequence

import msgspec

from tidemill.datatypes.results import Recipe


class RouteStep(msgspec.Struct, frozen=True):
    """One recipe on a route."""

    recipe: Recipe
    # For each step whose outputs it reads, that step's position on the route.
    reads: dict[str, int]
    # Set for a second recipe of a step, which only feeds another step.
    hidden: bool = False


Route = Sequence[RouteStep]
