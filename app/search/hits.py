"""Turns a source's best match into what a user sees: its place, a snippet and a thumbnail."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import WHOLE, Kind, Part
from tidemill.datatypes.passages import passages, placed_segments
from tidemill.datatypes.results import Placed, Segment
from tidemill.search.filters import confident_labels
from tidemill.search.ranking import Ranked
from tidemill.search.snippets import overlap, snippet
from tidemill.store.columns import output_of, printable
from tidemill.store.database import Transaction
from tidemill.store.queries.records import SHOWN
from tidemill.store.schema.core import contents, items, needs, recipes, results, sources

# How much of a chunk's beginning is looked for in the speech, to tell when it was said.
_OPENING_CHARACTERS = 40


class Hit(msgspec.Struct, frozen=True):
    source: str
    # From 0 to 1, and comparable between searches.
    score: float
    snippet: str
    page: int | None
    # In seconds, for a recording.
    start: float | None
    # None for a source that could not be read, which only filters find.
    kind: Kind | None
    item: int
    job: int
    # The key of an artifact.
    thumbnail: str | None


_ITEMS = select(items.c.id, items.c.job_id, contents.c.kind).where(
    sources.c.id == items.c.source_id, contents.c.id == sources.c.content_id
)
_THUMBNAILS = SHOWN.add_columns(results.c.artifact).where(recipes.c.step == "thumbnail")
_CONTEXT = (
    SHOWN.add_columns(needs.c.part, results.c.id, recipes.c.gives_text)
    .where(recipes.c.gives_text | (recipes.c.step == "label"))
    .order_by(needs.c.item_id, needs.c.ordinal)
)
_OUTPUTS = select(results.c.id, results.c.output)


def hits_of(tx: Transaction, ranked: Sequence[Ranked], wanted: Collection[str]) -> list[Hit]:
    """`wanted` are the query's words."""
    facts = {row.id: row for row in tx.among(_ITEMS, items.c.id, [one.holder.item_id for one in ranked])}
    thumbnails = dict(tx.among(_THUMBNAILS, sources.c.id, [one.holder.source_id for one in ranked]))
    outputs = dict(tx.among(_OUTPUTS, results.c.id, {one.match.result_id for one in ranked if one.match}))
    matched = {one.holder.source_id: _matched(one, outputs) for one in ranked}
    vague = [source for source, passage in matched.items() if not passage.text or passage.start is not None]
    context = defaultdict(list)
    for row in tx.among(_CONTEXT, sources.c.id, vague):
        context[row.source_id].append(row)
    hits = []
    for score, holder, _ in ranked:
        passage, item = matched[holder.source_id], facts[holder.item_id]
        with suppress(msgspec.DecodeError):
            passage = _in_context(tx, passage, context[holder.source_id], wanted)
        shown = (
            printable(holder.name),
            round(score, 4),
            snippet(passage.text, wanted),
            passage.page,
            passage.start,
        )
        hits.append(Hit(*shown, item.kind, item.id, item.job_id, thumbnails.get(holder.source_id)))
    return hits


def _matched(ranked: Ranked, outputs: dict[int, bytes]) -> Segment:
    """With no text if it is a picture that matched."""
    match = ranked.match
    part = codec.decode(ranked.holder.part, Part) if match else WHOLE
    place = Segment("", page=part.page, start=part.start, end=part.end)
    # A damaged result is for `check` to report.
    with suppress(msgspec.DecodeError, IndexError):
        if match and match.is_vector:
            place.text = output_of(outputs[match.result_id]).segments[match.position].text
        elif match:
            return passages([Placed(part, output_of(outputs[match.result_id]))])[match.position]
    return place


def _in_context(
    tx: Transaction, passage: Segment, context: Sequence[Any], wanted: Collection[str]
) -> Segment:
    """Gives a picture its text or labels, and a run of speech the second at which the match is said."""
    near = [(part, row) for row in context if _covers(part := codec.decode(row.part, Part), passage)]
    if passage.page is None and passage.start is None:
        near = near[:1] + [(part, row) for part, row in near if not row.gives_text][:1]
    outputs = dict(tx.among(_OUTPUTS, results.c.id, {row.id for _, row in near}))
    texts = [Placed(part, output_of(outputs[row.id])) for part, row in near if row.gives_text]
    if passage.text:
        return _from_its_sentence(passage, placed_segments(texts), wanted)
    labels = [
        label.name for _, row in near if not row.gives_text for label in confident_labels(outputs[row.id])
    ]
    text = " ".join(one.text for one in passages(texts) if _covers(_part_of(one), passage))
    shown = f"[{', '.join(dict.fromkeys(labels))}] {text}" if labels else text
    return msgspec.structs.replace(passage, text=shown)


def _from_its_sentence(passage: Segment, said: Sequence[Segment], wanted: Collection[str]) -> Segment:
    within = [one for one in said if one.start is not None and _covers(_part_of(one), passage)]
    within = [one for one in within if one.text.strip()[:_OPENING_CHARACTERS] in passage.text]
    if not within:
        return passage
    best = max(within, key=lambda one: overlap(one.text, wanted))
    rest = passage.text[passage.text.index(best.text.strip()[:_OPENING_CHARACTERS]) :]
    return Segment(rest, start=best.start)


def _part_of(segment: Segment) -> Part:
    return Part(page=segment.page, start=segment.start, end=segment.end)


def _covers(part: Part, passage: Segment) -> bool:
    if passage.start is not None and part.start is not None:
        end = part.start if part.end is None else part.end
        return part.start <= max(passage.start, passage.end or 0) and passage.start <= end
    if passage.page is not None and part.page is not None:
        return part.page <= passage.page <= (part.last_page or part.page)
    return True
