"""Removing sources for good."""

import os

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from tidemill.api.bodies import as_json, gives, json_body, takes
from tidemill.api.callers import Calling
from tidemill.client.local import Tidemill
from tidemill.datatypes.http_messages import Count, Forgetting
from tidemill.sources.names import source_names

router = APIRouter(tags=["items"])


@router.post("/forget", responses=gives(Count), openapi_extra=takes(Forgetting))
async def forget(request: Request, caller: Calling) -> Response:
    """Remove the caller's sources, or whole folders of them, and all that only they used.

    If any name means no source, the answer is 409 and nothing is removed.
    """
    asked = await json_body(request, Forgetting)
    # It rewrites indexes that all tenants share.
    caller.pay()
    return as_json(Count(await run_in_threadpool(_forget, caller.mill, asked)))


def _forget(mill: Tidemill, asked: Forgetting) -> int:
    # Made absolute first, since the client would take a relative name from the server's own folder.
    with mill.store.read() as tx:
        names = source_names(tx, mill.tenant, asked.sources, cwd=asked.cwd)
    return mill.forget(*map(os.fsdecode, names))
