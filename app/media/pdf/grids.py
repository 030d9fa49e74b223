"""Reads a PDF's table from its rules. liteparse goes by lines of text, and so mixes up merged cells."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, product

from liteparse.types import TextItem

from tidemill.media.layout.lines import spans
from tidemill.media.text.merged_cells import Merge, is_figure, table_markdown
from tidemill.media.text.writing_systems import run_on

# Left, top, right and bottom, in points from the top left.
Edges = tuple[float, float, float, float]

NEAR = 3.0
_MOST_CELLS = 2000
# The head, the body and the total of a table that has no rules between its rows.
_MOST_BANDS = 3
# From one row to the next, in heights of a line; and the points that a cell leaves free at its sides.
_ROW_PITCH, _PADDING = 1.35, 12
_CURRENCY = re.compile(r"\b[A-Z]{3}\b")
_MARKUP = re.compile(r"[\\|*_]")


def ruled_table(around: Edges, rules: Sequence[Edges], items: Sequence[TextItem]) -> tuple[str, Edges] | None:
    """The Markdown and the box of the grid at `around`. None unless rules part all of its cells."""
    box, rules = _grid(around, rules)
    walls = [(left, top, bottom) for left, top, right, bottom in rules if left == right]
    floors = [(top, left, right) for left, top, right, bottom in rules if top == bottom]
    xs, ys = (
        _lines([box[0], box[2], *(x for x, *_ in walls)]),
        _lines([box[1], box[3], *(y for y, *_ in floors)]),
    )
    if min(len(xs), len(ys)) < 3 or len(xs) * len(ys) > _MOST_CELLS:
        return None
    if len(ys) - 1 <= _MOST_BANDS:
        implied = [y for band in pairwise(ys[1:]) for y in _unruled_floors(xs, band, items)]
        floors += [(y, box[0], box[2]) for y in implied]
        ys = sorted(ys + implied)
    # A floor runs from corner to corner, while an underline stops short. A wall need only pass the middle.
    corners = [(start + NEAR + 1, end - NEAR - 1) for start, end in pairwise(xs)]
    middles = [((start + end) / 2,) * 2 for start, end in pairwise(ys)]
    cells = list(_cells(len(ys) - 1, len(xs) - 1, _drawn(floors, ys, corners), _drawn(walls, xs, middles)))
    owners = {place: cell for cell in cells for place in _places(cell)}
    held: dict[Merge, list[TextItem]] = {}
    for item in (one for one in items if one.text.strip() and holds(box, one)):
        y = bisect(ys, item.y + item.height / 2, 1, len(ys) - 1) - 1
        inset = min(NEAR, item.width / 2)
        ends = {
            owners[y, bisect(xs, x, 1, len(xs) - 1) - 1]
            for x in (item.x + inset, item.x + item.width - inset)
        }
        if len(ends) > 1 or item.rotation:
            return None
        held.setdefault(ends.pop(), []).append(item)
    rows = [[""] * (len(xs) - 1) for _ in ys[1:]]
    for cell, within in held.items():
        if (text := _text(within)) is None:
            return None
        rows[cell.row][cell.column] = text
    # A chart's grid is mostly empty.
    if 3 * len(held) < len(cells) or len(held) < 4:
        return None
    return table_markdown(*_without_blanks(rows, list(held))), box


def lined_table(box: Edges, rows_found: int, items: Sequence[TextItem]) -> str | None:
    """A table without rules by its lines, if it has more rows of figures than liteparse found.

    liteparse runs closely set rows together where cells are empty, as in a bank statement.
    """
    lines = lines_in(box, items)
    if len(lines) <= max(rows_found, 1) or any(item.rotation for line in lines for item in line):
        return None
    # Headers can come as one item that reaches over several columns.
    columns = spans(((item.x, item.x + item.width) for line in lines[1:] for item in line), 0)
    starts = sorted({0, *_row_starts(lines, columns[0][1])})
    # In a chart, most lines are no such rows.
    if len(starts) <= max(rows_found, len(lines) / 2):
        return None
    walls = [(before[1] + after[0]) / 2 for before, after in pairwise(columns)]
    rows = []
    for start, end in pairwise([*starts, len(lines)]):
        cells: list[list[str]] = [[] for _ in columns]
        for item in (item for line in lines[start:end] for item in line):
            for word in re.finditer(r"\S+", item.text):
                middle = item.x + item.width * sum(word.span()) / 2 / len(item.text)
                cells[bisect(walls, middle)].append(word[0])
        rows.append([_escaped(" ".join(cell)) for cell in cells])
    return table_markdown(rows, [])


def holds(box: Edges, item: TextItem) -> bool:
    return box[0] < item.x + item.width / 2 < box[2] and box[1] < item.y + item.height / 2 < box[3]


def _unruled_floors(xs: list[float], band: tuple[float, float], items: Sequence[TextItem]) -> list[float]:
    """A line with a first cell and a figure starts a row. Without figures, one that stands apart does."""
    box = xs[0], band[0], xs[-1], band[1]
    lines = lines_in(box, items)
    starts = _row_starts(lines, xs[1])
    later = (
        starts[1:]
        if starts
        else [at for at in range(1, len(lines)) if _stands_apart(xs, lines[at - 1], lines[at])]
    )
    return [between(lines[at - 1], lines[at]) for at in later]


def _row_starts(lines: list[list[TextItem]], wall: float) -> list[int]:
    """The lines that have a first cell before `wall`, and a figure after it."""
    return [
        at
        for at, line in enumerate(lines)
        if line[0].x < wall and any(one.x > wall and is_figure(_CURRENCY.sub("", one.text)) for one in line)
    ]


def _stands_apart(xs: list[float], above: list[TextItem], line: list[TextItem]) -> bool:
    """It has several cells, room above it, and a first word that would have fitted into the line before."""
    first = line[0]
    if not first.x < xs[1] < line[-1].x or first.y - above[0].y < _ROW_PITCH * first.height:
        return False
    taken = max((one.x + one.width - above[0].x for one in above if one.x < xs[1]), default=0)
    word = first.width * (len(first.text.split()[0]) + 1) / len(first.text)
    return taken + word < xs[1] - xs[0] - _PADDING


def between(above: list[TextItem], below: list[TextItem]) -> float:
    return (max(item.y + item.height for item in above) + min(item.y for item in below)) / 2


def _grid(box: Edges, rules: Sequence[Edges]) -> tuple[Edges, list[Edges]]:
    """The rules that reach the box, directly or through others, and the box around all of them."""
    while True:
        left, top, right, bottom = box[0] - NEAR, box[1] - NEAR, box[2] + NEAR, box[3] + NEAR
        met = [one for one in rules if one[0] < right and one[2] > left and one[1] < bottom and one[3] > top]
        lefts, tops, rights, bottoms = zip(box, *met, strict=True)
        if (wider := (min(lefts), min(tops), max(rights), max(bottoms))) == box:
            return box, met
        box = wider


def _lines(places: list[float]) -> list[float]:
    """Rules that lie side by side are one."""
    return [after for before, after in pairwise([float("-inf"), *sorted(places)]) if after - before > NEAR]


def _drawn(
    rules: list[tuple[float, float, float]], lines: list[float], sides: Sequence[tuple[float, float]]
) -> set[tuple[int, int]]:
    """The sides of cells that are ruled, each as its line and its place along that."""
    on_lines = groupby(sorted(rules), lambda rule: bisect(lines, rule[0]) - 1)
    return {
        (line, along)
        for line, pieces in on_lines
        for start, end in spans((piece[1:] for piece in pieces), NEAR)
        for along, (first, last) in enumerate(sides)
        if start <= first and last <= end
    }


def _cells(
    height: int, width: int, floors: set[tuple[int, int]], walls: set[tuple[int, int]]
) -> Iterator[Merge]:
    taken: set[tuple[int, int]] = set()
    for y, x in product(range(height), range(width)):
        if (y, x) not in taken:
            right = next(
                at for at in range(x + 1, width + 1) if at == width or (at, y) in walls or (y, at) in taken
            )
            columns = range(x, right)
            ruled = (at for at in range(y + 1, height) if any((at, column) in floors for column in columns))
            cell = Merge(y, x, next(ruled, height) - y, right - x)
            taken.update(_places(cell))
            yield cell


def _places(cell: Merge) -> Iterator[tuple[int, int]]:
    return product(range(cell.row, cell.row + cell.height), range(cell.column, cell.column + cell.width))


def lines_in(box: Edges, items: Sequence[TextItem]) -> list[list[TextItem]]:
    return _text_rows([item for item in items if item.text.strip() and holds(box, item)])


def _text_rows(items: list[TextItem]) -> list[list[TextItem]]:
    """From the top down, each from the left."""
    rows: list[list[TextItem]] = []
    for item in sorted(items, key=lambda one: one.y + one.height / 2):
        if not rows or item.y + item.height / 2 > max(one.y + 0.9 * one.height for one in rows[-1]):
            rows.append([])
        rows[-1].append(item)
    return [sorted(row, key=lambda one: one.x) for row in rows]


def _text(items: list[TextItem]) -> str | None:
    """None if these are several cells with no rule between them."""
    lines = []
    for row in _text_rows(items):
        line = row[0].text
        for before, item in pairwise(row):
            gap = (item.x - before.x - before.width) / (max(item.height, before.height) or 1)
            if gap > 2 and len(before.text.strip()) > 2:
                return None
            line += " " * (gap > 0.12) + item.text
        lines.append(" ".join(line.split()))
    if sum(map(is_figure, lines)) > 1:
        return None
    text, *rest = lines
    for line in rest:
        text = run_on(text, line)
    return _escaped(text)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _without_blanks(rows: list[list[str]], cells: list[Merge]) -> tuple[list[list[str]], list[Merge]]:
    """Double rules and padding make rows and columns in which no text starts."""
    ys, xs = sorted({cell.row for cell in cells}), sorted({cell.column for cell in cells})
    merges = [
        Merge(
            ys.index(y),
            xs.index(x),
            bisect(ys, y + height - 1) - ys.index(y),
            bisect(xs, x + width - 1) - xs.index(x),
        )
        for y, x, height, width in cells
    ]
    return [[rows[y][x] for x in xs] for y in ys], merges
