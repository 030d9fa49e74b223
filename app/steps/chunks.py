"""Cuts text into chunks that fit a model, at the widest breaks that allow it. Only white space is dropped."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tidemill.system import activity

Count = Callable[[str], int]

# From the widest to the narrowest. A span that is too long is cut at every break of the next kind.
_BREAKS = [
    re.compile(pattern)
    for pattern in (
        # Paragraphs and headings.
        r"\n[ \t\r]*\n|\n(?=#{1,6} )",
        # Table rows and list entries.
        r"\n(?=[ \t]*(?:\||<tr|[-*+] |\d{1,3}[.)] ))|(?<=\|)\n|</tr>",
        # Sentences.
        r"[.!?…؟।][\"'”’)\]*_]{0,3}\s|[。！？][”」』）]?",
        r"\n",
        r"[,;:|]\s|[，、；：]",
        r"\s",
    )
]
_HEADING = re.compile(r"\s*#{1,6} ")
# A span with more characters than this for each token allowed is cut without being counted.
_MOST_CHARACTERS = 16


class _Span(NamedTuple):
    start: int
    end: int
    tokens: int


def chunk(
    text: str, count: Count, size: int, overlap: int = 0, *, every_heading: bool = False
) -> Iterator[str]:
    """Chunks of about `size` tokens at most, each repeating up to `overlap` from the one before.

    Tokens can merge or part where spans meet, so the caller checks each chunk and may `halve` it.
    """
    held: list[_Span] = []
    tokens = fresh = 0
    for span in _spans(text, 0, len(text), count, size, 0):
        opens_section = bool(_HEADING.match(text, span.start, span.end))
        # A heading straight below another stays with it.
        closes_chunk = opens_section and fresh and not _is_heading(text, held[-1])
        if fresh and (
            tokens + span.tokens > size or (closes_chunk and (every_heading or tokens > size // 2))
        ):
            last = held[-1]
            # A heading belongs with what follows it.
            moves = fresh > 1 and last.tokens + span.tokens <= size and _is_heading(text, last)
            yield text[held[0].start : last.start if moves else last.end].strip()
            activity.tick()
            room = 0 if opens_section else min(overlap, size - span.tokens)
            held = [last] if moves else _tail(text, held, count, room)
            tokens, fresh = sum(kept.tokens for kept in held), int(moves)
        held.append(span)
        tokens += span.tokens
        fresh += 1
    if fresh:
        yield text[held[0].start : held[-1].end].strip()


def halve(text: str) -> tuple[str, str]:
    middle = len(text) // 2
    row_end = text.rfind("|\n", middle // 2, middle + middle // 2) + 1
    at = row_end or max(text.rfind(" ", middle // 2, middle), text.rfind("\n", middle // 2, middle))
    return text[: at if at > 0 else middle].rstrip(), text[at if at > 0 else middle :].lstrip()


def _spans(text: str, start: int, end: int, count: Count, size: int, level: int) -> Iterator[_Span]:
    if level < len(_BREAKS):
        cuts = [match.end() for match in _BREAKS[level].finditer(text, start, end) if match.end() < end]
    else:
        cuts = [(start + end) // 2]
    if not cuts and level:
        yield from _spans(text, start, end, count, size, level + 1)
        return
    for left, right in pairwise([start, *cuts, end]):
        if not text[left:right].strip():
            continue
        tokens = count(text[left:right]) if right - left <= size * _MOST_CHARACTERS else size + 1
        if tokens <= size or right - left == 1:
            yield _Span(left, right, tokens)
        else:
            yield from _spans(text, left, right, count, size, level + 1)


def _is_heading(text: str, span: _Span) -> bool:
    words = text[span.start : span.end].strip()
    return bool(_HEADING.match(words)) and "\n" not in words


def _is_part_of_row(text: str, span: _Span) -> bool:
    line = text.rfind("\n", 0, span.start) + 1
    return line < span.start and text.startswith("|", line)


def _tail(text: str, spans: Sequence[_Span], count: Count, room: int) -> list[_Span]:
    """The last sentences, words or whole table rows of `spans` that fit in `room` tokens."""
    tail: list[_Span] = []
    if room > 0:
        for span in reversed(list(_spans(text, spans[0].start, spans[-1].end, count, room, 0))):
            room -= span.tokens
            if room < 0 or _is_part_of_row(text, span):
                break
            tail.insert(0, span)
    return tail
