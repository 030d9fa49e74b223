"""Cuts a column's lines into paragraphs, and tells list items, captions, code and formulas among them."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from tidemill.media.layout.prose import BULLET, ITEM_NUMBER, ends_sentence, is_caption, is_item, is_wordy
from tidemill.media.layout.sheet import Block, Line, Sheet, rows_of
from tidemill.media.text.line_ends import run_on
from tidemill.media.text.writing_systems import is_wide

_LEADS_TO_PAGE = re.compile(r"(?:\. ?){4}\s*\w{1,4}$")
_STARTS_AFRESH = re.compile(r"[A-Z0-9À-ÞА-Я+(]")
_MARKUP = re.compile(r"^(?=#|>|\||```)", re.MULTILINE)
_MARKER = re.compile(
    rf"{BULLET.pattern}|{ITEM_NUMBER.pattern}|\d{{1,2}}(?:\.\d{{1,2}})+\.?|[-–*o☐☒]|\[[ x]\]"
)


@dataclass(slots=True)
class Row:
    """Lines that stand side by side, as one."""

    lines: Sequence[Line]
    whole: Line
    # Set if they stand far apart, as in a form.
    is_spread: bool


def with_markers(lines: Sequence[Line], em: float) -> tuple[list[Line], dict[int, int]]:
    """Joins each lone bullet or item number to its text, lest they make a column. Says which went where."""
    joined = dict.fromkeys(lines)
    markers = {}
    for row in rows_of(lines):
        for at, (marker, line) in enumerate(pairwise(row)):
            is_first = not at or marker.left - row[at - 1].right > 0.8 * em
            # A figure that leads to another is a table's.
            is_near = 0 < line.left - marker.right < 4 * em and any(map(str.isalpha, line.text))
            is_note = (
                marker.text.isdecimal()
                and (len(line.text) > 30 or line.bold)
                and line.left - marker.right < 2.5 * em
            )
            if is_first and is_near and (is_note or _MARKER.fullmatch(marker.text)) and marker in joined:
                words = [*marker.words, *line.words] if marker.words and line.words else ()
                del joined[marker], joined[line]
                joined[replace(line, text=f"{marker.text} {line.text}", left=marker.left, words=words)] = None
                markers[line.number] = marker.number
    return list(joined), markers


def with_drop_capitals(lines: list[Line], em: float) -> list[Line]:
    """Each goes before the first of the lines that it stands beside."""
    for capital in [
        one for one in lines if len(one.text) == 1 and one.size > 1.8 * em and one.text.isupper()
    ]:
        beside = [
            one
            for one in lines
            if -em < one.left - capital.right < 1.5 * em
            and capital.top - em / 2 < one.middle < capital.bottom
            if one.size < 0.6 * capital.size and is_wordy(one.text)
        ]
        if len(beside) > 1:
            first = min(beside, key=lambda line: line.top)
            lines = [line for line in lines if line not in (capital, first)]
            lines.append(replace(first, text=capital.text + first.text, left=capital.left, words=()))
    return lines


def with_whole_code(lines: list[Line]) -> list[Line]:
    """A comment far to the right is of its line, and no column."""
    joined: list[Line] = []
    for line in sorted(lines, key=lambda line: line.number):
        last = joined[-1] if joined else None
        if (
            last
            and last.monospaced
            and line.monospaced
            and abs(last.top - line.top) < 1
            and last.right < line.left
        ):
            spaces = max(1, round((line.left - last.right) * len(last.text) / (last.right - last.left)))
            joined[-1] = replace(last, text=last.text + " " * spaces + line.text, right=line.right, words=())
        else:
            joined.append(line)
    return joined


def paragraphs(lines: Sequence[Line], sheet: Sheet, em: float, known: Container[str]) -> Iterator[Block]:
    rows = [_row(part) for row in rows_of(lines) for part in _by_size(row)]
    wholes = [row.whole for row in rows]
    pitches = sorted((b.middle - a.middle) / max(a.size, b.size) for a, b in pairwise(wholes))
    pitch = min(pitches[len(pitches) // 4], 2.4) if len(pitches) > 3 else sheet.pitch
    left, right = min(one.left for one in wholes), max(one.right for one in wholes)
    groups = [[rows[0]]]
    for row in rows[1:]:
        if _starts_block(groups[-1], row.whole, pitch, right, sheet):
            groups.append([])
        groups[-1].append(row)
    for group in groups:
        block = _block(group, sheet, known)
        first, last = group[0].whole, group[-1].whole
        if block.kind in ("paragraph", "list_item"):
            is_flush = len(group) == 1 or first.left - group[1].whole.left < em / 2
            is_start = (group is groups[0] and is_flush) or first.text[0].islower()
            block.open_start = is_start and block.kind == "paragraph"
            is_full = last.right > right - max(3 * em, 0.2 * (right - left)) and len(last.text) > 12
            block.open_end = is_full and not group[-1].is_spread and not ends_sentence(block.text)
        yield block


def _by_size(row: list[Line]) -> Iterator[list[Line]]:
    """A title may share its row with a date far off."""
    start = 0
    for at, (a, b) in enumerate(pairwise(row), 1):
        small, large = sorted([a.size, b.size])
        if large > 1.35 * small and b.left - a.right > 2 * large:
            yield row[start:at]
            start = at
    yield row[start:]


def _row(lines: list[Line]) -> Row:
    if len(lines) == 1:
        return Row(lines, lines[0], False)
    longest = max(lines, key=lambda line: len(line.text))
    gaps = [b.left - a.right for a, b in pairwise(lines)]
    text = lines[0].text
    for gap, line in zip(gaps, lines[1:], strict=True):
        space = 0.9 if is_wide(text[-1]) and is_wide(line.text[0]) else 0.08
        text += " " * (abs(gap) > space * longest.size) + line.text
    whole = replace(
        longest,
        text=text,
        left=lines[0].left,
        right=max(line.right for line in lines),
        bold=all(line.bold for line in lines),
        is_spaced=lines[-1].is_spaced,
    )
    return Row(lines, whole, max(gaps) > 2.5 * longest.size)


def _starts_block(group: list[Row], line: Line, pitch: float, margin: float, sheet: Sheet) -> bool:
    first, above = group[0].whole, group[-1].whole
    small, large = sorted([above.size, line.size])
    step = (line.middle - above.middle) / large
    if above.monospaced and line.monospaced and not sheet.is_typed:
        return step > 3
    is_unfinished = line.text[0].islower() and large < 1.07 * small and not ends_sentence(above.text)
    if (
        step > max(1.25 * max(pitch, 1.2), 1.9 * is_unfinished)
        or BULLET.match(line.text)
        or large > 1.6 * small
    ):
        return True
    if (
        step < 0.3
        or line.text.startswith(("☐", "☒", "[x]", "[ ]"))
        or _LEADS_TO_PAGE.search(above.text[-12:])
    ):
        return True
    is_resized = large > (1.3 if sheet.is_scan else 1.07) * small
    has_room = margin - above.right > _first_word(line) + large
    is_ended = ends_sentence(above.text)
    if ITEM_NUMBER.match(line.text):
        return has_room or is_ended or line.left < above.left - small / 2 or is_item(first.text)
    if line.text[0].islower() and not is_ended:
        return is_resized and not sheet.is_scan and large > 1.15 * small
    if is_resized and not sheet.is_scan:
        return True
    changes_type = (
        is_resized or above.bold != line.bold or (above.face, above.colour) != (line.face, line.colour)
    )
    if (changes_type or is_caption(line.text)) and (has_room or is_ended):
        return True
    is_indented = 0.7 * small < line.left - above.left < 5 * small and not is_item(above.text)
    return is_ended and (is_indented or (has_room and margin - above.right > 4 * small))


def _first_word(line: Line) -> float:
    return (line.right - line.left) * min(len(line.text.partition(" ")[0]), 20) / len(line.text)


def _block(group: list[Row], sheet: Sheet, known: Container[str]) -> Block:
    lines = [line for row in group for line in row.lines]
    if all(row.whole.monospaced for row in group) and len(group) > 1 and not sheet.is_typed:
        return Block.of("code", lines, _code(group))
    margin = max(row.whole.right for row in group)
    is_narrow = all(len(row.whole.text) < 45 and _STARTS_AFRESH.match(row.whole.text) for row in group)
    text = group[0].whole.text
    for above, row in pairwise(group):
        upper, line = above.whole, row.whole
        # A line that had room for more was ended on purpose, as in an address or a verse.
        has_room = margin - upper.right > _first_word(line) + 5 * line.size or is_narrow
        has_room = has_room and not line.text[0].islower()
        if above.is_spread or row.is_spread or (has_room and upper.text[-1] != "-"):
            text = f"{text}\n{line.text}"
        else:
            text = run_on(text, line.text, upper.is_spaced, known)
    block = Block.of("paragraph", lines, _MARKUP.sub(r"\\", text))
    if bullet := BULLET.match(text):
        block.kind, block.text = (
            "list_item",
            f"{'*' if text[0] == '*' else '-'} {text[bullet.end() :]}".rstrip(),
        )
    elif ITEM_NUMBER.match(text):
        block.kind = "list_item"
    elif is_caption(text) or (len(group) < 6 and sheet.guess("caption", block) > 0.7):
        block.kind = "caption"
    elif sheet.guess("formula", block) > 0.5 and not re.search(r"(?:[a-z]{4,} ){3}", text):
        block.kind = "formula"
    return block


def _code(group: list[Row]) -> str:
    """With its indents and blank lines."""
    left = min(row.whole.left for row in group)
    longest = max((line for row in group for line in row.lines), key=lambda line: len(line.text))
    width = max((longest.right - longest.left) / len(longest.text), 0.3 * longest.size)
    texts: list[str] = []
    for at, row in enumerate(group):
        texts += [""] * (at > 0 and row.whole.top - group[at - 1].whole.bottom > row.whole.size)
        text = ""
        for line in row.lines:
            text = (text and f"{text} ").ljust(round((line.left - left) / width)) + line.text
        texts.append(text)
    fence = "```" + "`" * any("```" in text for text in texts)
    return "\n".join([fence, *texts, fence])
