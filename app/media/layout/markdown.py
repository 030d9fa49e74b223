"""Turns lines of text with known places into Markdown. Every line is used, once."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from tidemill.media.layout.lines import Line, Sheet, Table, rows_of, text_of, usual_size
from tidemill.media.layout.reading_order import in_reading_order
from tidemill.media.layout.tables import table_markdown, with_ruled_tables
from tidemill.media.text.writing_systems import is_wide, run_on

_BULLET = re.compile(r"[•·∙●○◦▪■□◆♦➢►▸]\s*|[-–*]\s+")
_ITEM_NUMBER = re.compile(r"\(?(?:\d{1,2}|[a-z])[.)](?:\s+|$)")
_SECTION_NUMBER = re.compile(r"\d{1,2}(?:(?:\.\d{1,2})+\.?)?\s+[A-Z]")
_CAPTION = re.compile(r"(?:fig\w*\.?|tab\w*\.?|[图表])\s*\d", re.IGNORECASE)
_UNFINISHED = re.compile(r"\s[^\W\d]+[-,]?$")
_PROSE = re.compile(r"(?:\b[^\W\dA-Z_]+\b\W+){4}|[\u3040-\u9fff]{10}")


def laid_out(sheet: Sheet) -> tuple[str, list[int]]:
    """The page as Markdown, and the numbers of its lines in reading order."""
    if _is_slip(sheet.lines):
        rows = rows_of(sheet.lines)
        return "\n".join(map(text_of, rows)), [line.number for row in rows for line in row]
    em = usual_size(sheet.lines)
    lines, markers = _with_markers(sheet.lines, em)
    blocks: list[str] = []
    order: list[Line] = []
    for part in in_reading_order(with_ruled_tables(lines, sheet.rules, em), sheet.rules, em):
        if isinstance(part, Table):
            blocks.append(table_markdown(part))
            order += [line for row in part.rows for cell in row for line in cell]
            continue
        rows = rows_of(part)
        order += [line for row in rows for line in row]
        first, *rest = _blocks([_as_one(row) for row in rows], em)
        # A sentence goes on from the foot of one column to the head of the next.
        if blocks and _UNFINISHED.search(blocks[-1][-20:]) and first[0].islower() and blocks[-1][0] != "#":
            first = run_on(blocks.pop(), first)
        blocks += [first, *rest]
    numbers = [number for line in order for number in (*markers.get(line.number, ()), line.number)]
    return "\n\n".join(blocks), numbers


def _is_slip(lines: Sequence[Line]) -> bool:
    """A receipt or a ticket: narrow, thick with figures, and seldom flat enough for its columns to show."""
    width = max(line.right for line in lines) - min(line.left for line in lines)
    character = median((line.right - line.left) / len(line.text) for line in lines)
    text = text_of(lines)
    prose = sum(len(line.text) for line in lines if _PROSE.search(line.text))
    amounts = len(re.findall(r"\d[.,]\d\d\b", text))
    return width < 75 * character and amounts >= 2 and 2 * prose < len(text)


def _with_markers(lines: Sequence[Line], em: float) -> tuple[list[Line], dict[int, list[int]]]:
    """Join each lone bullet or item number to its text, lest they make a column. Say which went where."""
    joined = {line.number: line for line in lines}
    markers = {}
    for row in rows_of(lines):
        for marker, line in pairwise(row):
            is_marker = _BULLET.fullmatch(marker.text) or _ITEM_NUMBER.fullmatch(marker.text)
            if is_marker and marker.number not in markers and 0 < line.left - marker.left < 4 * em:
                joined[line.number] = line._replace(text=text_of([marker, line]), left=marker.left)
                markers[line.number] = [joined.pop(marker.number).number]
    return list(joined.values()), markers


def _as_one(row: list[Line]) -> Line:
    left, right = min(line.left for line in row), max(line.right for line in row)
    longest = max(row, key=lambda line: len(line.text))
    spread = right - left - sum(line.right - line.left for line in row) > 2.5 * longest.size
    return longest._replace(text=text_of(row), left=left, right=right, spread=spread)


def _blocks(rows: list[Line], em: float) -> Iterator[str]:
    """One column's paragraphs, headings and list items."""
    pitches = sorted(lower.middle - upper.middle for upper, lower in pairwise(rows))
    pitch = min(pitches[len(pitches) // 3], 2.4 * em) if len(pitches) > 3 else 1.4 * em
    margin = max(row.right for row in rows)
    paragraphs = [[rows[0]]]
    for row in rows[1:]:
        if _starts_block(paragraphs[-1], row, pitch, margin, em):
            paragraphs.append([])
        paragraphs[-1].append(row)
    for paragraph in paragraphs:
        yield _block(paragraph, em)


def _starts_block(paragraph: list[Line], row: Line, pitch: float, margin: float, em: float) -> bool:
    above = paragraph[-1]
    small, large = sorted([above.size, row.size])
    if row.middle - above.middle > 1.3 * max(pitch, 1.2 * small) or _BULLET.match(row.text):
        return True
    if row.text[0].islower() and not _ITEM_NUMBER.match(row.text):
        return large > 1.6 * small
    ends_early = above.right < margin - 2 * em
    if _ITEM_NUMBER.match(row.text):
        return ends_early or row.left < above.left - em / 2 or bool(_ITEM_NUMBER.match(paragraph[0].text))
    ends_sentence = above.text.rstrip("\"'”’)")[-1:] in ".?!:。"
    is_indented = 0.7 * em < row.left - above.left < 5 * em and not _is_item(above.text)
    changes_type = large > 1.35 * small or above.bold != row.bold
    if large > 1.6 * small or (changes_type and (ends_early or ends_sentence)):
        return True
    return ends_sentence and (is_indented or above.right < margin - 6 * em)


def _block(paragraph: list[Line], em: float) -> str:
    margin = max(row.right for row in paragraph)
    text = paragraph[0].text
    for above, row in pairwise(paragraph):
        # A line that had room for more was ended on purpose, as in an address or a verse.
        is_ended = above.spread or row.spread or (above.right < margin - 8 * em and above.text[-1] != "-")
        text = f"{text}\n{row.text}" if is_ended else run_on(text, row.text)
    if level := _heading_level(paragraph, text, em):
        return f"{'#' * level} {' '.join(text.split())}"
    if bullet := _BULLET.match(text):
        return f"- {text[bullet.end() :]}"
    return f"\\{text}" if text.startswith("#") else text


def _heading_level(paragraph: list[Line], text: str, em: float) -> int:
    letters = sum(2 if is_wide(letter) else letter.isalpha() for letter in text)
    if len(paragraph) > 3 or not 4 <= letters <= 120 or text[0].islower() or text[-1] in ".,;。":
        return 0
    if _BULLET.match(text) or _CAPTION.match(text) or 2 * letters < len(text) or paragraph[0].spread:
        return 0
    size = min(row.size for row in paragraph) / em
    if size > 1.22:
        return 1 if size > 1.7 else 2
    is_numbered = len(paragraph) == 1 and letters < 60 and _SECTION_NUMBER.match(text)
    return 3 if size > 0.92 and (is_numbered or all(row.bold for row in paragraph)) else 0


def _is_item(text: str) -> bool:
    return bool(_BULLET.match(text) or _ITEM_NUMBER.match(text))
