"""Bytes and their results, by SHA-256: uploads, the pre-check, the hot path and its cache."""

import asyncio
from collections.abc import Collection
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool

from tidemill.api.bodies import (
    NOT_MODIFIED,
    SCHEMAS,
    as_json,
    gives,
    is_current,
    json_body,
    media_type,
    takes,
)
from tidemill.api.callers import Calling, Mill, Operator, caller_of
from tidemill.api.forms import FILES, receive_file, receive_form, spooling
from tidemill.api.routes.items import ITEM
from tidemill.datatypes.http_messages import (
    Cleared,
    Clearing,
    Content,
    Count,
    Known,
    PreCheck,
    Presigned,
    UploadWanted,
)
from tidemill.errors import Malformed, NotFound
from tidemill.sources import presigned_uploads, uploads
from tidemill.store.queries.hot_cache import LEFT_OUT, HotCache, Lookup, Wanted

router = APIRouter(tags=["contents"])

_LARGEST_BATCH = 500
_item = SCHEMAS[ITEM["$ref"].rpartition("/")[2]]
_RESULTS = _item | {
    "properties": {name: kind for name, kind in _item["properties"].items() if name not in LEFT_OUT},
    "required": [name for name in _item["required"] if name not in LEFT_OUT],
}


class HotPath:
    """Requests that arrive while one lookup is under way share the next: one query, and one trip to Redis."""

    def __init__(self, cache: HotCache) -> None:
        self.cache = cache
        self._batches: list[tuple[set[Wanted], asyncio.Task[dict[Wanted, Lookup]]]] = []
        self._turn = asyncio.Lock()

    async def look_up(self, wanted: Wanted) -> Lookup | None:
        if not self._batches or len(self._batches[-1][0]) >= _LARGEST_BATCH:
            batch: set[Wanted] = set()
            self._batches.append((batch, asyncio.create_task(self._run(batch))))
        batch, task = self._batches[-1]
        batch.add(wanted)
        return (await asyncio.shield(task)).get(wanted)

    async def _run(self, batch: Collection[Wanted]) -> dict[Wanted, Lookup]:
        async with self._turn:
            self._batches.pop(0)
            # Not in the routes' pool, all of whose threads may be waiting to write.
            return await asyncio.to_thread(self.cache.look_up, batch)


@router.get("/contents/{sha256}", responses=gives(_RESULTS) | NOT_MODIFIED)
async def known_content(
    request: Request, sha256: Annotated[str, Path(pattern="^[0-9a-fA-F]{64}$")]
) -> Response:
    """The caller's fullest record of these bytes. No worker is involved, and no rate limit."""
    hot: HotPath = request.app.state.hot
    wanted = Wanted((await caller_of(request)).mill.tenant, bytes.fromhex(sha256))
    found = await hot.look_up(wanted)
    if found is None:
        raise NotFound("There are no finished results for this hash. Submit the file.")
    headers = {"ETag": f'"{found.version.decode()}"', "X-Cache": "hit" if found.body else "miss"}
    if is_current(request, headers["ETag"]):
        return Response(status_code=304, headers=headers)
    body = found.body or await run_in_threadpool(hot.cache.fill, wanted, found)
    return Response(body, headers=headers, media_type="application/json")


@router.post("/precheck", responses=gives(Known), openapi_extra=takes(PreCheck))
async def precheck(request: Request, mill: Mill) -> Response:
    """Which of these a job can name under `uploads`, with no need to send them."""
    asked = list(dict.fromkeys(one.lower() for one in (await json_body(request, PreCheck)).sha256))
    known = await run_in_threadpool(mill.known, asked)
    return as_json(Known([one for one in asked if one in known], [one for one in asked if one not in known]))


@router.post(
    "/contents",
    status_code=201,
    responses=gives(list[Content], 201),
    openapi_extra=takes(
        None,
        **{
            "application/octet-stream": {"schema": {"format": "binary"}},
            "multipart/form-data": {
                "schema": {"type": "object", "properties": {"files": FILES}, "additionalProperties": False}
            },
        },
    ),
)
async def upload(request: Request, mill: Mill) -> Response:
    """Keep the body, or each file of a form, for a job to name by its hash within a day."""
    async with spooling(mill.store) as spool:
        if media_type(request) != "multipart/form-data":
            await receive_file(request, spool)
        elif fields := await receive_form(request, spool):
            raise Malformed(f"The field {fields[0][0]!r} is not `files` with a file name.")
        await run_in_threadpool(uploads.keep_for, mill.store, mill.tenant, spool.files)
    return as_json([Content(one.hashed.sha256.hex(), one.hashed.size) for one in spool.files], 201)


@router.post("/uploads", status_code=201, responses=gives(Presigned, 201), openapi_extra=takes(UploadWanted))
async def presign_upload(request: Request, mill: Mill) -> Response:
    """A form that sends exactly `size` bytes straight to S3. 409 if the storage is not S3."""
    size = (await json_body(request, UploadWanted)).size
    return as_json(await run_in_threadpool(presigned_uploads.presign, mill.store, mill.tenant, size), 201)


@router.post("/uploads/{upload}/complete", responses=gives(Content))
def complete_upload(mill: Mill, upload: Annotated[str, Path(pattern="^[0-9a-f]{32}$")]) -> Response:
    """Hash what was sent to S3, so that a job can name it."""
    hashed = presigned_uploads.complete(mill.store, mill.tenant, upload)
    return as_json(Content(hashed.sha256.hex(), hashed.size))


@router.post("/cache/clear", responses=gives(Cleared), openapi_extra=takes(Clearing))
async def clear_content(request: Request, caller: Calling) -> Response:
    """Drop one content's results, and what was reused from them. `force_reprocess` computes them again."""
    asked = await json_body(request, Clearing)
    if asked.force_reprocess:
        caller.pay()
    return as_json(
        await run_in_threadpool(caller.mill.clear, asked.image_hash, reprocess=asked.force_reprocess)
    )


@router.post("/cache/flush", responses=gives(Count))
def flush_hot_cache(request: Request, _: Operator) -> Response:
    """Empty the hot cache for every tenant. No result is lost."""
    return as_json(Count(request.app.state.hot.cache.flush()))
