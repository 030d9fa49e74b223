"""Metrics, probes, and a span and a log line for each request where those are asked for."""

import asyncio
import logging
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidemill.api.bodies import as_json
from tidemill.api.callers import Operator
from tidemill.api.metrics import CONTENT_TYPE, exposition
from tidemill.errors import SetupError
from tidemill.monitoring import logs, tracing
from tidemill.settings import Settings
from tidemill.store.store import Store

log = logging.getLogger(__name__)

_POLLED = "/metrics", "/healthz", "/readyz"
_JOB = re.compile(r"/jobs/([0-9]{1,18})(?:/|$)")
_UNCACHED = {"Cache-Control": "no-store"}
_PROBE_SECONDS = 2.0
_TRUSTED_SECONDS = 1.0

router = APIRouter(include_in_schema=False)


def add_to(app: FastAPI, store: Store) -> None:
    app.state.probes = {
        "database": _Probe(lambda: bool(_storage_mark(store))),
        "storage": _Probe(lambda: store.storage.exists(_storage_mark(store))),
    }
    app.include_router(router)
    if tracing.spans() or store.settings.log_format == "json":
        app.add_middleware(_Observer, store.settings)


@router.get("/metrics")
def metrics(caller: Operator) -> Response:
    """They count every tenant's work, so they are the operator's."""
    return Response(exposition(caller.mill.store), headers=_UNCACHED, media_type=CONTENT_TYPE)


@router.get("/healthz")
async def health() -> Response:
    """Asks nothing else, since restarting this process would mend no database."""
    return as_json({"alive": True}, headers=_UNCACHED)


@router.get("/readyz")
async def readiness(request: Request) -> Response:
    """Workers and the broker are left out: a job can be accepted without them."""
    probes: dict[str, _Probe] = request.app.state.probes
    passed = await asyncio.gather(*(probe.passes() for probe in probes.values()))
    return as_json(dict(zip(probes, passed, strict=True)), 200 if all(passed) else 503, _UNCACHED)


class _Probe:
    """Callers need no key, so however many ask, one check runs at a time and its answer is kept a moment."""

    def __init__(self, check: Callable[[], bool]) -> None:
        self._check = check
        self._latest: asyncio.Future[bool] | None = None
        self._trusted_until = 0.0

    async def passes(self) -> bool:
        if self._latest is None or (self._latest.done() and time.monotonic() > self._trusted_until):
            self._latest = asyncio.ensure_future(asyncio.to_thread(self._run))
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.shield(self._latest), _PROBE_SECONDS)
        return False

    def _run(self) -> bool:
        try:
            return self._check()
        except (SetupError, OSError) as error:
            log.warning("The server is not ready. %s", error)
            return False
        finally:
            self._trusted_until = time.monotonic() + _TRUSTED_SECONDS


def _storage_mark(store: Store) -> str:
    """The file that ties a storage to its database, which an unmounted folder would lack."""
    with store.read() as tx:
        return f"store-{tx.counter('store_id'):x}"


class _Observer:
    """Records the route's pattern and never the URL, which may hold a query or a source's name."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings, self._spans = app, settings, tracing.spans()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _POLLED:
            await self._app(scope, receive, send)
            return
        started, status, location = time.perf_counter(), 500, ""

        async def noted(message: Message) -> None:
            nonlocal status, location
            if message["type"] == "http.response.start":
                status = message["status"]
                location = Headers(raw=message.get("headers", [])).get("location", "")
            await send(message)

        with ExitStack() as stack:
            method = scope["method"]
            describe = self._spans and stack.enter_context(self._spans.request(method, Headers(scope=scope)))
            try:
                await self._app(scope, receive, noted)
            finally:
                route = _route(scope)
                if describe:
                    describe(route, status)
                if self._settings.log_format == "json":
                    seconds = round(time.perf_counter() - started, 4)
                    with logs.about(status=status, seconds=seconds, **_job_in(location or scope["path"])):
                        logs.tell(self._settings, f"{method} {route or 'an unknown route'}")


def _route(scope: Scope) -> str:
    """A route knows its own pattern, but not the prefix that it is included under."""
    route = scope.get("route")
    if isinstance(route, APIRoute):
        return f"{scope['path'].rsplit('/', route.path.count('/'))[0]}{route.path}"
    return getattr(route, "path", "")


def _job_in(path: str) -> dict[str, int]:
    found = _JOB.search(path)
    return {"job": int(found[1])} if found else {}
