"""Puts the service together, and runs it."""

import functools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from tidemill.api import callers, openapi
from tidemill.api.background import BackgroundTasks
from tidemill.api.faults import handle_faults
from tidemill.api.guard import Guard
from tidemill.api.routes import (
    ask,
    contents,
    events,
    export,
    forget,
    items,
    jobs,
    live,
    models,
    monitoring,
    page,
    relations,
    search,
)
from tidemill.client.local import Tidemill
from tidemill.sources.access_policy import AccessPolicy, entries
from tidemill.store.queries.hot_cache import HotCache

PREFIX = "/api/v1"


def make_app(mill: Tidemill, *, is_exposed: bool = False) -> FastAPI:
    """With `is_exposed`, other machines can reach it, so it answers nobody who has no key."""
    background = BackgroundTasks(mill)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        background.start()
        yield
        background.stop()

    app = FastAPI(
        title="Tidemill",
        version=version("tidemill"),
        summary="Turns documents, images and recordings into searchable text, labels and vectors.",
        lifespan=lifespan,
        # Both pages would load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.mill = mill
    app.state.gate = callers.Gate(mill, is_exposed=is_exposed)
    app.state.hot = contents.HotPath(HotCache(mill.store))
    # Event streams ask, since the server waits for every response before it stops.
    app.state.is_stopping = lambda: False
    handle_faults(app)
    hosts = entries(mill.settings.allowed_hosts)
    app.add_middleware(Guard, hosts, is_exposed, AccessPolicy.of(mill.settings).largest)

    nouns = contents, jobs, events, items, search, ask, relations, models, live, export, forget, callers
    for noun in nouns:
        app.include_router(noun.router, prefix=PREFIX)

    # The web page and its own routes.
    page.add_to(app, PREFIX)

    # Monitoring.
    monitoring.add_to(app, mill.store)

    app.openapi = functools.cache(lambda: openapi.describe(app))  # type: ignore[method-assign]
    return app
