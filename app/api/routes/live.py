"""Live sound over a WebSocket: text as it goes, and an item at the end."""

import asyncio
import functools
import logging
from collections.abc import Awaitable
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import msgspec
from fastapi import APIRouter, HTTPException, WebSocket, WebSocketDisconnect
from fastapi.concurrency import run_in_threadpool

from tidemill.api.bodies import decoded
from tidemill.api.callers import caller_of
from tidemill.api.faults import explained
from tidemill.client.local import Tidemill
from tidemill.datatypes.http_messages import Submission
from tidemill.datatypes.live_messages import LiveEvent, Start, Stop
from tidemill.datatypes.results import Recipe
from tidemill.errors import Malformed, Problem, SetupError, TidemillError, UsageError
from tidemill.jobs.http_submission import check_steps
from tidemill.sources.recordings import Label, Recording, abandoned
from tidemill.sources.uploads import Spool
from tidemill.steps.route import build_route

if TYPE_CHECKING:
    from tidemill.sources.live_captions import Captioner

log = logging.getLogger(__name__)
router = APIRouter()

_MOST_OF_A_TENANT, _MOST_IN_ALL = 8, 16
_IDLE_SECONDS = 300
_SAVING_SECONDS = 1.0
_POLL_SECONDS = 0.02
_CLOSE_NORMAL, _CLOSE_REFUSED = 1000, 1008

# The tenant of each open socket.
_open: list[str] = []


@router.websocket("/live")
async def live(socket: WebSocket) -> None:
    caller = await caller_of(socket)
    tenant = caller.mill.tenant
    if _open.count(tenant) >= _MOST_OF_A_TENANT or len(_open) >= _MOST_IN_ALL:
        raise HTTPException(429, "Too many recordings are under way. End one first.", {"Retry-After": "30"})
    caller.pay()
    _open.append(tenant)
    try:
        await socket.accept()
        await _Session(socket, caller.mill).run()
    finally:
        _open.remove(tenant)


def store_abandoned(mill: Tidemill) -> None:
    """Those of a server that died, and those that could not be stored when they ended."""
    fault = None
    for recording in abandoned(mill.store):
        try:
            recording.store(functools.partial(_submit, mill))
        except (TidemillError, OSError) as error:
            # One whose model cannot be had must not hold up the others.
            fault = error
    if fault:
        raise fault


def _submit(mill: Tidemill, label: Label, spool: Spool, key: str) -> int:
    mill = mill.for_tenant(label.tenant)
    try:
        return mill.accept(label.asked, spool, key=key)[0].id
    except UsageError as error:
        # A model that was allowed when it began may not be now, which is no reason to lose the sound.
        log.warning("A recording is stored with the default steps. %s", error)
        return mill.accept(Submission(meta=label.asked.meta), spool, key=f"{key} by default")[0].id


def _transcriber(mill: Tidemill, start: Start) -> Recipe:
    """Refuses now what the job would refuse at the end."""
    check_steps(mill.settings, start.submission())
    for route_step in build_route(start.steps, start.models, start.params, mill.settings):
        if route_step.recipe.step == "transcribe":
            return route_step.recipe
    raise UsageError("None of these steps transcribes. Add transcribe.")


def _captioner(recording: Recording, recipe: Recipe) -> "Captioner":
    from tidemill.sources.live_captions import Captioner, warm_whisper

    assert recipe.model
    language = recipe.params["language"]
    return Captioner(recording, warm_whisper(recipe.model), None if language == "auto" else language)


class _Session:
    """Sound is taken in whatever becomes of the model, and of a client that reads nothing."""

    def __init__(self, socket: WebSocket, mill: Tidemill) -> None:
        self._socket, self._mill = socket, mill
        self._has_ended = self._is_listening = False

    async def run(self) -> None:
        code = _CLOSE_REFUSED
        with suppress(WebSocketDisconnect):
            try:
                await self._record(await self._start())
                code = _CLOSE_NORMAL
            except (TidemillError, OSError) as error:
                await self._send(LiveEvent("error", error=explained(error)))
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.close(code)

    async def _start(self) -> Start:
        first = await self._receive()
        if isinstance(first, bytes):
            raise Malformed('Sound came first. Begin with the text message {"type": "start"}.')
        return decoded(first.encode(), Start)

    async def _record(self, start: Start) -> None:
        mill = self._mill
        recipe = await run_in_threadpool(_transcriber, mill, start)
        begun = mill.store, mill.tenant, start.name, start.rate, start.submission()
        with closing(await run_in_threadpool(Recording.begin, *begun)) as recording:
            await self._send(LiveEvent("recording"))
            captioning = asyncio.create_task(self._caption(recording, recipe))
            tasks = [asyncio.create_task(work(recording)) for work in (self._take_in, self._keep_safe)]
            try:
                [first, *_], _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
                self._has_ended = True
                job_id = await run_in_threadpool(recording.store, functools.partial(_submit, mill))
                # The last words are awaited, but not a model that is still being downloaded.
                if self._is_listening:
                    await asyncio.wait([captioning], timeout=_IDLE_SECONDS)
                await self._report(first)
                source = await run_in_threadpool(lambda: job_id and next(mill.job(job_id).results()).source)
                await self._send(
                    LiveEvent("stored", end=recording.seconds, job=job_id, source=source or None)
                )
            finally:
                for task in (captioning, *tasks):
                    task.cancel()

    async def _take_in(self, recording: Recording) -> None:
        while isinstance(message := await self._receive(), bytes):
            await run_in_threadpool(recording.append, message)
        decoded(message.encode(), Stop)

    async def _keep_safe(self, recording: Recording) -> None:
        saved = 0.0
        while True:
            await asyncio.sleep(_SAVING_SECONDS)
            # A revoked key ends the recording. A database that is away does not.
            with suppress(SetupError):
                await caller_of(self._socket)
            if recording.seconds > saved:
                saved = await run_in_threadpool(recording.save)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._send(LiveEvent("saved", end=saved)), _SAVING_SECONDS)

    async def _caption(self, recording: Recording, recipe: Recipe) -> None:
        try:
            captioner = await run_in_threadpool(_captioner, recording, recipe)
            self._is_listening, is_last = True, False
            await self._send(LiveEvent("listening"))
            while not is_last:
                if not ((is_last := self._has_ended) or captioner.is_due):
                    await asyncio.sleep(_POLL_SECONDS)
                    continue
                for kind, start, end, text in await run_in_threadpool(captioner.advance, is_last=is_last):
                    await self._send(LiveEvent(kind, text, round(start, 2), round(end, 2)))
        except Exception:
            log.exception("Live text has failed.")
            message = "There is no live text, and the server's log says why. The recording goes on."
            await self._send(LiveEvent("error", error=Problem("no_live_text", message)))

    async def _report(self, ended: Awaitable[None]) -> None:
        try:
            await ended
        except (TidemillError, OSError, HTTPException) as error:
            await self._send(LiveEvent("error", error=explained(error)))

    async def _receive(self) -> bytes | str:
        try:
            async with asyncio.timeout(_IDLE_SECONDS):
                message = await self._socket.receive()
        except TimeoutError:
            raise UsageError(
                f"Nothing has come for {_IDLE_SECONDS} s. Send silence during a break."
            ) from None
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        data: bytes | None = message.get("bytes")
        return str(message["text"]) if data is None else data

    async def _send(self, event: LiveEvent) -> None:
        # That the client has gone shows in `_receive`, after the last of its sound.
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.send_text(msgspec.json.encode(event).decode())
