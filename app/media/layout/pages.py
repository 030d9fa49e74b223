"""Lays pages out as blocks in reading order. Every word lands in exactly one."""

import re
from collections.abc import Callable, Container, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from tidemill.datatypes.blocks import StoredBlock
from tidemill.media.layout.figures import figures
from tidemill.media.layout.furniture import furniture, repeated_lines
from tidemill.media.layout.headings import mark_headings
from tidemill.media.layout.paragraphs import paragraphs, with_drop_capitals, with_markers, with_whole_code
from tidemill.media.layout.prose import is_wordy
from tidemill.media.layout.reading_order import in_reading_order
from tidemill.media.layout.rules import Rules, joined_rules
from tidemill.media.layout.sheet import Block, Box, Line, Sheet, around, rows_of, text_of, usual_size
from tidemill.media.layout.tables import open_tables, ruled_tables
from tidemill.media.text.line_ends import joint
from tidemill.media.text.writing_systems import is_right_to_left, is_wide

# The time to lay a page out grows faster than its lines.
_MOST_LINES = 10_000
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)?")
_PROSE = re.compile(r"(?:\b[^\W\dA-Z_]+\b\W+){4}|[\u3040-\u9fff]{10}")
_NOTE_MARK = re.compile(r"<sup>|[*†‡§]|\d{1,3}\)?\.?\s|\d{1,3}[A-Z]|[¹²³⁴-⁹]")
_ASIDES = ("figure", "caption", "footnote", "table", "furniture")


class Layout(NamedTuple):
    blocks: list[Block]
    # The numbers of its lines, in reading order.
    order: list[int]


def laid_out(sheets: Sequence[Sheet]) -> list[Layout]:
    """Of consecutive pages, which show together what their running heads and their types of heading are."""
    texts = [text_of(sheet.lines) for sheet in sheets]
    known = set(_WORD.findall(" ".join(texts).lower()))
    known |= {word[: word.index("-") + 1] for word in known if word.find("-") > 2}
    are_backwards = [is_right_to_left(text) for text in texts]
    sheets = [one.mirrored() if back else one for one, back in zip(sheets, are_backwards, strict=True)]
    repeated = repeated_lines(sheets)
    layouts = [_page(sheet, repeated, known) for sheet in sheets]
    mark_headings([(sheet, layout.blocks) for sheet, layout in zip(sheets, layouts, strict=True)])
    for sheet, layout, is_backwards in zip(sheets, layouts, are_backwards, strict=True):
        _join_columns(layout.blocks, known)
        for block in layout.blocks if is_backwards else ():
            block.left, block.right = sheet.width - block.right, sheet.width - block.left
    return layouts


def laid_out_as_figure(sheet: Sheet) -> Layout:
    """Of a picture on a page that has text of its own. It may be a table or prose, but heads nothing."""
    [(blocks, order)] = laid_out([sheet])
    for block in blocks:
        block.level, block.open_start, block.open_end = 0, False, False
        block.kind = block.kind if block.kind in ("table", "paragraph", "list_item") else "figure"
    return Layout(blocks, order)


def needs_model(sheet: Sheet) -> bool:
    """Not a receipt, a few words, or prose alone in one type."""
    lines = sheet.lines
    if len(lines) < 3 or _is_slip(sheet):
        return False
    if sheet.shapes or sheet.pictures or len(sheet.rules) > 2:
        return True
    starts = [b for a, b in pairwise(lines) if b.top - a.bottom > b.size and not b.text[0].islower()]
    is_titled = any(len(one.text) < 70 and one.text[-1].isalpha() for one in (lines[0], *starts))
    return is_titled or 4 * sum(not is_wordy(line.text) for line in lines) > len(lines)


def _is_slip(sheet: Sheet) -> bool:
    """A receipt or a ticket: narrow, thick with figures, and seldom flat enough for its columns to show."""
    lines = sheet.lines
    if not (lines and sheet.is_scan):
        return False
    box = around(lines)
    if sum(rule.height for rule in sheet.rules if box.left < rule.left < box.right) > 0.5 * box.height:
        return False
    character = median((line.right - line.left) / len(line.text) for line in lines)
    text = text_of(lines)
    prose = sum(len(line.text) for line in lines if _PROSE.search(line.text))
    amounts = len(re.findall(r"\d[.,]\d\d\b", text))
    return around(lines).width < 75 * character and amounts >= 2 and 2 * prose < len(text)


