"""What the web page shows of items, and a person's word that two are not duplicates."""

from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from tidemill.api.bodies import as_json, gives, json_body, takes
from tidemill.api.callers import Calling, Mill
from tidemill.api.routes.items import ItemId
from tidemill.api.routes.jobs import JobId
from tidemill.api.routes.pictures import PageNumber, file_of
from tidemill.datatypes import http_messages
from tidemill.errors import Conflict, InputError, NotFound
from tidemill.store.queries.pages import LARGEST_ID
from tidemill.web.item_view import Review, page_text, review_of, subject_of
from tidemill.web.listing import ListedFile, Listing, files_named, files_of_job
from tidemill.web.renderer import differing_areas
from tidemill.web.text_diff import Run, text_differences

router = APIRouter(tags=["review"])

Cursor = Annotated[int, Query(ge=0, le=LARGEST_ID, description="An item's id.")]
_Areas = list[tuple[float, float, float, float]]


class Names(http_messages.Request, frozen=True):
    sources: Annotated[list[str], msgspec.Meta(max_length=1000)]


class Differences(msgspec.Struct):
    # The same places on each picture, as shares of its sides. Null if the two were not compared.
    areas: tuple[_Areas, _Areas] | None
    runs: list[Run]


class Started(msgspec.Struct):
    """The jobs that have work to do for the change."""

    jobs: list[int]


@router.get("/jobs/{job}/files", responses=gives(Listing))
def job_files(
    mill: Mill,
    job: JobId,
    status: Literal["done", "failed", "skipped", "cancelled", "pending"] | None = None,
    code: str = "",
    after: Cursor = 0,
    before: Cursor = 0,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> Response:
    """A page of the job's items, without their results."""
    return as_json(files_of_job(mill.store, mill.job(job).id, status, code, after, before, limit))


@router.post("/files", responses=gives(list[ListedFile]), openapi_extra=takes(Names))
async def named_files(request: Request, mill: Mill) -> Response:
    """The record of each of these sources, without its results. Unknown ones are left out."""
    names = (await json_body(request, Names)).sources
    return as_json(await run_in_threadpool(files_named, mill.store, mill.tenant, names))


@router.get("/items/{item}/review", responses=gives(Review))
def item_review(mill: Mill, item: ItemId, page: PageNumber = 1) -> Response:
    """An item's facts, with the text, boxes and corrections of one page or of a whole recording."""
    return as_json(review_of(mill.store, mill.tenant, item, page))


@router.get("/items/{item}/differences/{other}", responses=gives(Differences))
def differences(request: Request, mill: Mill, item: ItemId, other: ItemId, page: PageNumber = 1) -> Response:
    """Where one page of two items differs, in its picture and in its text."""
    pair = [subject_of(mill.store, mill.tenant, one) for one in (item, other)]
    areas = None
    if all(one.has_picture(page) and not one.is_recording for one in pair):
        with suppress(InputError, NotFound):
            areas = request.app.state.renderer.run(
                differing_areas, *(file_of(mill, one) for one in pair), page
            )
    texts = (page_text(mill.store, mill.tenant, one, page).text for one in pair)
    return as_json(Differences(areas, text_differences(*texts)))


@router.post("/items/{item}/not-a-duplicate-of/{other}", responses=gives(Started))
def refuse_duplicate(caller: Calling, item: ItemId, other: ItemId) -> Response:
    """Keep the two apart for good. What either took from the other is computed again."""
    mill = caller.mill
    rows = [mill.item(one).row for one in (item, other)]
    if any(mill.result(row.source).sha256 != row.sha256 for row in rows):
        raise Conflict("One of these files has changed since. Compare them as they are now.")
    caller.pay()
    return as_json(Started([job.id for job in mill.refuse_duplicate(rows[0].source, rows[1].source)]))
