"""Fits a table with merged cells into Markdown, which has no merging and one row of headers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from tidemill.media.text.delimited import line_of

Rows = list[list[str]]

_TABLE = re.compile(r"^\|.*\|\n\|(?: *:?-+:? *\|)+(?:\n\|.*\|)*$", re.MULTILINE)
_WALL = re.compile(r"(?<!\\)\|")
_FIGURE = re.compile(r"[\W\d]*\d[\W\d]*")
_YEAR = re.compile(r"\W*(?:19|20)\d\d\W*")
_AMOUNT = re.compile(r"(?:[A-Z]{3} )?\W*\d[\d,.'’\s]*[^\w\s]*(?: ?[A-Z]{3})?")
_DEEPEST_HEAD = 4
# Titles and headers are looked for in so many rows.
_TOP_ROWS = 50
# Longer text is no label, and is not repeated.
_LONGEST_LABEL = 100


class Merge(NamedTuple):
    row: int
    column: int
    height: int
    width: int


class Grid(NamedTuple):
    """What a reader knows of a table beyond its Markdown."""

    height: int
    width: int
    merges: Sequence[Merge]
    # How many rows the file itself marks as headers.
    head: int = 0


def mended(markdown: str, grids: Iterable[Grid]) -> str:
    """`grids` come in the order of the tables, but may include some that were not written as tables."""
    waiting = [grid for grid in grids if grid.width > 1]

    def mend(table: re.Match[str]) -> str:
        head, _, *body = table[0].split("\n")
        has_head = bool(head.strip("| "))
        if not waiting:
            return table[0]
        rows = [[cell.strip() for cell in _WALL.split(line)[1:-1]] for line in [head] * has_head + body]
        if len({len(row) for row in rows}) != 1:
            return table[0]
        grid = Grid(0, 0, ())
        if (at := next((at for at, one in enumerate(waiting) if _fits(one, rows)), None)) is not None:
            grid = waiting[at]
            del waiting[: at + 1]
        if not grid.merges:
            return table[0]
        return table_markdown(rows, grid.merges, grid.head, has_head=has_head)

    return _TABLE.sub(mend, markdown) if waiting else markdown


def table_markdown(rows: Rows, merges: Sequence[Merge], head: int = 0, *, has_head: bool = True) -> str:
    merges = [one for one in merges if rows[one.row][one.column]]
    titles, top, body = laid_out(rows, merges, head, has_head=has_head)
    return "\n\n".join([*titles, "\n".join([top, *body])])


def laid_out(
    rows: Iterable[list[str]],
    merges: Iterable[Merge],
    head: int = 0,
    *,
    has_head: bool = True,
    is_sheet: bool = False,
) -> tuple[list[str], str, Iterator[str]]:
    """A table's titles, its head with all the headers over each column, and its rows with their labels.

    `merges` are those that hold text. The rows are streamed.
    """
    rest = iter(rows)
    top = list(islice(rest, _TOP_ROWS))
    merges = sorted(one for one in merges if one.height * one.width > 1)
    upper = [one for one in merges if one.row < _TOP_ROWS]
    first = _title_rows(top, upper, is_sheet)
    # "# of sacks" would be a heading, and "## Notes" a new sheet.
    titles = ["\\" * cell.startswith("#") + cell for row in top[:first] for cell in row if cell]
    end = _head_end(top, upper, first, head)
    has_head = end > first + 1 or (not _are_pairs(top, first, head) if first else has_head)
    filled: Iterator[list[str]] = chain(top, rest)
    filled = islice(_filled(filled, merges, range(first, end * has_head)) if merges else filled, first, None)
    columns = zip(*(islice(filled, end - first) if has_head else [[""] * len(top[0])]), strict=True)
    headers = [" / ".join(dict.fromkeys(filter(None, column))) for column in columns]
    return titles, f"{line_of(headers)}\n{line_of(['---'] * len(headers))}", map(line_of, filled)


def _filled(rows: Iterable[list[str]], merges: list[Merge], headers: range) -> Iterator[list[str]]:
    """A merged header stands in all its cells, and a merged label in each of its rows."""
    waiting = merges[::-1]
    # Each merge that reaches this row, and the cells that it gives.
    spreading: list[tuple[Merge, list[str]]] = []
    for y, row in enumerate(rows):
        spreading = [(one, cells) for one, cells in spreading if y < one.row + one.height]
        edges = {0, *(one.column + one.width for one, _ in spreading)}
        while waiting and waiting[-1].row == y:
            one = waiting.pop()
            text = row[one.column]
            is_label = one.column in edges and not _is_amount(text, one.column)
            if len(text) <= _LONGEST_LABEL and (y in headers or is_label):
                spreading.append((one, [text] * (one.width if y in headers else 1)))
                edges.add(one.column + one.width)
        filled = list(row)
        for one, cells in spreading if any(row) else ():
            filled[one.column : one.column + len(cells)] = cells
        yield filled


def is_figure(text: str) -> bool:
    return bool(_FIGURE.fullmatch(text[:40]))


def _is_amount(text: str, column: int) -> bool:
    """A merged one stands once, or a sum would count it twice. Bare digits that lead a row only number it."""
    is_name = _YEAR.fullmatch(text) or (text.isdigit() and not column)
    return bool(_AMOUNT.fullmatch(text[:40])) and not is_name


def _are_pairs(rows: Rows, first: int, marked: int) -> bool:
    """Whether keys and values, with no headers, may follow the title."""
    values = [row[-1] for row in rows[first + 1 : first + 4]]
    is_headed = marked > first or not any(rows[first - 1]) or all(map(is_figure, values))
    return len(rows[0]) == 2 and not is_headed


def _fits(grid: Grid, rows: Rows) -> bool:
    """Blank rows at a table's end are not written."""
    if grid.width != len(rows[0]) or grid.height < len(rows):
        return False
    return all(
        y + height <= len(rows)
        and x + width <= grid.width
        and not any([cell for row in rows[y : y + height] for cell in row[x : x + width]][1:])
        for y, x, height, width in grid.merges
    )


