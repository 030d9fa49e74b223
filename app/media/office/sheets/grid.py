"""The cells of a sheet, held as compactly as their text, and written as a table."""

import re
from array import array
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from tidemill.media.base import Page
from tidemill.media.office.content import Content
from tidemill.media.office.runs import escaped
from tidemill.media.text.merged_cells import Merge, is_figure, laid_out
from tidemill.media.text.sections import SECTION_CHARACTERS, headed, row_sections

MAX_COLUMNS = 16_384
_SAMPLE_ROWS = 50
# What it takes to hold a row, beyond its text.
_ROW_COST = 64
_YEAR = re.compile(r"(?:19|20)\d\d")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{2,4}")


class Grid:
    """Empty columns are left out, and so is all but one row of each gap. So a stray cell costs nothing."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._lines: deque[str] = deque()
        self._numbers = array("q")
        self._columns: set[int] = set()
        self.merges: list[Merge] = []
        self._controls: dict[int, dict[int, str]] = defaultdict(dict)

    def lay_over(self, row: int, column: int, text: str) -> None:
        """Adds a check box or its label to a cell of a row that is yet to come."""
        if text.strip():
            cells, column = self._controls[row], min(column, MAX_COLUMNS)
            cells[column] = " ".join(f"{cells.get(column, '')} {escaped(' '.join(text.split()))}".split())

    def add(self, number: int, cells: dict[int, str]) -> None:
        """A row's cells that hold anything, as Markdown, by their columns."""
        for earlier in sorted(one for one in self._controls if one < number) if self._controls else ():
            self._add(earlier, self._controls.pop(earlier))
        for column, text in self._controls.pop(number, {}).items():
            cells[column] = f"{cells.get(column, '')} {text}".lstrip()
        if cells:
            self._add(number, cells)

    def _add(self, number: int, cells: dict[int, str]) -> None:
        if self._numbers and number > self._numbers[-1] + 1:
            self._numbers.append(self._numbers[-1] + 1)
            self._lines.append("")
        self._columns.update(cells)
        line = "\t".join([cells.get(column, "") for column in range(max(cells) + 1)])
        self._content.count_text(len(line) + _ROW_COST)
        self._numbers.append(number)
        self._lines.append(line)

    def pages(self, name: str | None, number: int, notes: Sequence[str] = ()) -> list[Page]:
        """`name` is for a heading. `notes` follow the table. This uses the rows up."""
        self.add(max(self._controls, default=0), {})
        above = [f"## {escaped(name)}"] if name else []
        notes = [note for note in notes if note]
        if not self._lines:
            return [Page("\n\n".join([*above, *notes]), number)] if notes else []
        columns = sorted(self._columns)
        rows = self._rows(columns)
        merges = list(self._merges(columns))
        sample = list(islice(rows, _SAMPLE_ROWS))
        titles, head, body = laid_out(chain(sample, rows), merges, has_head=_has_head(sample), is_sheet=True)
        texts = headed([*above, *titles], head, row_sections(body))
        if notes:
            below = "\n\n".join(notes)
            texts[-1:] = (
                [f"{texts[-1]}\n\n{below}"] if len(below) < SECTION_CHARACTERS else [texts[-1], below]
            )
        return [Page(text, number) for text in texts]

    def _rows(self, columns: list[int]) -> Iterator[list[str]]:
        width = columns[-1] + 1
        while self._lines:
            cells = self._lines.popleft().split("\t")
            count = len(cells)
            if width > len(columns):
                cells = [cells[column] for column in columns[: bisect_left(columns, count)]]
            if missing := len(columns) - len(cells):
                self._content.count_text(3 * missing)
                cells += [""] * missing
            yield cells

    def _merges(self, columns: list[int]) -> Iterator[Merge]:
        """Those that hold text in their first cell and in no other, in the table's own rows and columns."""
        lines = list(self._lines) if self.merges else []
        for row, column, height, width in self.merges:
            top, bottom = (bisect_left(self._numbers, edge) for edge in (row, row + height))
            left, right = (bisect_left(columns, edge) for edge in (column, column + width))
            self._content.count_text(bottom - top)
            cells = (cell for line in lines[top:bottom] for cell in line.split("\t")[column : column + width])
            is_placed = top < bottom and left < right and (self._numbers[top], columns[left]) == (row, column)
            if is_placed and "".join(lines[top].split("\t")[column : column + 1]) and next(cells):
                yield from [] if any(cells) else [Merge(top, left, bottom - top, right - left)]


def _has_head(rows: list[list[str]]) -> bool:
    """Whether the first row names the columns: it is fairly full, and unlike the figures beneath it."""
    if len(rows) < 2 or 2 * sum(map(bool, rows[0])) <= max(sum(map(bool, row)) for row in rows):
        return False
    votes = 0
    for top, *rest in zip(*rows, strict=True):
        kinds = {_kind(cell) for cell in rest if cell}
        if top and kinds and "text" not in kinds:
            votes += -1 if _kind(top) in kinds and (_kind(top) != "year" or len(kinds) == 1) else 1
    return votes > 0 or (votes == 0 and not any(_kind(cell) == "figure" for cell in rows[0]))


def _kind(cell: str) -> str:
    if _YEAR.fullmatch(cell):
        return "year"
    return "date" if _DATE.match(cell) else "figure" if is_figure(cell) else "text"
