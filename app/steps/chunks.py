"""Cuts text into chunks that fit a model, at the widest breaks that allow it. No word is dropped."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tidemill.media.text.headings import Heading, Outline
from tidemill.steps.table_pieces import TABLE, Count, TableCutter
from tidemill.system import activity

# From the widest to the narrowest. A span that is too long is cut at every break of the next kind.
_BREAKS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # Paragraphs, headings, and the start and the end of a table.
        r"\n[ \t\r]*\n|\n(?=#{1,6} )|^[^|\n].*+\n(?=\|)|^\|.*+\n(?=[^|\s])",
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


class Chunk(NamedTuple):
    text: str
    # Those that it starts under, outermost first.
    headings: tuple[Heading, ...]


class Chunker:
    """Chunks have about `size` tokens at most, and each repeats up to `overlap` from the one before."""

    def __init__(self, count: Count, size: int, overlap: int = 0, *, every_heading: bool = False) -> None:
        self._count, self._size, self._overlap, self._every_heading = count, size, overlap, every_heading

    def chunks(
        self, text: str, before: str = "", fits: Callable[[Chunk], bool] = lambda _: True
    ) -> Iterator[Chunk]:
        """`before` is as for an `Outline`.

        Tokens can merge or part where spans meet, so a chunk is cut again until it `fits`.
        """
        if "|" in text:
            text = TableCutter(self._measure, self._cut, self._size, self._overlap).rewritten(text)
        outline = Outline(text, before)
        for held in self._packed(text):
            waiting = [held]
            while waiting:
                start, end = (spans := waiting.pop())[0].start, spans[-1].end
                one = Chunk(text[start:end].strip(), outline.above(start, end))
                if len(one.text) <= 1 or fits(one):
                    yield one
                else:
                    waiting += reversed(_halves(text, spans))

    def _measure(self, text: str) -> int:
        return _measure(text, self._count, self._size)

    def _cut(self, cell: str, size: int) -> list[str]:
        return [cell[one[0].start : one[-1].end].strip() for one in Chunker(self._count, size)._packed(cell)]

    def _packed(self, text: str) -> Iterator[list[_Span]]:
        count, size = self._count, self._size
        held: list[_Span] = []
        tokens = fresh = 0
        for span in _spans(text, 0, len(text), count, size, 0):
            opens_section = bool(_HEADING.match(text, span.start, span.end))
            # A heading straight below another stays with it.
            closes_chunk = opens_section and fresh and not _is_heading(text, held[-1])
            if fresh and (
                tokens + span.tokens > size or (closes_chunk and (self._every_heading or tokens > size // 2))
            ):
                last = held[-1]
                # A heading belongs with what follows it.
                moves = fresh > 1 and last.tokens + span.tokens <= size and _is_heading(text, last)
                yield held[:-1] if moves else held
                activity.tick()
                room = 0 if opens_section else min(self._overlap, size - span.tokens)
                held = [last] if moves else _tail(text, held, count, room)
                tokens, fresh = sum(kept.tokens for kept in held), int(moves)
            held.append(span)
            tokens += span.tokens
            fresh += 1
        if fresh:
            yield held


def chunk(
    text: str, count: Count, size: int, overlap: int = 0, *, every_heading: bool = False
) -> Iterator[str]:
    return (one.text for one in Chunker(count, size, overlap, every_heading=every_heading).chunks(text))


def _halves(text: str, spans: list[_Span]) -> list[list[_Span]]:
    if len(spans) > 1:
        return [spans[: len(spans) // 2], spans[len(spans) // 2 :]]
    [(start, end, _)] = spans
    parts = list(_spans(text, start, end, len, (end - start) // 2, 0))
    return _halves(text, parts) if len(parts) > 1 else [parts]


def _measure(text: str, count: Count, size: int) -> int:
    return count(text) if len(text) <= size * _MOST_CHARACTERS else size + 1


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
        tokens = _measure(text[left:right], count, size)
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
    """The last sentences, words or whole rows of `spans` that fit in `room`. No row leaves its head."""
    tail: list[_Span] = []
    if room > 0:
        start, end = spans[0].start, spans[-1].end
        start = max((table.end() for table in TABLE.finditer(text, start, end)), default=start)
        for span in reversed(list(_spans(text, start, end, count, room, 0))):
            room -= span.tokens
            if room < 0 or _is_part_of_row(text, span):
                break
            tail.insert(0, span)
    return tail
