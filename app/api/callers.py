"""Who is calling. Routes take `Mill` for the caller's client, `Calling` for the caller, or `Operator`."""

import math
import time
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection

from tidemill.api.bodies import as_json, gives
from tidemill.api.limits import RateLimit
from tidemill.client.local import Tidemill
from tidemill.datatypes.http_messages import Identity
from tidemill.errors import Forbidden
from tidemill.steps.registry import installed
from tidemill.store.queries import keys

COOKIE = "tidemill_session"
# So long can a key still work after it is revoked.
_TRUSTED_SECONDS = 1.0

router = APIRouter(tags=["session"])


class Caller(NamedTuple):
    mill: Tidemill
    # None on a server that has no keys.
    key_id: int | None
    is_operator: bool
    limit: RateLimit

    def pay(self) -> None:
        """Count a request that needs inference. Raises 429 if the caller has made too many."""
        if seconds := self.limit.take(self.key_id):
            raise HTTPException(
                429,
                "Too many requests that need inference. Wait, or put more sources in each job.",
                {"Retry-After": str(math.ceil(seconds))},
            )


class Gate:
    def __init__(self, mill: Tidemill, *, is_exposed: bool) -> None:
        self._mill, self._is_exposed = mill, is_exposed
        self._limit = RateLimit(mill.settings.rate_limit)
        self._trusted: dict[tuple[str, str], Caller] = {}
        self._trusted_until = 0.0

    async def admit(self, request: HTTPConnection) -> Caller:
        """Raises 401."""
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
        shown = secret, "" if secret else request.cookies.get(COOKIE, "")
        if time.monotonic() > self._trusted_until:
            self.forget()
        trusted = self._trusted
        if shown not in trusted:
            trusted[shown] = await run_in_threadpool(self._look_up, *shown)
        return trusted[shown]

    def forget(self) -> None:
        self._trusted, self._trusted_until = {}, time.monotonic() + _TRUSTED_SECONDS

    def _look_up(self, secret: str, token: str) -> Caller:
        with self._mill.store.read() as tx:
            if key := keys.find(tx, secret) if secret else keys.find_by_session(tx, token):
                return Caller(self._mill.for_tenant(key.tenant), key.id, key.operator, self._limit)
            if not (secret or self._is_exposed or keys.ever_made(tx)):
                return Caller(self._mill, None, True, self._limit)
        raise HTTPException(
            401,
            "A valid API key is needed. Send it as `Authorization: Bearer KEY`.",
            {"WWW-Authenticate": "Bearer"},
        )


async def caller_of(request: HTTPConnection) -> Caller:
    gate: Gate = request.app.state.gate
    return await gate.admit(request)


async def _mill_of(request: Request) -> Tidemill:
    return (await caller_of(request)).mill


async def _operator_of(request: Request) -> Caller:
    caller = await caller_of(request)
    if not caller.is_operator:
        raise Forbidden("This needs an operator's key. `tidemill keys create --operator` makes one.")
    return caller


Calling = Annotated[Caller, Depends(caller_of)]
Mill = Annotated[Tidemill, Depends(_mill_of)]
Operator = Annotated[Caller, Depends(_operator_of)]


@router.get("/session", responses=gives(Identity))
async def identity(caller: Calling) -> Response:
    """Who the caller is, and what the server takes."""
    return _identity(caller)


@router.post("/session", responses=gives(Identity))
def sign_in(request: Request, caller: Calling) -> Response:
    """Trade a key for a cookie, which a browser also sends for images, downloads and event streams."""
    response = _identity(caller)
    # A session does not renew itself.
    if caller.key_id and ("authorization" in request.headers or "x-api-key" in request.headers):
        with caller.mill.store.write() as tx:
            token = keys.open_session(tx, caller.key_id)
        is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            COOKIE, token, keys.SESSION_SECONDS, secure=is_secure, httponly=True, samesite="strict"
        )
    return response


@router.delete("/session", status_code=204)
def sign_out(request: Request, mill: Mill) -> Response:
    with mill.store.write() as tx:
        keys.close_session(tx, request.cookies.get(COOKIE, ""))
    request.app.state.gate.forget()
    response = Response(status_code=204)
    response.delete_cookie(COOKIE)
    return response


def _identity(caller: Caller) -> Response:
    settings = caller.mill.settings
    return as_json(
        Identity(
            caller.mill.tenant,
            caller.is_operator,
            needs_key=caller.key_id is not None,
            upload_limit=settings.upload_limit,
            presigns=settings.storage_url.startswith("s3://"),
            steps=sorted(installed()),
        )
    )
