"""Entities and repeated invoices."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from tidemill.api.bodies import as_json, gives
from tidemill.api.callers import Mill
from tidemill.search.entities import Entity
from tidemill.store.queries.repeats import Repeat

router = APIRouter(tags=["search"])


@router.get("/entities", responses=gives(list[Entity]))
def entities(
    mill: Mill,
    beside: Annotated[list[str] | None, Query(max_length=20, description="NAME or TYPE:NAME.")] = None,
    type: Literal["person", "organisation", "organization", "place"] | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Response:
    """Those that most sources name, or those that appear together with all of `beside`."""
    return as_json(mill.entities(beside or (), type=type, limit=limit))


@router.get("/repeated-invoices", responses=gives(list[Repeat]))
def repeated_invoices(mill: Mill) -> Response:
    """Each vendor, date and total that several sources have."""
    return as_json(mill.repeated_invoices())
