"""Reads the lines of an area as rows of cells, by its rules where it has them and by its gaps elsewhere."""

from bisect import bisect, bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from tidemill.media.layout.rules import Rule, Rules
from tidemill.media.layout.sheet import Block, Box, Line, around, rows_of, text_of, usual_size
from tidemill.media.layout.table_columns import column_edges, cut_at, phrases_of, uncrossed
from tidemill.media.layout.table_merges import gathered, header_groups, unparted_cells, with_centred_labels
from tidemill.media.layout.table_rows import (
    Row,
    bottom_of,
    has_figure,
    is_bold,
    is_close,
    is_full_of_figures,
    rows_in,
    stacked,
    top_of,
)
from tidemill.media.text.line_ends import run_on
from tidemill.media.text.merged_cells import Merge, table_markdown

_DEEPEST_HEAD = 7


@dataclass
class Grid:
    lines: Sequence[Line]
    # Between its columns.
    edges: list[float]
    rows: list[Row] = field(default_factory=list)
    # How many of its rows are known to be its head.
    head: int = 0
    merges: list[Merge] = field(default_factory=list)

    @property
    def filled(self) -> float:
        """The share of its places that a cell with text covers."""
        merged = sum(one.height * one.width - 1 for one in self.merges)
        return (merged + sum(map(bool, self.cells))) / len(self.cells)

    @property
    def cells(self) -> list[list[Line]]:
        return [cell for row in self.rows for cell in row]

    @property
    def shows_head(self) -> bool:
        first, *body = self.rows
        if is_bold(first) and not all(map(is_bold, body)):
            return True
        columns = zip(first, *body[:6], strict=True)
        return not has_figure(first) and any(
            top and 2 * sum(has_figure([o]) for o in rest) > len(rest) for top, *rest in columns
        )

    def block(self) -> Block:
        # A row whose cells all went into merged ones above is left out.
        kept = [y for y, row in enumerate(self.rows) if any(row)]
        texts = [[_text(cell) for cell in self.rows[y]] for y in kept]
        merges = [
            Merge(at := bisect_left(kept, y), x, bisect_left(kept, y + height) - at, width)
            for y, x, height, width in self.merges
        ]
        block = Block.of("table", self.lines, table_markdown(texts, merges, self.head))
        block.open_start, block.open_end = not self.shows_head, True
        return block


def grid_of(lines: Sequence[Line], rules: Rules) -> Grid | None:
    """None unless they make two columns."""
    em, box = usual_size(lines), around(lines)
    floors, walls = rules.inside(box)
    floors = [floor for floor in floors if not walls or _meets_wall(floor, walls, box, em)]
    levels = sorted({floor.at for floor in floors if walls or floor.end - floor.start > 0.3 * box.width})
    bands: list[list[Line]] = [[] for _ in range(len(levels) + 1)]
    for line in lines:
        bands[bisect(levels, line.middle)].append(line)
    phrased = [[phrases_of(row, walls) for row in rows_of(band, 0.4)] for band in bands if band]
    walls = uncrossed(walls, [one for band in phrased for row in band for one in row])
    edges = column_edges([row for band in phrased for row in band], walls, em)
    if not edges:
        return None
    placed = [[_cells(cut_at(row, edges), edges) for row in band] for band in phrased]
    across = [floor for floor in floors if floor.end - floor.start > 0.5 * box.width]
    head, body = _head_and_body(placed, across, bool(walls))
    grid = Grid(lines, edges)
    _add_head(grid, head, [row for band in body for row in band], floors)
    columns = stacked([row for band in body for row in band])
    widths = [max((one.right - one.left for one in column), default=0) for column in columns]
    is_ruled = len({floor.at for floor in across}) >= (2 if walls else 3)
    for band in body:
        rows, groups = with_centred_labels(rows_in(band, widths, is_ruled, bool(walls)))
        grid.merges += [Merge(len(grid.rows) + one.start, 0, len(one), 1) for one in groups if len(one) > 1]
        grid.rows += rows
    taken = {(y + down, x + on) for y, x, h, w in grid.merges for down in range(h) for on in range(w)}
    taken |= {(y, x) for y in range(grid.head) for x in range(len(edges) + 1)}
    for merge in list(unparted_cells(grid.rows, [box.left, *edges, box.right], Rules(floors, walls), taken)):
        grid.merges += gathered(grid.rows, merge)
    return grid


