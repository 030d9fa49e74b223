"""Which paragraphs are headings, and at what level, judged over all of a document's pages together."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tidemill.media.layout.prose import is_caption
from tidemill.media.layout.sheet import Block, Sheet, around, rows_of
from tidemill.media.text.writing_systems import is_wide

_SECTION = re.compile(r"(\d{1,2}(?:\.\d{1,2})*)\.?\s+[^\W\da-z]")
_NUMBERED = re.compile(
    r"(?:\(?\d{1,2}(?:\.\d{1,2})*[.)]?|[IVX]{1,5}\.|[A-Z]\.)\s+[^\W\da-z]|第.{1,3}[章节条]"
)
_DEEPEST = 6


class Type(NamedTuple):
    size: float
    bold: bool
    face: str
    colour: tuple[int, ...]


def outline_key(text: str) -> str:
    """A heading as an outline may have it: without its number, spaces and marks."""
    return re.sub(r"^\d+|[\W_]+", "", re.sub(r"[\W_]+", "", text.casefold()))


def mark_headings(pages: Sequence[tuple[Sheet, list[Block]]]) -> None:
    body = _body_type([block for _, blocks in pages for block in blocks])
    found = []
    for sheet, blocks in pages:
        # A slide or a title page has a body of its own.
        own = _body_type(blocks) if sum(len(block.text) for block in blocks) > 600 else body
        usual = own if own.size > body.size else body
        for block, following in zip(blocks, [*blocks[1:], None], strict=True) if blocks else ():
            if (
                block.kind in ("paragraph", "list_item", "caption")
                and not block.glue
                and len(block.text) < 250
            ):
                block.level = sheet.outline.get(outline_key(block.text), 0) if sheet.outline else 0
                if block.level or _is_heading(block, following, usual, sheet):
                    block.kind, block.text = "heading", " ".join(block.text.split())
                    block.open_start = block.open_end = False
                    found.append(block)
    for _, blocks in pages:
        _join_broken(blocks)
    _set_levels(found, body, any(sheet.is_scan for sheet, _ in pages))


def _join_broken(blocks: list[Block]) -> None:
    """A heading's second line may have been taken for a block of its own."""
    for above, block in reversed(list(pairwise(blocks))):
        if above.kind == block.kind == "heading" and _type_of(above) == _type_of(block):
            is_next = 0 < block.top - above.bottom < 0.8 * block.lines[0].size and block.left < above.right
            if is_next and not _NUMBERED.match(block.text):
                above.text, above.lines = f"{above.text} {block.text}", [*above.lines, *block.lines]
                above.left, above.top, above.right, above.bottom = around([above, block])
                blocks.remove(block)


def _body_type(blocks: Sequence[Block]) -> Type:
    counts: Counter[Type] = Counter()
    for block in blocks:
        weight = 4 if block.kind in ("paragraph", "list_item") else 1
        for line in block.lines:
            counts[Type(line.size, line.bold, line.face, line.colour)] += weight * len(line.text)
    half, passed = counts.total() / 2, 0
    for size, count in sorted((one.size, count) for one, count in counts.items()):
        if (passed := passed + count) >= half:
            return max((one for one in counts if abs(one.size - size) < 0.02 * size), key=counts.__getitem__)
    return Type(10, False, "", ())


def _type_of(block: Block) -> Type:
    longest = max(block.lines, key=lambda line: len(line.text))
    return Type(
        longest.size,
        all(line.bold for line in block.lines if len(line.text) > 3),
        longest.face,
        longest.colour,
    )


def _is_heading(block: Block, following: Block | None, body: Type, sheet: Sheet) -> bool:
    text, own, rows = block.text, _type_of(block), rows_of(block.lines)
    letters = sum(2 if is_wide(letter) else letter.isalpha() for letter in text)
    if (
        len(rows) > 3
        or letters < 3
        or 2 * letters < len(text)
        or text.startswith(("- ", "* "))
        or is_caption(text)
    ):
        return False
    if any(len(row) > 1 and row[-1].left - row[-2].right > 4 * own.size for row in rows):
        return False
    size = own.size / body.size
    is_numbered = bool(_NUMBERED.match(text))
    # One short line straight above text in the usual type.
    is_short = len(rows) == 1 and len(text) < 60 and text[0].isupper() and text[-1].isalnum()
    is_set_off = (
        is_short
        and following is not None
        and following.kind in ("paragraph", "list_item")
        and _type_of(following)[1:] == body[1:]
        and 0 < following.top - block.bottom < 2.5 * own.size
    )
    is_large = size > (1.22 if sheet.is_scan else 1.12)
    evidence = [
        (is_large, 2),
        (size > 1.45, 1),
        (own.bold and not body.bold, 2),
        (own.face != body.face, 0.5),
        (own.colour != body.colour, 0.5),
        (is_set_off and (own.face, own.colour) != (body.face, body.colour), 1),
        (is_set_off and own.colour != body.colour, 0.5),
        (
            following is not None
            and following.kind == block.kind == "list_item"
            and _type_of(following) == own,
            -2,
        ),
        (text.isupper(), 1),
        (is_numbered, 1),
        (is_numbered and bool(_SECTION.match(text)) and block.kind == "paragraph", 0.5),
        (sheet.guess("title", block) > 0.4, 1.5),
        (block.kind == "caption", -1),
        (size < 0.88, -1.5),
        (text[-1] in ".,;。", -2),
        (text[-1] == ":", -0.5),
        (text[0].islower(), -1.5),
        (text[0] in "(（" and text[-1] in ")）", -1.5),
        (letters > 90, -1),
        (letters > 140, -1),
        (following is None, -1),
        (following is not None and bool(following.lines) and _type_of(following).size > 1.05 * own.size, -1),
    ]
    return sum(weight for holds, weight in evidence if holds) >= 2


def _set_levels(headings: Sequence[Block], body: Type, is_scan: bool) -> None:
    """One type has one level throughout: that of the outline or, lacking one, its rank by size and number."""

    def style(block: Block) -> tuple[float, int, bool, bool]:
        own, section = _type_of(block), _SECTION.match(block.text)
        size = own.size / body.size
        depth = section[1].count(".") if section else 0
        if is_scan:
            return -(size > 1.7) - (size > 1.22), depth, False, False
        return -round(size * 12), depth, not own.bold, not (block.text.isupper() and len(block.text) > 9)

    styles = [style(block) for block in headings]
    told: dict[tuple[float, int, bool, bool], int] = {}
    for block, own in zip(headings, styles, strict=True):
        if block.level:
            told.setdefault(own, block.level)
    # An outline leaves out the title, which is above its first level.
    below_title = bool(told) and min(styles)[0] < min(told)[0]
    levels, level = {}, 0
    for own in sorted(set(styles)):
        # A scan's pages are read one by one, so its levels go by size alone.
        level = (
            told[own] + below_title if own in told else (3 + int(own[0]) + own[1] if is_scan else level + 1)
        )
        levels[own] = level
    for block, own in zip(headings, styles, strict=True):
        block.level = min(block.level + below_title if block.level else levels[own], _DEEPEST)
