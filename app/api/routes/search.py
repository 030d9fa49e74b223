"""Search and duplicates."""

import os
from datetime import date, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import StringConstraints

from tidemill.api.bodies import as_json, gives, takes
from tidemill.api.callers import Calling, Mill
from tidemill.api.forms import receive_file, spooling
from tidemill.client.local import Tidemill
from tidemill.datatypes.media_info import Kind
from tidemill.errors import NotFound, UsageError
from tidemill.reuse.duplicates.groups import Group
from tidemill.search.hits import Hit
from tidemill.sources.walk import resolve, walk
from tidemill.store.queries.pages import LARGEST_ID
from tidemill.store.queries.records import SHOWN, source_named
from tidemill.store.schema.core import results, sources

router = APIRouter(tags=["search"])

Pair = Annotated[str, StringConstraints(pattern="=")]
Moment = Annotated[
    str | None, Query(pattern="^[0-9]{4}-[0-9]{2}-[0-9]{2}", description="ISO 8601, with or without a time.")
]


async def _options(
    q: str = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 10,
    kind: Annotated[list[Kind] | None, Query()] = None,
    job: Annotated[int | None, Query(ge=1, le=LARGEST_ID)] = None,
    path: Annotated[str, Query(description="The start of sources' names, or a glob.")] = "",
    label: str = "",
    entity: Annotated[list[str] | None, Query(max_length=20, description="NAME or TYPE:NAME.")] = None,
    since: Moment = None,
    until: Moment = None,
    meta: Annotated[list[Pair] | None, Query(description="Each as KEY=VALUE.")] = None,
) -> dict[str, Any]:
    return {
        "query": q,
        "limit": limit,
        "kind": kind,
        "job": job,
        "path": path or None,
        "label": label or None,
        "entity": [name for name in entity or () if name],
        "since": _moment(since),
        "until": _moment(until),
        "meta": dict(pair.split("=", 1) for pair in meta or ()),
    }


def _moment(text: str | None) -> date | None:
    try:
        moment = (date if len(text) <= len("2026-03-31") else datetime).fromisoformat(text) if text else None
        return moment.astimezone() if isinstance(moment, datetime) else moment
    except (ValueError, OverflowError):
        raise UsageError(f"Write {text!r} as 2026-03-31 or 2026-03-31T14:30.") from None


Options = Annotated[dict[str, Any], Depends(_options)]


@router.get("/search", responses=gives(list[Hit]))
def search(
    mill: Mill, options: Options, like: Annotated[str, Query(description="A source that has vectors.")] = ""
) -> Response:
    """The sources that best match by words, meaning or looks. With only filters, the latest."""
    if like:
        _check_stored(mill, like)
    return as_json(mill.search(like=like or None, **options))


def _check_stored(mill: Tidemill, like: str) -> None:
    """Unless its stored vectors still stand for it, the client would read the server's file of that name."""
    with mill.store.read() as tx:
        if (source := source_named(tx, mill.tenant, resolve(like, must_exist=False))) is None:
            raise NotFound(f"{like} has not been ingested here.")
        if not tx.first(SHOWN.where(sources.c.id == source.id, results.c.vectors.is_not(None)).limit(1)):
            raise UsageError(f"{like} has no vectors to compare. Send the file itself by POST.")
    if os.path.isfile(source.name):
        [now] = walk([source.name], (), patterns=False)
        if not (now.outcome or now.is_unchanged(source)):
            raise UsageError(f"{like} has changed since it was read. Submit it again, or send it by POST.")


@router.post(
    "/search",
    responses=gives(list[Hit]),
    openapi_extra=takes(None, **{"application/octet-stream": {"schema": {"format": "binary"}}}),
)
async def search_by_file(
    request: Request, caller: Calling, options: Options, name: Annotated[str, Query(max_length=1024)] = ""
) -> Response:
    """The sources that are most like the file in the body, which is not kept. `name` gives its ending."""
    caller.pay()
    ending = name.rpartition(".")[2]
    async with spooling(caller.mill.store) as spool:
        path = (await receive_file(request, spool)).path
        if ending.isascii() and ending.isalnum() and len(ending) < 16:
            path = path.rename(path.with_suffix(f".{ending}"))
        try:
            return as_json(await run_in_threadpool(lambda: caller.mill.search(like=path, **options)))
        except UsageError as error:
            raise type(error)(str(error).replace(str(path), "This file")) from None


@router.get("/duplicates", responses=gives(list[Group]))
def duplicates(mill: Mill) -> Response:
    """The sources that are exact copies, verified copies or merely similar."""
    return as_json(mill.duplicates())