def _meets_wall(floor: Rule, walls: Sequence[Rule], box: Box, em: float) -> bool:
    """An underline stops short."""
    ends = (floor.start, floor.end)
    return floor.end - floor.start > 0.5 * box.width or any(
        abs(o.at - x) < em / 2 or floor.start < o.at < floor.end for o in walls for x in ends
    )


def _cells(row: Sequence[Line], edges: Sequence[float]) -> Row:
    cells: Row = [[] for _ in range(len(edges) + 1)]
    for phrase in row:
        cells[bisect(edges, phrase.left + min(phrase.size, (phrase.right - phrase.left) / 2))].append(phrase)
    return cells


def _head_and_body(
    bands: list[list[Row]], across: Sequence[Rule], has_walls: bool
) -> tuple[list[Row], list[list[Row]]]:
    """The head is what stands above the first long floor or, with none near, above the first figures."""
    rows = [row for band in bands for row in band]
    if has_walls and len(bands) > 2:
        return [], bands
    count = sum(top_of(row) < across[0].at for row in rows) if across else 0
    # A floor may as well part the levels of a head.
    is_inner = (
        bool(across)
        and 0 < count < len(rows)
        and (not rows[count][0] or across[0].start > rows[count][0][0].right - 1)
    )
    if is_inner and len(across) > 1 and not is_full_of_figures(rows[count]):
        count = sum(top_of(row) < across[1].at for row in rows)
    if not 0 < count <= min(_DEEPEST_HEAD, len(rows) - 1) or sum(map(is_full_of_figures, rows[:count])) > 1:
        count = next((at for at, row in enumerate(rows) if _starts_body(row, at)), 0)
        are_close = all(is_close(*pair) or not pair[0][0] for pair in pairwise(rows[:count]))
        if not (count < 5 and are_close and 2 * sum(map(has_figure, rows)) > len(rows) - count):
            count = 0
    below = {id(row) for row in rows[count:]}
    return rows[:count], [kept for band in bands if (kept := [row for row in band if id(row) in below])]


def _starts_body(row: Row, at: int) -> bool:
    return has_figure(row) or (at > 0 and not any(row[1:])) or text_of(row[0]).endswith(":")


def _add_head(grid: Grid, lines: list[Row], body: Sequence[Row], floors: Sequence[Rule]) -> None:
    """A line with headers over several columns is a row. Other lines are their headers' wrapped text."""
    xs = [around(grid.lines).left, *grid.edges, around(grid.lines).right]
    cells = stacked([*lines[-1:], *(row for row in body if sum(map(bool, row)) > 1)] or body)
    columns = [
        (around(o).left, min(around(o).right, xs[x + 1])) if o else (xs[x], xs[x + 1])
        for x, o in enumerate(cells)
    ]
    held: Row = [[] for _ in columns]
    for at, row in enumerate(lines):
        following = next((one for one in lines[at + 1 :] if any(one[1:])), None)
        groups = []
        if following and 0 < sum(map(bool, row[1:])) < sum(map(bool, stacked(lines[at + 1 :])[1:])):
            under = [floor for floor in floors if bottom_of(row) - 2 < floor.at < top_of(following) + 2]
            groups = header_groups(row, under, columns)
        held = stacked([held, row])
        if groups:
            # The headers of single columns wait for their other lines.
            grid.rows.append([[] for _ in columns])
            for group in groups:
                left, right = xs[group.start], xs[group.stop]
                own = [one for cell in held for one in cell if left < (one.left + one.right) / 2 < right]
                grid.rows[-1][group.start] = own
                held = [[one for one in cell if one not in own] for cell in held]
                grid.merges += [Merge(len(grid.rows) - 1, group.start, 1, len(group))] * bool(own)
            grid.rows = [one for one in grid.rows if any(one)]
    grid.rows += [held] * any(held)
    grid.head = len(grid.rows)


def _text(cell: list[Line]) -> str:
    text, last = "", None
    for one in cell:
        is_below = last is not None and one.top > last.middle
        text = run_on(text, one.text, last.is_spaced) if last and is_below else f"{text} {one.text}".lstrip()
        last = one
    return text.replace("|", r"\|")
