"""Cuts long Markdown into sections, at places that the text itself picks.

Each possible cut is ranked by its kind and by a hash of the words after it. A stretch that is too long
is cut at its best place, and so on. So an edit moves no cut that lies far from it.
"""

import re
from array import array
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from zlib import crc32

from tidemill.system import activity

SECTION_CHARACTERS = 8000
# A longer head of a table is not repeated.
_LONGEST_HEAD = SECTION_CHARACTERS // 4

# Best first: ahead of a heading, a paragraph's end, a line's, a sentence's, a word's.
_GAPS = tuple(
    re.compile(gap)
    for gap in (
        r"(?<!\n)\n\n++(?=#{1,6} )",
        r"\n[ \t\n]*\n",
        r"\n+",
        r"(?<=[.!?]) +|(?<=[。！？])",
        r"[ \t]+",
    )
)
_BLOCK_GAPS = 2
_LINE_GAPS = 3
_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)
_TABLE_RULE = r"\|(?: *:?-+:? *\|)+"
_TABLE_HEAD = re.compile(rf"^\|.*\n{_TABLE_RULE}\n", re.MULTILINE)
# A line that belongs with the next: a heading, a table's head, or the rule under that.
_LEADS_ON = re.compile(rf"#{{1,6}} |(?:\|.*\n)?{_TABLE_RULE}\n")
_HASHED_CHARACTERS = 64


def sections(text: str) -> list[str]:
    """A table that is cut has its head again in each section, so that each is still a table."""
    if len(text) <= SECTION_CHARACTERS:
        return [text] if text else []
    fences = [fence.start() for fence in _FENCE.finditer(text)]
    found, head = [], ""
    for start, end in _spans(text, 0, len(text), 0, fences):
        activity.tick()
        section = text[start:end]
        continues_table = text[max(0, start - 2) : start + 1] == "|\n|"
        found.append(head + section if continues_table else section)
        if heads := _TABLE_HEAD.findall(section):
            head = heads[-1] if len(heads[-1]) < _LONGEST_HEAD else ""
    return [section for section in found if section.strip()]


def row_sections(lines: Iterable[str]) -> list[str]:
    """The body of a table of any length, in pieces that leave room for its head. It is never held twice."""
    found: list[str] = []
    waiting: list[str] = []
    size = 0
    for line in lines:
        waiting.append(line)
        size += len(line) + 1
        if size > SECTION_CHARACTERS - _LONGEST_HEAD and len(waiting) > 1:
            activity.tick()
            half = len(waiting) // 2
            cut = half + _best(array("q", [crc32(one.encode()) for one in waiting[half:]]))
            found.append("\n".join(waiting[:cut]))
            size -= len(found[-1]) + 1
            del waiting[:cut]
    return [*found, "\n".join(waiting)] if waiting else found


def headed(titles: Sequence[str], head: str, body: list[str]) -> list[str]:
    """Makes a table of each of `row_sections`, in place. One that fits in a section is whole again."""
    if len(head) + sum(map(len, body)) + len(body) <= SECTION_CHARACTERS:
        return ["\n\n".join([*titles, "\n".join([head, *body])])]
    body[:1] = ["\n\n".join([*titles, "\n".join([head, *body[:1]])])]
    for at in range(1, len(body)) if len(head) < _LONGEST_HEAD else ():
        body[at] = f"{head}\n{body[at]}"
    return body


def _spans(text: str, start: int, end: int, kind: int, fences: Sequence[int]) -> Iterator[tuple[int, int]]:
    if kind == len(_GAPS):
        yield from ((at, min(at + SECTION_CHARACTERS, end)) for at in range(start, end, SECTION_CHARACTERS))
        return
    # Piece i runs from starts[i] to ends[i], and ranks[i] is the rank of the gap after it.
    starts, ends, ranks = array("q", [start]), array("q"), array("q")
    for gap in _GAPS[kind].finditer(text, start, end):
        before, after = gap.span()
        if kind < _BLOCK_GAPS and bisect(fences, before) % 2:
            continue
        if kind < _LINE_GAPS and _LEADS_ON.match(text, text.rfind("\n", 0, before) + 1):
            continue
        ends.append(before)
        starts.append(after)
        ranks.append(crc32(text[after : after + _HASHED_CHARACTERS].partition("\n")[0].encode()))
    ends.append(end)
    runs = [(0, len(ranks))]
    while runs:
        first, last = runs.pop()
        if ends[last] - starts[first] <= SECTION_CHARACTERS:
            yield starts[first], ends[last]
        elif first == last:
            yield from _spans(text, starts[first], ends[last], kind + 1, fences)
        else:
            cut = first + _best(ranks[first:last])
            runs += [(cut + 1, last), (first, cut)]


def _best(ranks: "array[int]") -> int:
    """Of equals the middle one, or text that repeats itself would fall into single lines."""
    top = max(ranks)
    if ranks.count(top) == 1:
        return ranks.index(top)
    equals = [at for at, rank in enumerate(ranks) if rank == top]
    return equals[len(equals) // 2]
