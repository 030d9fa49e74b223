"""The records that cross the interface of a step."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tidemill.datatypes.media_info import WHOLE, MediaInfo, Part
from tidemill.datatypes.mentions import Mention
from tidemill.datatypes.model_ref import ModelRef


class Recipe(msgspec.Struct, frozen=True):
    """Everything besides the input that decides a result."""

    step: str
    version: str
    params: dict[str, Any]
    model: ModelRef | None

    def key(self) -> bytes:
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).digest()


class Input(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a step reads: `text`, `vector` or `output` if one is set, else `part` of the file."""

    part: Part = WHOLE
    text: str | None = None
    vector: bytes | None = None
    # Its cost, in the unit of the step's `batch_work`.
    work: float = 1
    # An `Output` of other steps, encoded.
    output: bytes | None = None
    # For a `text` that goes on from another: the headings that still hold, as Markdown.
    # For a part of the file: what earlier steps found there, if the result depends on it.
    before: str = ""

    @property
    def reads_file(self) -> bool:
        return self.text is None and self.vector is None and self.output is None


class File(NamedTuple):
    """Checked bytes on this machine. The path's name means nothing."""

    path: Path
    shape: MediaInfo


class Seen(NamedTuple):
    """A prepared picture: grey or BGR bytes of all of it, perhaps fewer than its natural size."""

    pixels: Any
    width: int
    height: int


class Segment(msgspec.Struct, omit_defaults=True):
    """A stretch of text. Times count from the input's start; `page` is unset if the input is one page."""

    text: str
    page: int | None = None
    # Left, top, right, bottom.
    box: tuple[float, float, float, float] | None = None
    start: float | None = None
    end: float | None = None
    confidence: float | None = None
    # For a chunk: those above it, outermost first.
    headings: list[str] | None = None


class Label(msgspec.Struct):
    name: str
    score: float


class Artifact(msgspec.Struct):
    data: bytes
    suffix: str


class Output(msgspec.Struct, omit_defaults=True):
    """What a step gives for one input. It names no source."""

    segments: list[Segment] = []
    # The input as Markdown, where that is more than its segments in a row.
    text: str | None = None
    labels: list[Label] = []
    # Little-endian float32 rows of unit length: one for each segment, or just one.
    vectors: bytes | None = None
    artifact: Artifact | None = None
    # Parts of the file that later steps should read, such as pages with no text layer.
    parts: list[Part] = []
    # Anything else. Rows show it under the step's name.
    data: dict[str, Any] = {}
    # Set if some of the input could not be read: which, and why. The item ends as `partial`.
    unread: str | None = None
    # Any JSON value. If the input is the whole item, rows show it bare under the step's name.
    value: Any = None
    # It serves the items that await it, but no later job: a fallback gave it, or a reader was missing.
    provisional: bool = False
    # Indexed, so that sources which name the same thing can be found. Rows do not show them.
    mentions: list[Mention] = []
    # Its `text`, if it has any, takes the place of what `parse` or `ocr` read in the same part.
    replaces: bool = False


class Placed(NamedTuple):
    """An output with its place in the file."""

    part: Part
    output: Output


Earlier = Mapping[str, Sequence[Placed]]


class Requirement(NamedTuple):
    step: str
    model: str | None = None
    # It is only a source of text, and so is left out of a job that names another.
    for_text: bool = False
    # For a hidden first pass of the step itself, with its model: all of that pass's parameters.
    params: dict[str, Any] | None = None
