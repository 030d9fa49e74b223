"""Cuts a text at places that its own words choose, so that an edit moves few of the cuts."""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import accumulate

from tidemill.datatypes.results import Segment

# From the widest to the narrowest.
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"[.!?…؟।]\s+|[。！？]", r"\n", r"\s+")]
_BETWEEN_PASSAGES = len("\n\n")


def portions(text: str, most_bytes: int) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. They hold all of the text. Bytes follow tokens better than letters do."""
    start = 0
    while start < len(text):
        fitting = text[start : start + most_bytes].encode()[:most_bytes].decode(errors="ignore")
        end = start + max(len(fitting), 1)
        end = _cut(text, (start + end + 1) // 2, end) if end < len(text) else end
        yield start, end
        start = end


def portion_texts(text: str, most_bytes: int) -> list[str]:
    return [own for start, end in portions(text, most_bytes) if (own := text[start:end].strip())]


def halves(text: str) -> list[str]:
    """Two or three shorter texts."""
    return portion_texts(text, len(text.encode()) * 2 // 3)


def offsets(passages: Sequence[Segment]) -> list[int]:
    """Where each passage starts in the item's text."""
    return list(accumulate((len(one.text) + _BETWEEN_PASSAGES for one in passages), initial=0))[:-1]


def _cut(text: str, first: int, last: int) -> int:
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(text, first, last)]:
            return min(reversed(ends), key=lambda end: zlib.crc32(text[end : end + 80].encode()))
    return last
