"""Puts a user's text in the place of what steps read there. Pure functions of outputs."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from msgspec.structs import replace

from tidemill.datatypes.media_info import Part
from tidemill.datatypes.passages import located, passages
from tidemill.datatypes.replacements import with_replacements
from tidemill.datatypes.results import Output, Placed, Segment
from tidemill.media.layout.document import has_blocks
from tidemill.media.text.sections import sections


class Amendment(NamedTuple):
    # A page, or a start and an end.
    place: Part
    text: str


def amended(outputs: Sequence[Placed], amendments: Sequence[Amendment]) -> list[Placed]:
    """Several outputs may have text at one place, as a page and its pictures do. The first takes it all."""
    changed = list(outputs)
    for place, text in amendments:
        holders = [at for at, placed in enumerate(changed) if text_at([placed], place)]
        silent = [at for at, placed in enumerate(changed) if _spans(placed.part, place)]
        for turn, at in enumerate(holders or silent[-1:]):
            changed[at] = changed[at]._replace(output=_with_text(changed[at], place, "" if turn else text))
    return changed


def text_at(outputs: Sequence[Placed], place: Part) -> str:
    within = passages(Placed(placed.part, _within(placed, place)) for placed in with_replacements(outputs))
    return "\n\n".join(passage.text for passage in within)


def _within(placed: Placed, place: Part) -> Output:
    if _is_all_at(placed, place):
        return placed.output
    return Output([one for one in placed.output.segments if _lies_at(placed, one, place)])


def _is_all_at(placed: Placed, place: Part) -> bool:
    return placed.output.text is not None and _lies_at(placed, Segment(""), place)


def _lies_at(placed: Placed, segment: Segment, place: Part) -> bool:
    found = located(placed, segment)
    if place.start is None or place.end is None:
        return found.page == place.page
    # By its middle, since another model cuts the same speech at other times.
    return (
        found.start is not None and place.start <= (found.start + (found.end or found.start)) / 2 <= place.end
    )


def _spans(part: Part, place: Part) -> bool:
    if place.page is None:
        return part.page is None and (part.start or 0) <= (place.start or 0)
    return part.start is None and (
        part.page is None or part.page <= place.page <= (part.last_page or part.page)
    )


def _with_text(placed: Placed, place: Part, text: str) -> Output:
    output = placed.output
    old = [one for one in output.segments if _lies_at(placed, one, place)]
    kept = [one for one in output.segments if not _lies_at(placed, one, place)]
    is_boxed = any(one.box for one in old)
    if is_boxed:
        new = _in_their_boxes(old, text)
    elif place.start is None or place.end is None:
        new = [Segment(section, place.page) for section in sections(text)]
    else:
        offset = placed.part.start or 0
        new = [Segment(text, start=place.start - offset, end=place.end - offset)] if text else []
    segments = sorted(kept + new, key=lambda one: (one.page or 0, one.start or 0))
    if has_blocks(placed):
        others = [one for one in output.data["blocks"] if one.get("page", place.page) != place.page]
        output = replace(output, data=output.data | {"blocks": others})
    if _is_all_at(placed, place) or (is_boxed and not kept):
        return replace(output, segments=segments, text=text)
    return replace(output, segments=segments, text=None)


def _in_their_boxes(lines: Sequence[Segment], text: str) -> list[Segment]:
    """Each word goes to the line whose word it matches, replaces or follows. Markdown's marks go nowhere."""
    old = [(at, word) for at, line in enumerate(lines) for word in line.text.split()]
    known = {word for _, word in old}
    new = [word for word in text.split() if word in known or word.strip("#|-:*")]
    words: list[list[str]] = [[] for _ in lines]
    matcher = SequenceMatcher(None, [word for _, word in old], new)
    for _, first, last, start, end in matcher.get_opcodes():
        owners = [at for at, _ in old[first:last] or old[max(first - 1, 0) : first + 1][:1]] or [0]
        for turn, word in enumerate(new[start:end]):
            words[owners[turn * len(owners) // (end - start)]].append(word)
    return [
        line if own == line.text.split() else replace(line, text=" ".join(own), confidence=None)
        for line, own in zip(lines, words, strict=True)
        if own
    ]