def _title_rows(rows: Rows, merges: Sequence[Merge], is_sheet: bool) -> int:
    """A title spans the table. In a sheet it may as well stand alone in its row, above a full one."""
    width = len(rows[0])
    spanning = {one.row for one in merges if one.width == width}
    grouping = {one.row for one in merges} - spanning
    for y, row in enumerate(rows):
        is_alone = is_sheet and y not in grouping and not any(row[1:])
        if any(row) and y not in spanning and not is_alone:
            # In a list of pairs, one with no value is no title.
            is_listed = not spanning and _are_pairs(rows, y, 0)
            return y if y in grouping or (all(row[1:]) and not _has_figures(row) and not is_listed) else 0
    return 0


def _head_end(rows: Rows, merges: Sequence[Merge], first: int, marked: int) -> int:
    """The row after the headers. They go on for as long as the next row divides merged ones."""
    end = first + 1
    while end < min(first + _DEEPEST_HEAD, len(rows) - 1):
        above, row = rows[end - 1], rows[end]
        groups = [range(x, x + width) for y, x, height, width in merges if y + height == end and y >= first]
        joined = {at for y, x, _, width in merges if y == end for at in range(x + 1, x + width)}
        divided = [group for group in groups if any(row[x] for x in group[1:])]
        grouped = {x for group in divided if all(row[x] or x in joined for x in group) for x in group}
        goes_on = any(first <= y < end < y + height for y, _, height, _ in merges)
        has_clash = any(above[x] and row[x] for x in range(len(row)) if x not in grouped)
        # Where the file's own headers end, "Name" may stand over "Ann" and "Lee".
        has_clash = has_clash or (end == marked and bool(rows[first][0]))
        has_clash = has_clash and not _heads_figures(rows[end : end + 4])
        is_sure = end < marked or (goes_on and grouped and end == first + 1)
        if not is_sure and (not grouped or has_clash or _has_figures(row)):
            break
        end += 1
    return end


def _heads_figures(rows: Rows) -> bool:
    columns = zip(*rows, strict=True)
    return len(rows) > 2 and any(top and all(is_figure(cell) for cell in rest) for top, *rest in columns)


def _has_figures(row: list[str]) -> bool:
    return any(is_figure(cell) and not _YEAR.fullmatch(cell) for cell in row)
