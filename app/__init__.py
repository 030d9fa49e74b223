"""Tidemill turns documents, images and recordings into text, labels and vectors that can be searched."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tidemill.errors import SetupError, TidemillError, UsageError

if TYPE_CHECKING:
    from tidemill.client import Tidemill
    from tidemill.exports import Export, Removal
    from tidemill.job import Job
    from tidemill.pipeline.progress import Progress
    from tidemill.remote import Remote
    from tidemill.search import Hit
    from tidemill.store.chunks import Chunk
    from tidemill.store.rows import Row

__all__ = [
    "Chunk",
    "Export",
    "Hit",
    "Job",
    "Progress",
    "Remote",
    "Removal",
    "Row",
    "SetupError",
    "Tidemill",
    "TidemillError",
    "UsageError",
]

_MODULES = {
    "Tidemill": "client",
    "Job": "job",
    "Progress": "pipeline.progress",
    "Remote": "remote",
    "Hit": "search",
    "Row": "store.rows",
    "Chunk": "store.chunks",
    "Export": "exports",
    "Removal": "exports",
}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `tidemill --help` and a worker's start pay for none of it."""
    if name not in _MODULES:
        raise AttributeError(f"module 'tidemill' has no attribute {name!r}")
    return getattr(import_module(f"tidemill.{_MODULES[name]}"), name)
