"""Serves the web page's own files, which hold no data and so need no key."""

from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from tidemill.api.routes import corrections, pictures, review
from tidemill.web.renderer import Renderer

_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "connect")),
    # An answer's image or speech comes within its last event.
    *(f"{kind}-src 'self' data:" for kind in ("img", "media")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses to make markup of any string.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
# Always asked for again, by ETag, so that an upgrade never mixes old modules with new.
_HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Cache-Control": "no-cache"}


class _Files(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_HEADERS)
        return response


def add_to(app: FastAPI, prefix: str) -> None:
    app.state.renderer = Renderer()
    for noun in (review, pictures, corrections):
        app.include_router(noun.router, prefix=prefix)
    static = _Files(directory=str(files("tidemill.web") / "static"))
    app.mount("/static", static)

    @app.get("/", include_in_schema=False)
    async def index(request: Request) -> Response:
        return await static.get_response("index.html", request.scope)
