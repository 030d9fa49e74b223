"""Finds people, organisations and places. A first pass tags portions, and a second puts them in place."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from tidemill.datatypes import codec
from tidemill.datatypes.columns import Column
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.datatypes.mentions import SHORT, Mention
from tidemill.datatypes.model_ref import ModelRef
from tidemill.datatypes.passages import placed_segments
from tidemill.errors import UsageError
from tidemill.models.hub import pin, read_json
from tidemill.steps.base import Device, Earlier, File, Input, Output, Requirement, Segment, Step
from tidemill.steps.extraction.names import PERSON, key_of, tidied
from tidemill.steps.extraction.references import Named, full_names
from tidemill.steps.extraction.spans import as_prose, spans, type_of
from tidemill.steps.portions import offsets, portions
from tidemill.steps.two_passes import first_pass, is_first_pass, passages_read, readers

if TYPE_CHECKING:
    from tidemill.models.text.tagger import Tagger

_DEFAULT_MODEL = "dslim/bert-base-NER"
_PORTION_BYTES = 6000
_CONTEXT = 10


class EntityParams(msgspec.Struct, frozen=True):
    min_score: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.6


class _Found(msgspec.Struct, array_like=True):
    text: str
    type: str
    offset: int
    score: float
    before: str
    place: dict[str, Any]


class Entities(Step[EntityParams, str, "Tagger"]):
    reads = "text"
    default_model = _DEFAULT_MODEL
    Params = EntityParams
    # In thousands of characters.
    batch_work = 48
    batch_seconds = 4

    @classmethod
    def pin_model(cls, name: str) -> ModelRef:
        model = pin(name)
        if model.name != _DEFAULT_MODEL:
            tags = (read_json(model, "config.json") or {}).get("id2label", {}).values()
            if not any(map(type_of, tags)):
                raise UsageError(
                    f"{name} tags no people, organisations or places. Name a model like {_DEFAULT_MODEL}."
                )
        return model

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        return [*readers(named), *first_pass(self)]

    def columns(self) -> Sequence[Column]:
        return [Column("name", repeats=True), Column("type", repeats=True)]

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        passages = passages_read(earlier, self.recipe.step)
        if is_first_pass(self):
            return [
                Input(Part(one.page, start=one.start, end=one.end), text, work=0.1 + len(text) / 1000)
                for one, _, text in _portions(passages)
            ]
        if not earlier[self.recipe.step]:
            return []
        # A portion that failed is missing, so the others are known by their texts.
        tagged = {own["of"]: own["spans"] for one in earlier[self.recipe.step] if (own := one.output.value)}
        clock = _Clock(passages, earlier)
        found = [
            _Found(
                text[start:end],
                type,
                offset + start,
                score,
                text[max(start - _CONTEXT, 0) : start],
                clock.place(passage, offset + start, offset + end),
            )
            for passage, offset, text in _portions(passages)
            for start, end, type, score in tagged.get(_digest(text), ())
            if score >= self.params.min_score
        ]
        return [Input(output=codec.encode(found), work=0.1)]

    def prepare(self, input: Input, file: File | None) -> str | Output:
        return input.text or _assembled(codec.decode(input.output or b"", list[_Found]))

    def load(self, device: Device) -> "Tagger":
        from tidemill.models.text.tagger import Tagger

        return Tagger(self.model, device)

    def infer(self, model: "Tagger", batch: Sequence[str]) -> Sequence[dict[str, Any]]:
        tagged = zip(batch, model([as_prose(text) for text in batch]), strict=True)
        return [
            {"of": _digest(text), "spans": [list(one) for one in spans(text, words)]}
            for text, words in tagged
        ]


def _portions(passages: Sequence[Segment]) -> Iterator[tuple[Segment, int, str]]:
    """Each with its passage, and its offset in the item's text."""
    for passage, offset in zip(passages, offsets(passages), strict=True):
        for start, end in portions(passage.text, _PORTION_BYTES):
            yield passage, offset + start, passage.text[start:end]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class _Clock:
    """Tells the page of an offset, or its time as closely as the transcript's segments do."""

    def __init__(self, passages: Sequence[Segment], earlier: Earlier) -> None:
        self._offsets: list[int] = []
        self._spoken: list[Segment] = []
        if any(one.start is not None for one in passages):
            text, at = "\n\n".join(one.text for one in passages), 0
            for segment in placed_segments(one for own in earlier.values() for one in own):
                if segment.start is not None and (found := text.find(segment.text, at)) >= 0:
                    self._offsets.append(found)
                    self._spoken.append(segment)
                    at = found + len(segment.text)

    def place(self, passage: Segment, start: int, end: int) -> dict[str, Any]:
        if passage.start is None:
            return {"page": passage.page}
        first, last = (bisect_right(self._offsets, at) - 1 for at in (start, end - 1))
        if first < 0 or (self._spoken[first].start or 0) < passage.start:
            return {"start": passage.start, "end": passage.end}
        return {"start": self._spoken[first].start, "end": self._spoken[last].end}


def _mentions(name: str, text: str, type: str) -> Iterator[Mention]:
    if key := key_of(name, type):
        yield Mention(type, key, name)
        short = key.split()[-1] if type == PERSON else key_of(text, type)
        if short != key:
            yield Mention(SHORT + type, short, name)


def _assembled(found: Sequence[_Found]) -> Output:
    named, end = [], -_CONTEXT
    for one in found:
        gap = one.before[end - one.offset :] if 0 < one.offset - end < _CONTEXT else None
        named.append(Named(tidied(one.text), one.type, one.before, gap))
        end = one.offset + len(one.text)
    entries = []
    mentions: dict[tuple[str, str], Mention] = {}
    for one, name in zip(found, full_names(named), strict=True):
        span = [one.offset, one.offset + len(one.text)]
        entries.append(
            {"name": name, "type": one.type, "text": one.text, "span": span, **one.place, "score": one.score}
        )
        for mention in _mentions(name, one.text, one.type):
            mentions.setdefault((mention.type, mention.key), mention)
    return Output(value=entries, mentions=sorted(mentions.values()))
