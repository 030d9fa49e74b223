"""What crosses the WebSocket of a live recording besides its sound."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from tidemill.datatypes.http_messages import Name, Pairs, Request, Submission
from tidemill.errors import Problem

LARGEST_MESSAGE = 1 << 20


class Start(Request, frozen=True, tag="start"):
    """The first message. Sound follows in binary ones, as mono 16-bit little-endian samples."""

    rate: Annotated[int, Meta(ge=8000, le=96_000)] = 16_000
    name: Name = ""
    steps: Annotated[list[str], Meta(max_length=64)] | None = None
    models: dict[str, str] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    meta: Pairs = field(default_factory=dict)

    def submission(self) -> Submission:
        return Submission(steps=self.steps, models=self.models, params=self.params, meta=self.meta)


class Stop(Request, frozen=True, tag="stop"):
    pass


class LiveEvent(Struct, frozen=True, omit_defaults=True):
    """Times are in seconds of sound."""

    type: Literal["recording", "listening", "partial", "final", "skipped", "saved", "error", "stored"]
    text: str | None = None
    start: float | None = None
    end: float | None = None
    error: Problem | None = None
    job: int | None = None
    source: str | None = None
