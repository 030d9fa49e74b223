"""Where this process keeps converted models, the hub's answers and the code of steps."""

import os
from pathlib import Path

from tidemill.settings import Settings

_of_client: Path | None = None


def follow(settings: Settings) -> None:
    """A client's `config` or `home` can lead to a settings file that this process would not find itself."""
    global _of_client
    _of_client = None if os.environ.get("TIDEMILL_CACHE") else settings.cache


def cache_folder() -> Path:
    return _of_client if _of_client and not os.environ.get("TIDEMILL_CACHE") else Settings.load().cache
