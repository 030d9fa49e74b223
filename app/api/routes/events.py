"""A job's progress and finished items as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

import msgspec
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException

from tidemill.api.bodies import gives_bytes
from tidemill.api.callers import Calling, caller_of
from tidemill.api.routes.jobs import JobId, shown
from tidemill.errors import SetupError
from tidemill.jobs.job import Job
from tidemill.jobs.progress import Progress
from tidemill.store.queries import pages
from tidemill.store.store import Store

router = APIRouter(tags=["jobs"])

_CURSOR = r"^([0-9]{1,12}\.[0-9]{1,20}-[0-9]{1,18})?$"
_ITEMS_AT_ONCE = 500
_POLL_SECONDS = 0.2
# Proxies close a connection that is silent for long.
LONGEST_SILENCE = 5


@router.get("/jobs/{job}/events", response_class=Response, responses=gives_bytes("text/event-stream"))
def job_events(
    request: Request,
    caller: Calling,
    job: JobId,
    last_event_id: Annotated[str, Header(pattern=_CURSOR)] = "",
    after: Annotated[str, Query(pattern=_CURSOR, description="As Last-Event-ID, which overrules it.")] = "",
    items: Annotated[bool, Query(description="Whether to send `item` events.")] = True,
) -> Response:
    """`item` for each item as it ends, `progress` as the job moves, and `end` last.

    A stream that is opened again with the last id it gave goes on from there.
    """
    ended_at, _, item_id = (last_event_id or after or "0-0").partition("-")
    events = _events(request, caller.mill.job(job), (float(ended_at), int(item_id)) if items else None)
    return StreamingResponse(events, headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream")


async def _events(request: Request, job: Job, cursor: tuple[float, int] | None) -> AsyncIterator[bytes]:
    yield b"retry: 1000\n\n"
    last, due = None, 0.0
    # The stream just stops if the key is revoked or the database is away, and the client asks again.
    with suppress(HTTPException, SetupError):
        while not request.app.state.is_stopping():
            caller = await caller_of(request)
            progress, ended = await run_in_threadpool(_news, caller.mill.store, job, cursor)
            if ended:
                cursor = ended[-1].finished_at, ended[-1].item
                yield b"".join(framed("item", one, f"{one.finished_at!r}-{one.item}") for one in ended)
            if len(ended) == _ITEMS_AT_ONCE:
                continue
            progress = shown(caller, progress)
            if progress.state in ("finished", "cancelled"):
                yield framed("progress", progress) + framed("end", progress)
                return
            if last != (last := msgspec.structs.replace(progress, seconds=0)) or time.monotonic() > due:
                due = time.monotonic() + LONGEST_SILENCE
                yield framed("progress", progress)
            await asyncio.sleep(_POLL_SECONDS)


def _news(store: Store, job: Job, cursor: tuple[float, int] | None) -> tuple[Progress, list[pages.Ended]]:
    # Progress first: if it says that the job has ended, the items that follow are all there are.
    progress = job.progress()
    with store.read() as tx:
        return progress, pages.ended_since(tx, job.id, cursor, _ITEMS_AT_ONCE) if cursor else []


def framed(name: str, data: object, event_id: str | None = None) -> bytes:
    head = f"event: {name}\n" + (f"id: {event_id}\n" if event_id else "")
    return b"%sdata: %s\n\n" % (head.encode(), msgspec.json.encode(data))
