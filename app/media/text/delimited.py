"""Delimited text as a Markdown table. Cells stay as they were written: no number or date is interpreted."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice

from tidemill.media.base import MAX_TEXT_BYTES, Page, Reading
from tidemill.system.startup import is_own_process

# The comma comes last, since it also stands in numbers and sentences.
_DELIMITERS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')
_LINE = re.compile(r".*\n|.+")
_SAMPLE_CHARACTERS = 65_536
_SAMPLE_ROWS = 200


def read(text: str) -> Reading:
    """Takes cleaned text."""
    limit = csv.field_size_limit(MAX_TEXT_BYTES)
    try:
        return _table(text)
    finally:
        if not is_own_process():
            csv.field_size_limit(limit)


def _table(text: str) -> Reading:
    if hint := _EXCEL_HINT.match(text):
        delimiter, text = hint[1], text[hint.end() :]
    else:
        delimiter = _delimiter(text[:_SAMPLE_CHARACTERS])
    width = max(map(_filled_width, _rows(text, delimiter)), default=0)
    titles: list[str] = []
    lines: list[str] = []
    for row in _rows(text, delimiter):
        if not lines and width > 1 and _filled_width(row) == 1:
            titles.append(row[0].strip())
        elif lines:
            lines.append(_line(row[:width]))
        else:
            lines += [_line((row + [""] * width)[:width]), _line(["---"] * width)]
    return Reading([Page("\n\n".join([*titles, "\n".join(lines)]))], unread=_open_quote(text, delimiter))


def _open_quote(text: str, delimiter: str) -> str | None:
    """One that never closes takes all later rows into its cell, and so a row that is added at the end too."""
    if '"' not in text:
        return None
    [last] = deque(_rows(f"{text}\n.", delimiter), maxlen=1)
    swallowed = last[-1].count("\n") - 1
    if swallowed < 1:
        return None
    line = text.count("\n") + 1 - swallowed
    return f"The quote that opens in line {line} never closes, so the rest is one cell. Close or remove it."


def _delimiter(sample: str) -> str:
    """The one that gives the most rows of one width. A single column gets one that the text lacks."""

    def fit(delimiter: str) -> tuple[int, bool]:
        widths = [len(row) for row in islice(_rows(sample, delimiter), _SAMPLE_ROWS)]
        split = Counter(width for width in widths if width > 1)
        # Rows may be ragged, but a delimiter that splits only a few of them is part of the text.
        if split.total() * 2 <= len(widths) and widths[:1] <= [1]:
            return 0, False
        return max(split.values()) + split.total(), widths[0] > 1

    return max(_DELIMITERS, key=fit)


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    rows = csv.reader(
        (line[0] for line in _LINE.finditer(text)), delimiter=delimiter, skipinitialspace=delimiter != " "
    )
    return (row for row in rows if "".join(row).strip())


def _filled_width(row: list[str]) -> int:
    width = len(row)
    while not row[width - 1].strip():
        width -= 1
    return width


def _line(cells: list[str]) -> str:
    return line_of(cell.strip().replace("|", "\\|").replace("\n", "<br>") for cell in cells)


def line_of(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
