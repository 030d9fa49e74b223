"""Delimited text as a Markdown table. Cells stay as they were written: no number or date is interpreted."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from tidemill.media.base import MAX_TEXT_BYTES, MIB, Page, Reading
from tidemill.media.text import encoding
from tidemill.media.text.sections import headed, row_sections
from tidemill.system.startup import is_own_process

# The comma comes last, since it also stands in numbers and sentences.
_DELIMITERS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')
_SAMPLE_CHARACTERS = 65_536
_SAMPLE_ROWS = 200


def read(path: Path) -> Reading:
    """A file in UTF-8 is streamed. To tell any other encoding takes all its bytes."""
    data, unread = None, None
    if not _is_utf8(path):
        text, unread = encoding.read(path.read_bytes())
        data = io.BytesIO(text.encode(errors="replace"))
        del text
    limit = csv.field_size_limit(MAX_TEXT_BYTES)
    try:
        with io.TextIOWrapper(data or path.open("rb"), "utf-8-sig", "replace") as file:
            pages, open_quote = _table(file)
    finally:
        if not is_own_process():
            csv.field_size_limit(limit)
    return Reading(pages, unread=open_quote or unread)


def _is_utf8(path: Path) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with path.open("rb") as file:
        try:
            while chunk := file.read(MIB):
                decoder.decode(chunk)
                # UTF-16 and ISO 2022 can pass for UTF-8, but for these.
                if b"\0" in chunk or b"\x1b" in chunk:
                    return False
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
    return True


class _Rows:
    """Those that hold anything, with their cells stripped."""

    def __init__(self, lines: Iterable[str], delimiter: str) -> None:
        self._has_ended = False
        self._reader = csv.reader(
            chain(lines, self._end()), delimiter=delimiter, skipinitialspace=delimiter != " "
        )
        self.problem: str | None = None

    def _end(self) -> Iterator[str]:
        self._has_ended = True
        yield from ()

    def __iter__(self) -> Iterator[list[str]]:
        for row in self._reader:
            # Only an open quote makes the reader look past the last line to end a row.
            if self._has_ended and "\n" in row[-1].rstrip():
                line = self._reader.line_num - row[-1].removesuffix("\n").count("\n")
                self.problem = (
                    f"The quote that opens in line {line} never closes, so the rest is one cell. "
                    "Close or remove it."
                )
            if any(cells := list(map(str.strip, row))):
                yield cells


def _table(file: TextIO) -> tuple[list[Page], str | None]:
    sample = file.read(_SAMPLE_CHARACTERS).lstrip("\n")
    file.seek(0)
    hint = _EXCEL_HINT.match(sample)
    source = _Rows(file, hint[1] if hint else _delimiter(sample))
    rows = islice(source, bool(hint), None)
    first = list(islice(rows, _SAMPLE_ROWS))
    if not first:
        return [], None
    widths = [_filled_width(row) for row in first]
    width = max(widths)
    top = next((at for at, one in enumerate(widths) if one > 1), 0)

    def lines() -> Iterator[str]:
        nonlocal width
        for row in chain(first[top + 1 :], rows):
            if len(row) > width:
                width = max(width, _filled_width(row))
                del row[width:]
            yield _line(row)

    body = row_sections(lines())
    head = f"{_line((first[top] + [''] * width)[:width])}\n{line_of(['---'] * width)}"
    return list(map(Page, headed([row[0] for row in first[:top]], head, body))), source.problem


def _delimiter(sample: str) -> str:
    """The one that gives the most rows of one width. A single column gets one that the text lacks."""

    def fit(delimiter: str) -> tuple[int, bool]:
        widths = [len(row) for row in islice(_Rows(io.StringIO(sample), delimiter), _SAMPLE_ROWS)]
        split = Counter(width for width in widths if width > 1)
        # Rows may be ragged, but a delimiter that splits only a few of them is part of the text.
        if split.total() * 2 <= len(widths) and widths[:1] <= [1]:
            return 0, False
        return max(split.values()) + split.total(), widths[0] > 1

    return max(_DELIMITERS, key=fit)


def _filled_width(row: list[str]) -> int:
    width = len(row)
    while not row[width - 1]:
        width -= 1
    return width


def _line(cells: list[str]) -> str:
    line = line_of(cells)
    if "\n" in line or line.count("|") > len(cells) + 1:
        return line_of(cell.replace("|", "\\|").replace("\n", "<br>") for cell in cells)
    return line


def line_of(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