def _page(sheet: Sheet, repeated: set[Line], known: Container[str]) -> Layout:
    lines, em = list(sheet.lines), usual_size(sheet.lines)
    markers: dict[int, int] = {}
    if len(lines) > _MOST_LINES or _is_slip(sheet):
        rows = rows_of(lines)
        blocks = [Block.of("paragraph", [o for row in rows for o in row], "\n".join(map(text_of, rows)))]
    else:
        rules = joined_rules(sheet.rules, lines, em)
        margins = furniture(sheet, lines, repeated, em)
        set_apart = [*ruled_tables(sheet, lines, rules, em), *figures(sheet, lines, em)]
        set_apart += open_tables(sheet, lines, rules, em)
        set_apart += [Block.of("paragraph", [line], line.text) for line in lines if line.slant]
        lines = with_drop_capitals([line for line in lines if not line.slant], em)
        lines, markers = with_markers(lines if sheet.is_typed else with_whole_code(lines), em)
        blocks = [one for one in margins if one.bottom < 0.25 * sheet.height]
        for part in in_reading_order([*lines, *set_apart], sheet, rules, em):
            blocks += [part] if isinstance(part, Block) else paragraphs(part, sheet, em, known)
        _mark_footnotes(blocks, sheet, rules)
        blocks.sort(key=lambda block: block.kind == "footnote")
        blocks += sorted((one for one in margins if one.bottom >= 0.25 * sheet.height), key=lambda o: o.top)
    numbers = (n for one in blocks for o in one.lines for n in (markers.get(o.number, o.number), o.number))
    return Layout(blocks, list(dict.fromkeys(numbers)))


def _mark_footnotes(blocks: Sequence[Block], sheet: Sheet, rules: Rules) -> None:
    """Small print at the foot of a column, from a note's mark or a rule on."""
    prose = [one for one in blocks if one.kind in ("paragraph", "list_item")]
    sizes = {one: usual_size(one.lines) for one in prose}
    weighed = sorted(o.size for one in prose for o in one.lines for _ in range(len(o.text) // 20)) or [0]
    small = weighed[3 * len(weighed) // 4] * (0.88 if sheet.is_scan else 0.94)

    def is_over(upper: Block, lower: Block) -> bool:
        return upper.top < lower.top and upper.left < lower.right and lower.left < upper.right

    notes: list[Block] = []
    for block in prose:
        if (block.top < 0.4 * sheet.height and not block.text.startswith("<sup>")) or sizes[block] > small:
            continue
        if any(is_over(block, one) and sizes.get(one, small + 1) > small for one in blocks):
            continue
        is_ruled = any(
            0 < block.top - rule.at < 2.5 * small and rule.start < block.right and block.left < rule.end
            for rule in rules.floors
        ) and not any(one.kind == "table" and 0 < block.top - one.bottom < 3 * small for one in blocks)
        if is_ruled or _NOTE_MARK.match(block.text) or any(is_over(note, block) for note in notes):
            block.kind, block.open_start, block.open_end = "footnote", False, False
            notes.append(block)


def _join_columns(blocks: list[Block], known: Container[str]) -> None:
    """A sentence goes on from the foot of one column to the head of the next, past any figure between."""
    last, skipped = None, 0
    for at, block in enumerate(list(blocks)):
        if block.kind in _ASIDES:
            continue
        if last and last.open_end and block.open_start and _goes_on(last, block, skipped):
            last.text, block.glue = joint(last.text, block.text, last.lines[-1].is_spaced, known)
            last.open_end = block.open_start = False
            blocks.insert(blocks.index(last) + 1, blocks.pop(at))
        elif last and last.open_end and len(last.lines) > 1 and skipped < 6 and _is_inset(block, last):
            skipped += 1
            continue
        last, skipped = block, 0


def _is_inset(block: Block, last: Block) -> bool:
    """Such as a masthead, a pulled quotation, a listing or small print."""
    size = usual_size(block.lines) / last.lines[-1].size
    return (
        len(block.text) < 60 or block.kind == "code" or size < 0.93 or (size > 1.15 and len(block.text) < 300)
    )


def _goes_on(last: Block, block: Block, skipped: int) -> bool:
    first = block.text[0]
    small, large = sorted([last.lines[-1].size, block.lines[0].size])
    if large > 1.2 * small or (skipped and first.isupper()):
        return False
    is_caseless = is_wide(first) or (first.isalpha() and first.lower() == first.upper())
    return first.islower() or (
        block.top < last.lines[-1].bottom and (is_caseless or len(last.lines) > 1 < len(block.lines))
    )


def stored(blocks: Sequence[Block], shown: Callable[[Box], Sequence[float]]) -> list[StoredBlock]:
    """`shown` gives a box's place on the page as it is shown. Only a page's two ends stay open."""
    flow = [one for one in blocks if one.kind not in (*_ASIDES, "code") and one.lines]
    usual = usual_size(line for one in flow for line in one.lines)
    flow = [one for one in flow if one.level or usual_size(one.lines) > 0.93 * usual] or flow
    body = [one for one in blocks if one.kind not in ("furniture", "footnote")]
    found = []
    for block in blocks:
        left, top, right, bottom = map(round, shown(block.box))
        text = f"{'#' * block.level} {block.text}" if block.level else block.text
        one = StoredBlock(kind=block.kind, text=text, box=(left, top, right, bottom))
        among = body if block.kind == "table" else flow
        if block.glue is not None:
            one["glue"] = block.glue
        if block.open_start and among[:1] == [block]:
            one["open_start"] = True
        if block.open_end and among[-1:] == [block]:
            one["open_end"] = True
        found.append(one)
    return found
