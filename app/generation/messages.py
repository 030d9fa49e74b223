"""What goes to a generative model, and what comes back."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from tidemill.errors import InputError, Outage


class Picture(msgspec.Struct, frozen=True):
    """An encoded image, as `pictures` makes it for a model."""

    data: bytes
    media_type: str
    width: int
    height: int


class Message(msgspec.Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    parts: tuple[str | Picture, ...]

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in self.parts if isinstance(part, str))


class Prompt(msgspec.Struct, frozen=True):
    messages: tuple[Message, ...]
    # The longest answer.
    max_tokens: int = 512
    # A JSON Schema. A local model is held to it; a server is asked to be, so check its answer.
    schema: dict[str, Any] | None = None
    temperature: float = 0

    @classmethod
    def of(cls, *parts: str | Picture, system: str | None = None, **options: Any) -> "Prompt":
        """One turn of a user's. `options` are the other fields."""
        opening = [Message("system", (system,))] if system else []
        return cls((*opening, Message("user", parts)), **options)

    @property
    def pictures(self) -> list[Picture]:
        return [part for message in self.messages for part in message.parts if isinstance(part, Picture)]


class Usage(msgspec.Struct, frozen=True):
    """What calls to one model took. The cost is in the unit of the registry's prices."""

    model: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    calls: int = 1


class Answer(msgspec.Struct, frozen=True):
    text: str
    # `length` means that it was cut off at `max_tokens` or at the context's end.
    finish: Literal["stop", "length"]
    usage: Usage
    # Whether another model answered for the one that was chosen.
    fell_back: bool = False

    @property
    def is_whole(self) -> bool:
        return self.finish == "stop"

    @property
    def may_be_cached(self) -> bool:
        return self.is_whole and not self.fell_back


class ModelDown(Outage):
    """The model cannot answer now. No input is to blame."""


def too_long(model: str, context: int | None) -> InputError:
    size = f", {context:,} tokens" if context else ""
    return InputError(
        "too_long",
        f"The prompt is past the context of {model}{size}. Give it less, or name a model with a larger one.",
    )


def summed(usages: Sequence[Usage]) -> list[Usage]:
    """One for each model, in the order of their first calls."""
    totals: dict[str, Usage] = {}
    for one in usages:
        so_far = totals.get(one.model, Usage(one.model, calls=0))
        totals[one.model] = Usage(
            one.model,
            so_far.input_tokens + one.input_tokens,
            so_far.output_tokens + one.output_tokens,
            round(so_far.cost + one.cost, 10),
            so_far.calls + one.calls,
        )
    return list(totals.values())
