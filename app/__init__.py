"""Tidemill turns documents, images and recordings into text, labels and vectors that can be searched."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tidemill.errors import InputError, SetupError, TidemillError, UsageError

if TYPE_CHECKING:
    from tidemill.asking.messages import Reply
    from tidemill.client.asynchronous import AsyncTidemill
    from tidemill.client.local import Tidemill
    from tidemill.client.remote import Remote
    from tidemill.exports import Export, Removal
    from tidemill.jobs.job import Job, StoppedEarly
    from tidemill.jobs.progress import Progress
    from tidemill.models.runtime.devices import Device
    from tidemill.search.entities import Entity
    from tidemill.search.hits import Hit
    from tidemill.steps.base import Artifact, Label, Output, Segment, Step
    from tidemill.store.queries.chunks import Chunk
    from tidemill.store.queries.repeats import Repeat
    from tidemill.store.queries.rows import Row

__all__ = [
    "Artifact",
    "AsyncTidemill",
    "Chunk",
    "Device",
    "Entity",
    "Export",
    "Hit",
    "InputError",
    "Job",
    "Label",
    "Output",
    "Progress",
    "Remote",
    "Removal",
    "Repeat",
    "Reply",
    "Row",
    "Segment",
    "SetupError",
    "Step",
    "StoppedEarly",
    "Tidemill",
    "TidemillError",
    "UsageError",
]

_NAMES = {
    "client.asynchronous": ("AsyncTidemill",),
    "search.entities": ("Entity",),
    "store.queries.repeats": ("Repeat",),
    "asking.messages": ("Reply",),
    "client.local": ("Tidemill",),
    "exports": ("Export", "Removal"),
    "jobs.job": ("Job", "StoppedEarly"),
    "models.runtime.devices": ("Device",),
    "jobs.progress": ("Progress",),
    "client.remote": ("Remote",),
    "search.hits": ("Hit",),
    "steps.base": ("Artifact", "Label", "Output", "Segment", "Step"),
    "store.queries.chunks": ("Chunk",),
    "store.queries.rows": ("Row",),
}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `tidemill --help` and a worker's start pay for none of it."""
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(f"tidemill.{module}"), name)
    raise AttributeError(f"module 'tidemill' has no attribute {name!r}")
