"""Keeps other sites' pages from using the server through a browser, and bounds bodies."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidemill.api.bodies import LARGEST_JSON
from tidemill.api.faults import refusal
from tidemill.errors import TooLarge
from tidemill.system.addresses import is_loopback

_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
]
_UNCACHED = b"cache-control", b"no-store"
# What a browser may keep is for the caller who asked, not for the next to sign in.
_PER_CALLER = b"vary", b"Authorization, Cookie, X-API-Key"
# The only routes that take files.
_STREAMING = "/api/v1/ask", "/api/v1/jobs", "/api/v1/contents", "/api/v1/search"


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str], is_exposed: bool, upload_limit: int) -> None:
        self._app, self._is_exposed, self._upload_limit = app, is_exposed, upload_limit
        self._hosts = {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        # A form has more in it than its files.
        limit = room = LARGEST_JSON + (self._upload_limit if scope["path"] in _STREAMING else 0)

        async def bounded() -> Message:
            nonlocal room
            message = await receive()
            room -= len(message.get("body", b""))
            if room < 0:
                raise TooLarge(_over(limit))
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = message["headers"] = [*message.get("headers", ()), *_HEADERS]
                if scope["path"].startswith("/api/"):
                    is_kept = any(name == _UNCACHED[0] for name, _ in headers)
                    headers.append(_PER_CALLER if is_kept else _UNCACHED)
            await send(message)

        await (self._refusal(dict(scope["headers"]), limit) or self._app)(scope, bounded, marked)

    def _refusal(self, headers: dict[bytes, bytes], limit: int) -> Response | None:
        host = headers.get(b"host", b"").decode("latin-1").lower()
        if not self._serves(host):
            return refusal(400, "This Host is not served. List its name in TIDEMILL_ALLOWED_HOSTS.")
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1").lower().partition("://")[2]
            if origin != host and origin not in self._hosts:
                return refusal(403, "A page from another origin may not use this server.")
        length = headers.get(b"content-length", b"")
        if length.isdigit() and int(length) > limit:
            return refusal(413, _over(limit), {"Connection": "close"})
        return None

    def _serves(self, host: str) -> bool:
        """Any name but these could be another site's, pointed at this machine."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in self._hosts or host in self._hosts or is_loopback(name):
                return True
            return self._is_exposed and bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _over(limit: int) -> str:
    return f"The body is over the limit of {limit:,} bytes."
