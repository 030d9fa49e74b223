"""Tidemill turns documents, images and recordings into text, labels and vectors that can be searched."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tidemill.errors import InputError, SetupError, TidemillError, UsageError

if TYPE_CHECKING:
    from tidemill.asking.records import Reply
    from tidemill.asynchronous import AsyncTidemill
    from tidemill.client import Tidemill
    from tidemill.exports import Export, Removal
    from tidemill.job import Job, StoppedEarly
    from tidemill.models.devices import Device
    from tidemill.pipeline.standing import Progress
    from tidemill.remote import Remote
    from tidemill.search import Hit
    from tidemill.search.entities import Entity
    from tidemill.steps.base import Artifact, Label, Output, Segment, Step
    from tidemill.store.chunks import Chunk
    from tidemill.store.repeats import Repeat
    from tidemill.store.rows import Row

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
    "asynchronous": ("AsyncTidemill",),
    "search.entities": ("Entity",),
    "store.repeats": ("Repeat",),
    "asking.records": ("Reply",),
    "client": ("Tidemill",),
    "exports": ("Export", "Removal"),
    "job": ("Job", "StoppedEarly"),
    "models.devices": ("Device",),
    "pipeline.standing": ("Progress",),
    "remote": ("Remote",),
    "search": ("Hit",),
    "steps.base": ("Artifact", "Label", "Output", "Segment", "Step"),
    "store.chunks": ("Chunk",),
    "store.rows": ("Row",),
}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `tidemill --help` and a worker's start pay for none of it."""
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(f"tidemill.{module}"), name)
    raise AttributeError(f"module 'tidemill' has no attribute {name!r}")
