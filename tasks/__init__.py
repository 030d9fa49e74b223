"""The Celery app, for `celery -A tidemill.tasks`, and its thin tasks."""

import functools
from typing import Any


@functools.cache
def _app() -> Any:
    from tidemill.broker.celery_app import make_app
    from tidemill.settings import Settings

    return make_app(Settings.load())


def __getattr__(name: str) -> Any:
    """Made on first use, since a producer builds its own from its own settings."""
    if name == "app":
        return _app()
    raise AttributeError(name)
