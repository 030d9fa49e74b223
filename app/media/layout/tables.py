"""Finds tables among a page's lines: from their rules, or from cells that line up."""

from bisect import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from tidemill.media.images.ink import Boxes
from tidemill.media.layout.lines import Line, Piece, Table, rows_of, spans, text_of
from tidemill.media.text.writing_systems import is_right_to_left

Row = list[list[Line]]

# More than this is hatching or graph paper.
_MOST_RULES = 1000


def with_ruled_tables(lines: Sequence[Line], rules: Boxes, em: float) -> list[Piece]:
    """The lines, with those inside a grid of rules gathered into its table."""
    tables, rest = [], list(lines)
    for grid in _grids(rules, em) if len(rules) <= _MOST_RULES else ():
        (left, top), (right, bottom) = grid[:, :2].min(axis=0), grid[:, 2:].max(axis=0)
        inside = [
            one for one in rest if left < (one.left + one.right) / 2 < right and top < one.middle < bottom
        ]
        is_level = grid[:, 1] == grid[:, 3]
        walls = [x for x, _ in spans(((x, x) for x in grid[~is_level, 0]), em / 2)]
        floors = [y for y, _ in spans(((y, y) for y in grid[is_level, 1]), em / 2)]
        if table := _table(_rows_between(floors, inside, walls), least_filled=0.4):
            tables.append(table)
            taken = {line.number for line in inside}
            rest = [line for line in rest if line.number not in taken]
    return [*rest, *tables]


def floors_across(pieces: Sequence[Piece], walls: Sequence[float], rules: Boxes, em: float) -> list[float]:
    """The rules that part these columns into rows, if there are enough of them to make a table."""
    if not walls:
        return []
    top, bottom = min(piece.bottom for piece in pieces), max(piece.top for piece in pieces)
    left, y, right = rules[:, :3].T
    crossing = (left < walls[-1] - em) & (right > walls[-1] + em) & (top < y) & (y < bottom)
    floors = [floor for floor, _ in spans(((floor, floor) for floor in y[crossing]), em / 2)]
    return floors if len(floors) > 1 else []


def aligned_table(lines: Sequence[Line], walls: Sequence[float], floors: Sequence[float]) -> Table | None:
    """The table whose columns part at `walls`, where there is white space rather than a rule."""
    if floors:
        return _table(_rows_between(floors, lines, walls), least_filled=0.5)
    rows: list[Row] = []
    for row in rows_of(lines):
        cells = _cells(row, walls)
        if rows and _continues(rows[-1], cells):
            rows[-1] = [above + below for above, below in zip(rows[-1], cells, strict=True)]
        else:
            rows.append(cells)
    return _table(rows, least_filled=0.65)


def table_markdown(table: Table) -> str:
    rows = [[text_of(cell).replace("|", r"\|") for cell in row] for row in table.rows]
    if is_right_to_left("".join(map("".join, rows))):
        rows = [row[::-1] for row in rows]
    rows.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _grids(rules: Boxes, em: float) -> Iterator[Boxes]:
    """Groups of rules that meet."""
    near = (rules[:, None, :2] - rules[:, 2:]).max(axis=2) <= em / 2
    meets = near & near.T
    unseen = np.ones(len(rules), bool)
    while unseen.any():
        group = meets[unseen.argmax()]
        while ((wider := meets[group].max(axis=0)) != group).any():
            group = wider
        unseen &= ~group
        if group.sum() >= 3:
            yield rules[group]


def _table(rows: list[Row], least_filled: float) -> Table | None:
    """A chart's grid is mostly empty and a frame has one cell, so neither is a table."""
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    cells = [cell for column in columns for cell in column if cell]
    if min(len(rows), len(columns)) < 2 or len(cells) < max(4, least_filled * len(rows) * len(columns)):
        return None
    lines = [line for cell in cells for line in cell]
    left, right = min(line.left for line in lines), max(line.right for line in lines)
    top, bottom = min(line.top for line in lines), max(line.bottom for line in lines)
    return Table([list(row) for row in zip(*columns, strict=True)], left, right, top, bottom)


def _rows_between(floors: Sequence[float], lines: Sequence[Line], walls: Sequence[float]) -> list[Row]:
    bands: list[list[Line]] = [[] for _ in range(len(floors) + 1)]
    for line in lines:
        bands[bisect(floors, line.middle)].append(line)
    return [row for band in bands if band for row in _rows_in_band(band, walls)]


def _rows_in_band(band: list[Line], walls: Sequence[float]) -> list[Row]:
    """Between two rules lies one row of wrapped cells, unless each of its lines starts a row of figures."""
    rows = [_cells(row, walls) for row in rows_of(band)]
    if len(rows) > 1 and all(sum(map(_is_figure, row)) >= 1 and sum(map(bool, row)) > 1 for row in rows):
        return rows
    return [[[line for cell in column for line in cell] for column in zip(*rows, strict=True)]]


def _cells(row: list[Line], walls: Sequence[float]) -> Row:
    cells: Row = [[] for _ in range(len(walls) + 1)]
    for line in row:
        cells[bisect(walls, line.left + min(line.size, (line.right - line.left) / 2))].append(line)
    return cells


def _continues(above: Row, cells: Row) -> bool:
    """Whether these are the wrapped ends of the cells above."""
    if any(map(_is_figure, cells)):
        return False
    if not cells[0]:
        return True
    return all(
        upper and cell[0].text[0].islower() for upper, cell in zip(above, cells, strict=True) if cell
    ) and (sum(map(bool, cells)) < sum(map(bool, above)))


def _is_figure(cell: list[Line]) -> bool:
    text = text_of(cell)
    return sum(map(str.isdigit, text)) > sum(map(str.isalpha, text))
