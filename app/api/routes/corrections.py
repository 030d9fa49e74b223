"""Corrections of text, and their export as training pairs."""

from itertools import islice
from typing import Annotated

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from tidemill.api.bodies import as_json, attachment, gives, gives_bytes, json_body, takes
from tidemill.api.callers import Calling, Mill
from tidemill.api.routes.items import ItemId
from tidemill.api.routes.review import Started
from tidemill.datatypes import http_messages
from tidemill.exports import json_line
from tidemill.store.queries.pages import LARGEST_ID
from tidemill.upkeep.corrections import LONGEST_TEXT, listing
from tidemill.web.item_view import subject_of
from tidemill.web.text_diff import Marked, marked

router = APIRouter(tags=["corrections"])

_PAGE = 25


class Correcting(http_messages.Request, frozen=True):
    """Of a page, or of `start` to `end` seconds of a recording."""

    text: Annotated[str, msgspec.Meta(max_length=LONGEST_TEXT)]
    page: int | None = None
    start: float | None = None
    end: float | None = None


class Corrections(msgspec.Struct):
    corrections: list[Marked]
    # The `before` that gives the next page, if there is one.
    next: int | None


@router.post("/items/{item}/corrections", responses=gives(Started), openapi_extra=takes(Correcting))
async def correct(request: Request, caller: Calling, item: ItemId) -> Response:
    """Replace the text at one place, in each of the caller's files with these bytes."""
    asked, mill = await json_body(request, Correcting), caller.mill
    await run_in_threadpool(subject_of, mill.store, mill.tenant, item)
    caller.pay()
    jobs = await run_in_threadpool(mill.correct, item, **msgspec.structs.asdict(asked))
    return as_json(Started([job.id for job in jobs]))


@router.get("/corrections", responses=gives(Corrections))
def list_corrections(
    mill: Mill, before: Annotated[int | None, Query(ge=1, le=LARGEST_ID)] = None
) -> Response:
    """Newest first, with their changes marked."""
    found = list(islice(listing(mill.store, mill.tenant, before=before), _PAGE + 1))
    page = [marked(correction) for correction in found[:_PAGE]]
    return as_json(Corrections(page, page[-1].id if len(found) > _PAGE else None))


@router.delete("/corrections/{correction}", responses=gives(Started))
def withdraw_correction(caller: Calling, correction: Annotated[int, Path(ge=1, le=LARGEST_ID)]) -> Response:
    """Bring back the text that was read."""
    caller.pay()
    return as_json(Started([job.id for job in caller.mill.withdraw_correction(correction)]))


@router.get("/training-pairs", response_class=Response, responses=gives_bytes("application/x-ndjson"))
def training_pairs(mill: Mill) -> Response:
    """A line for each correction: the file, the place, what was read there and what is right."""
    headers = attachment("tidemill-training-pairs.jsonl")
    return StreamingResponse(
        map(json_line, mill.corrections()), headers=headers, media_type="application/x-ndjson"
    )
