"""Questions, answered as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from tidemill.api.bodies import decoded, gives_bytes, json_body, media_type, schema, takes
from tidemill.api.callers import Caller, Calling
from tidemill.api.forms import FILES, receive_form
from tidemill.api.routes.events import LONGEST_SILENCE, framed
from tidemill.asking.inputs import check_models, received
from tidemill.asking.inquiry import Inquiry
from tidemill.asking.messages import Asked, Delta, Event, Status
from tidemill.errors import Malformed
from tidemill.sources.uploads import Spool

router = APIRouter(tags=["ask"])

_FORM = {
    "schema": {
        "type": "object",
        "properties": {
            "files": FILES,
            "ask": schema(Asked),
            "question": {
                "type": "string",
                "pattern": r"\S",
                "description": "Short for an `ask` with no more.",
            },
        },
        "additionalProperties": False,
        "oneOf": [{"required": ["ask"]}, {"required": ["question"]}],
    },
    "encoding": {"ask": {"contentType": "application/json"}},
}


@router.post(
    "/ask",
    response_class=Response,
    responses=gives_bytes("text/event-stream"),
    openapi_extra=takes(Asked, **{"multipart/form-data": _FORM}),
)
async def ask(request: Request, caller: Calling) -> Response:
    """Answer from any mix of files, texts and URLs or, with none, from a search of the tenant's sources.

    `status` and `delta` events come as it goes, and `done` or `error` last. Hanging up stops the model.
    """
    caller.pay()
    spool = Spool(caller.mill.store)
    try:
        if media_type(request) == "multipart/form-data":
            asked = _asked(await receive_form(request, spool))
        else:
            asked = await json_body(request, Asked)
        inquiry = await run_in_threadpool(_inquiry, caller, asked, spool)
    except BaseException:
        spool.close()
        raise
    return _Answering(inquiry)


def _asked(fields: list[tuple[str, bytes]]) -> Asked:
    match fields:
        case [("ask", given)]:
            return decoded(given, Asked)
        case [("question", given)]:
            return decoded(msgspec.json.encode({"question": given.decode(errors="replace")}), Asked)
    raise Malformed("Beside `files` with file names, the form has either `question` or `ask`, once.")


def _inquiry(caller: Caller, asked: Asked, spool: Spool) -> Inquiry:
    mill = caller.mill
    check_models(asked, mill.resources.router.registry, mill.settings)
    inquiry = mill.inquiry(asked, received(mill.store, mill.tenant, asked, spool))
    inquiry.stream.is_discreet = not caller.is_operator
    return inquiry


class _Answering(StreamingResponse):
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry, self._events = inquiry, asyncio.Queue[Event]()
        self._loop = asyncio.get_running_loop()
        super().__init__(self._stream(), headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Listens for the caller's going, which Starlette may learn of only when it next writes."""
        self._inquiry.begin(self._hear)
        sides = [
            asyncio.ensure_future(one)
            for one in (self.stream_response(send), self.listen_for_disconnect(receive))
        ]
        try:
            await asyncio.wait(sides, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._inquiry.stop()
            for side in sides:
                side.cancel()

    def _hear(self, event: Event) -> None:
        # The loop is closed if the server has stopped meanwhile.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    async def _stream(self) -> AsyncIterator[bytes]:
        while True:
            try:
                async with asyncio.timeout(LONGEST_SILENCE):
                    event = await self._events.get()
            except TimeoutError:
                yield b":\n\n"
                continue
            yield framed(event.event, event)
            if not isinstance(event, Status | Delta):
                return
