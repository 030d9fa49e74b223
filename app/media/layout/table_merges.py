"""A table's merged cells: where rules are missing, and where a header or a label is centred on several."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf

from tidemill.media.layout.rules import Rule, Rules
from tidemill.media.layout.sheet import around
from tidemill.media.layout.table_rows import Row, bottom_of, has_figure, top_of, wraps
from tidemill.media.text.merged_cells import Merge

Extent = tuple[float, float]


def header_groups(row: Row, under: Sequence[Rule], columns: Sequence[Extent]) -> list[range]:
    """The columns of each header that stands over several: above a short floor, or centred on them."""
    middles = [(left + right) / 2 for left, right in columns]
    cells = [(at, around(cell), cell[0].size) for at, cell in enumerate(row) if cell]
    groups: list[range] = []
    are_sure = []
    for turn, (at, box, size) in enumerate(cells):
        centre = (box.left + box.right) / 2
        first = groups[-1].stop if groups else min(at, 1)
        end = bisect(middles, cells[turn + 1][1].left + size) if turn + 1 < len(cells) else len(row)
        end = max(end, first + 1)
        floors = (
            range(bisect(middles, o.start), bisect(middles, o.end)) for o in under if o.start < centre < o.end
        )
        ruled = [one for one in floors if first <= one.start and one.stop <= end and len(one) < len(row)]
        centred = [
            range(start, stop)
            for start in range(first, min(at + 2, end))
            for stop in range(max(start + 1, at), min(end, len(row)) + 1)
            if abs(columns[start][0] + columns[stop - 1][1] - 2 * centre)
            < 2.5 * size + 0.1 * (columns[stop - 1][1] - columns[start][0])
        ]
        reached = [x for x, (left, right) in enumerate(columns) if left < box.right and box.left < right]
        groups.append(next(iter(ruled), None) or max(centred, key=len, default=range(at, at + 1)))
        are_sure.append(bool(ruled) or len(reached) != 1)
    # One that fits its own column is only that column's, unless such groups share out the whole row.
    is_shared_out = all(a.stop == b.start for a, b in pairwise(groups)) and groups[-1].stop == len(row)
    is_shared_out = is_shared_out and sum(len(group) > 1 for group in groups) > 1
    return [
        o for o, is_sure in zip(groups, are_sure, strict=True) if len(o) > 1 and (is_sure or is_shared_out)
    ]


def gathered(rows: list[Row], merge: Merge) -> list[Merge]:
    """Moves all of its text to its first place. Empty if it has none."""
    y, x, height, width = merge
    held = [one for row in rows[y : y + height] for cell in row[x : x + width] for one in cell]
    for row in rows[y : y + height]:
        row[x : x + width] = [[] for _ in range(width)]
    rows[y][x] = held
    return [merge] if held else []


def with_centred_labels(rows: list[Row]) -> tuple[list[Row], list[range]]:
    """Labels may stand in the middle of their rows, even between two. Gives the rows that each is of."""
    labels, body = [row[0] for row in rows if row[0]], [[[], *row[1:]] for row in rows if any(row[1:])]
    if not 0 < len(labels) < len(body):
        return rows, []
    groups: list[range] = []
    for label in labels:
        start, box = groups[-1].stop if groups else 0, around(label)
        ends = (
            end
            for end in range(start + 1, len(body) + 1)
            if abs(top_of(body[start]) + bottom_of(body[end - 1]) - box.top - box.bottom) < label[0].size
        )
        if not (end := next(ends, 0)):
            return rows, []
        body[start][0] = label
        groups.append(range(start, end))
    return (body, groups) if groups[-1].stop == len(body) else (rows, [])


def unparted_cells(
    rows: list[Row], xs: Sequence[float], rules: Rules, taken: set[tuple[int, int]]
) -> Iterator[Merge]:
    """Those that no rule parts where others have one, and those whose text runs on into empty ones."""
    heights = [(top_of(row) + bottom_of(row)) / 2 for row in rows]
    near = min(one.size for cell in rows[0] for one in cell) / 2
    walls = [[wall for wall in rules.walls if abs(wall.at - x) < near] for x in xs[1:-1]]
    levels = [floor.at for floor in rules.floors]
    floors = [rules.floors[bisect(levels, a) : bisect(levels, b)] for a, b in pairwise(heights)]

    def opens_right(y: int, x: int, end: int) -> bool:
        if (y, end) in taken or (rows[y][end] and any(rows[y][x:end])):
            return False
        if walls[end - 1]:
            return not any(wall.start < heights[y] < wall.end for wall in walls[end - 1])
        return any(one.right > xs[end] + near for cell in rows[y][x:end] for one in cell)

    def opens_down(y: int, x: int, end: int, below: int) -> bool:
        own, left, right = floors[below - 1], xs[x] + 2 * near, xs[end] - 2 * near
        is_long = any(floor.end - floor.start > 0.3 * (xs[-1] - xs[0]) for floor in own)
        if not (own if rules.walls else is_long and not x) or any(
            (below, at) in taken for at in range(x, end)
        ):
            return False
        if any(floor.start < (left + right) / 2 < floor.end for floor in own):
            return False
        upper = [one for row in rows[y:below] for cell in row[x:end] for one in cell]
        lower = [cell for cell in rows[below][x:end] if cell]
        others = [cell for at, cell in enumerate(rows[below]) if not x <= at < end]
        if len(lower) > 1 or not has_figure(others):
            return len(lower) < 2
        if not (upper and lower):
            return bool(rules.walls) or not upper
        # A statement draws floors under its figures alone, and each row has its own label all the same.
        first = lower[0][0]
        is_in_row = any(abs(one.top - first.top) < near / 2 for cell in others for one in cell)
        is_next = first.top - upper[-1].bottom < 1.5 * near and not has_figure(lower)
        return is_next and (not is_in_row or wraps(upper, first, inf))

    for y in range(len(rows)):
        for x in (x for x in range(len(xs) - 1) if (y, x) not in taken):
            end, below = x + 1, y + 1
            while end < len(xs) - 1 and opens_right(y, x, end):
                end += 1
            # Where shading stands in for walls, a row may have none.
            if not rows[y][x] and (beside := [one for cell in rows[y][x:end] for one in cell]):
                off = around(beside).left + around(beside).right - xs[x] - xs[end]
                end = end if abs(off) < 0.3 * (xs[end] - xs[x]) else x + 1
            while below < len(rows) and opens_down(y, x, end, below):
                below += 1
            if (end - x) * (below - y) > 1:
                taken.update((down, across) for down in range(y, below) for across in range(x, end))
                yield Merge(y, x, below - y, end - x)
