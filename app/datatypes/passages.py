"""Puts the outputs of the steps that give text in their places, as one text in reading order."""

from collections.abc import Iterable
from itertools import groupby

from msgspec.structs import replace

from tidemill.datatypes.replacements import with_replacements
from tidemill.datatypes.results import Placed, Segment

TEXT_STEPS = ("parse", "ocr", "transcribe")
# A hit in a recording is this close to the words found, at worst.
_PASSAGE_SECONDS = 30


def placed_segments(outputs: Iterable[Placed]) -> list[Segment]:
    """Every segment, with its page or its time in the file."""
    outputs = with_replacements(outputs)
    return _in_order(located(placed, segment) for placed in outputs for segment in placed.output.segments)


def passages(outputs: Iterable[Placed]) -> list[Segment]:
    """The same text in the units that are embedded and searched: pages, sections and runs of speech."""
    outputs = with_replacements(outputs)
    return _in_order(located(placed, passage) for placed in outputs for passage in _passages_of(placed))


def _passages_of(placed: Placed) -> list[Segment]:
    output = placed.output
    if output.text is not None:
        return [Segment(output.text)]
    if not output.segments or output.segments[0].start is None:
        return output.segments
    by_time = groupby(output.segments, lambda segment: (segment.start or 0) // _PASSAGE_SECONDS)
    runs = [list(run) for _, run in by_time]
    return [Segment(" ".join(s.text for s in run), start=run[0].start, end=run[-1].end) for run in runs]


def located(placed: Placed, segment: Segment) -> Segment:
    part = placed.part
    if segment.start is None and part.start is None:
        return replace(segment, page=segment.page or part.page or 1)
    offset = part.start or 0
    if segment.start is None or segment.end is None:
        return replace(segment, start=offset, end=offset if part.end is None else part.end)
    return replace(segment, start=round(offset + segment.start, 2), end=round(offset + segment.end, 2))


def _in_order(segments: Iterable[Segment]) -> list[Segment]:
    return sorted((s for s in segments if s.text.strip()), key=lambda s: (s.page or 0, s.start or 0))
