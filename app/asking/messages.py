"""A question, and the events that answer it. They are the same in Python and over HTTP."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from tidemill.datatypes.http_messages import Request, Text, Unsent, Upload, Url
from tidemill.datatypes.media_info import Kind
from tidemill.errors import InputError, Outage, Problem, SetupError, TidemillError, TooLarge, UsageError
from tidemill.generation.messages import Usage
from tidemill.generation.selection import Preferences
from tidemill.store.columns import printable

MOST_INPUTS = 1000

Fusion = Literal["early", "middle", "late"]
_Seconds = Annotated[float, Meta(gt=0, le=86400)]
_Name = Annotated[str, Meta(min_length=1, max_length=1024)]


class Question(Request, frozen=True):
    """docs/reference/questions.md explains each field."""

    question: Annotated[str, Meta(pattern=r"\S", max_length=100_000)]
    model: _Name | None = None
    prefer: Literal["quality", "speed", "cost"] = "quality"
    min_quality: Annotated[float, Meta(ge=0, le=100)] = 0
    max_wait: _Seconds | None = None
    fusion: Literal["auto", "early", "middle", "late"] = "auto"
    max_tokens: Annotated[int, Meta(ge=1, le=100_000)] = 512
    timeout: _Seconds | None = None
    fresh: bool = False
    output: Literal["text", "speech", "image"] = "text"
    voice: _Name | None = None
    image_model: _Name | None = None

    @staticmethod
    def of(text: str, options: Mapping[str, Any]) -> "Question":
        if not text.strip():
            raise UsageError("The question is empty. Write what you want to know.")
        given = {name: value for name, value in options.items() if value is not None}
        try:
            return msgspec.convert(given | {"question": printable(text)}, Question)
        except msgspec.ValidationError as error:
            raise UsageError(f"The question or an option is wrong: {error}.") from None

    @property
    def preferences(self) -> Preferences:
        return Preferences(self.prefer, self.min_quality, self.max_wait)


class Asked(Question, Struct, frozen=True):
    """A question over HTTP. With no input, here or as a file of the same form, the store is searched."""

    texts: list[Text | str] = []
    urls: list[Url] = []
    uploads: list[Upload] = []
    unsent: list[Unsent] = []
    # Ingested sources, as rows name them.
    sources: list[Url] = []


class Citation(Struct, frozen=True):
    """A passage or a picture that the model was given."""

    # As the answer writes it in brackets, such as S2.
    mark: str
    source: str
    kind: Kind
    page: int | None
    start: float | None
    end: float | None
    snippet: str
    # Set if the source has been ingested.
    item: int | None
    # Whether the answer's text holds the mark.
    is_marked: bool = False

    @property
    def place(self) -> str:
        if self.start is not None:
            minutes, seconds = divmod(int(self.start), 60)
            return f", at {minutes}:{seconds:02}"
        return f", page {self.page}" if self.page else ""


class LeftOut(Struct, frozen=True):
    """An input that the answer lacks. With the code `partial`, it lacks only a part of it."""

    source: str
    code: str
    message: str


class Media(Struct, frozen=True):
    media_type: str
    data: bytes


class _Event(Struct, frozen=True, tag_field="event"):
    @property
    def event(self) -> str:
        return str(self.__struct_config__.tag)


class Status(_Event, frozen=True, tag="status", omit_defaults=True):
    stage: Literal[
        "accepted", "searching", "preparing", "left_out", "ranking", "answering", "merging", "output"
    ]
    message: str
    source: str | None = None
    problem: Problem | None = None


class Delta(_Event, frozen=True, tag="delta"):
    text: str


class Reply(_Event, frozen=True, tag="done"):
    text: str
    # Those that the text marks or, if it marks none, all that the model was given.
    citations: list[Citation] = []
    left_out: list[LeftOut] = []
    # What the reader should know of how the answer was made, such as that only some passages were read.
    notes: list[str] = []
    # None if no model was asked.
    model: str | None = None
    fusion: Fusion | None = None
    finish: Literal["stop", "length"] = "stop"
    cached: bool = False
    searched: bool = False
    usage: list[Usage] = []
    media: Media | None = None


class Failure(_Event, frozen=True, tag="error"):
    code: str
    message: str

    @staticmethod
    def of(error: TidemillError) -> "Failure":
        if isinstance(error, InputError):
            return Failure(error.problem.code, str(error))
        code = next((code for code, kind in _FAULTS.items() if isinstance(error, kind)), "setup")
        return Failure(code, str(error))

    @property
    def blames_input(self) -> bool:
        return self.code not in _FAULTS

    def as_error(self) -> TidemillError:
        return InputError(self.code, self.message) if self.blames_input else _FAULTS[self.code](self.message)


Event = Status | Delta | Reply | Failure

_FAULTS: dict[str, type[TidemillError]] = {"invalid": UsageError, "unavailable": Outage, "setup": SetupError}


def reply_among(events: Iterable[Event]) -> Reply:
    """Waits for the last event, and raises it if it is a failure."""
    *_, last = events
    if isinstance(last, Failure):
        raise last.as_error()
    assert isinstance(last, Reply)
    return last


def check_inputs(count: int, *, are_named: bool = True) -> None:
    if count > MOST_INPUTS:
        raise TooLarge(f"A question has at most {MOST_INPUTS:,} inputs. Ingest them, and ask with no source.")
    if are_named and not count:
        raise UsageError("There is no file in what was named. Name one or, to search the store, nothing.")
