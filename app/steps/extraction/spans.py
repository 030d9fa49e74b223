"""From a text to what a tagging model reads, and from its tags to names."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tidemill.steps.extraction.names import ORGANISATION, PERSON, PLACE, is_legal_form

_TYPES = {
    **dict.fromkeys(("per", "person"), PERSON),
    **dict.fromkeys(("org", "organisation", "organization", "corporation", "company"), ORGANISATION),
    **dict.fromkeys(("loc", "location", "gpe", "fac", "place"), PLACE),
}
_TAG = re.compile(r"(?:([BILUES])[-_])?(.*)", re.DOTALL)
_MARKUP = re.compile(r"</?[a-z][^<>\n]{0,200}>|\]\([^()\s]{1,500}\)|https?://\S+|[*_#`\[\]|]|-{3,}")
_CAPITALS = re.compile(r"[^\W\d_]{2,}")
# A name does not run on over a paragraph's or a cell's end.
_PARTING = re.compile(r"\n[ \t\r]*\n|[|<\t]")
_LOOSE_ENDS = ("and", "of", "the", "for", "in", "&")
_TRIMMED = re.compile(r"\w(?:.*\w)?[^\s\x00-\x7f\u2000-\u206f\u3000-\u303f«»]*", re.DOTALL)


class Span(NamedTuple):
    start: int
    end: int
    type: str
    score: float


def type_of(tag: str) -> str | None:
    return _TYPES.get(_parts(tag)[1].casefold())


def as_prose(text: str) -> str:
    """Without markup, and with lines of capitals in title case, as models know names. No offset moves."""
    lines = _MARKUP.sub(lambda found: " " * len(found[0]), text).split("\n")
    return "\n".join(
        _CAPITALS.sub(_titled, line) if line.isupper() and len(_CAPITALS.findall(line)) > 1 else line
        for line in lines
    )


def spans(text: str, words: Iterable[tuple[int, int, str, float]]) -> Iterator[Span]:
    """`words` are each word's offsets, tag and score."""
    runs: list[list[Span]] = []
    is_open = False
    for start, end, tag, score in words:
        role, type = _parts(tag)[0], type_of(tag)
        if type:
            last = runs[-1][-1] if is_open else None
            # Models begin anew at the apostrophe within a name.
            goes_on = last and (
                role not in ("B", "U", "S")
                or (type == PERSON and last.end == start and "-" not in text[start - 1 : start + 1])
            )
            if not (last and goes_on and last.type == type) or _PARTING.search(text, last.end, start):
                runs.append([])
            runs[-1].append(Span(start, end, type, score))
        is_open = bool(type) and role not in ("L", "E", "U", "S")
    for run in _rejoined(text, runs):
        while len(run) > 1 and text[run[-1].start : run[-1].end].strip() in _LOOSE_ENDS:
            run.pop()
        found = _TRIMMED.search(text, run[0].start, run[-1].end)
        if found and len(found[0].encode()) > 1 and any(map(str.isalpha, found[0])):
            start, end = found.span()
            closes = text[end : end + 1] == ")" and found[0].count("(") > found[0].count(")")
            is_dotted = text[end : end + 1] == "." and re.search(r"\.\w$", found[0]) is not None
            score = round(sum(word.score for word in run) / len(run), 3)
            yield Span(start, end + (closes or is_dotted), run[0].type, score)


def _rejoined(text: str, runs: list[list[Span]]) -> list[list[Span]]:
    """Models break Jean-Paul Sartre at its hyphen, and Ropes (UK) Ltd at its brackets."""
    joined: list[list[Span]] = []

    def gap(run: list[Span]) -> str | None:
        is_alike = joined and joined[-1][0].type == run[0].type
        return text[joined[-1][-1].end : run[0].start] if is_alike else None

    for run in runs:
        spelled = text[run[0].start : run[-1].end]
        if run[0].type == PERSON and gap(run) == "-" and (len(run) > 1) != (len(joined[-1]) > 1):
            run = joined.pop() + run
        elif run[0].type == ORGANISATION and gap(run) in (" ", ", ", ") ") and is_legal_form(spelled):
            is_bracketed, run = gap(run) == ") ", joined.pop() + run
            run = joined.pop() + run if is_bracketed and gap(run) == " (" else run
        joined.append(run)
    return joined


def _parts(tag: str) -> tuple[str | None, str]:
    found = _TAG.match(tag)
    assert found
    return found[1], found[2]


def _titled(word: re.Match[str]) -> str:
    titled = word[0].capitalize()
    return titled if len(titled) == len(word[0]) else word[0]
