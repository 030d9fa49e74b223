"""Decides which areas are tables, by their words, and how far each reaches."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tidemill.media.layout.prose import ITEM_NUMBER, is_caption, is_prose
from tidemill.media.layout.rules import Rules
from tidemill.media.layout.sheet import Block, Box, Line, Sheet, around, rows_of, spans, text_of, usual_size
from tidemill.media.layout.table_areas import floored_areas, ruled_areas
from tidemill.media.layout.table_cells import Grid, grid_of
from tidemill.media.layout.table_columns import cut_at, is_figure, phrases_of
from tidemill.media.layout.table_rows import has_figure

_SURE = 0.5
# Of lines with one cell each, such as a remark under an item, between a table's rows.
_MOST_LONE_ROWS = 2


def ruled_tables(sheet: Sheet, lines: list[Line], rules: Rules, em: float) -> Iterator[Block]:
    """Takes their lines out of `lines`."""
    for box in ruled_areas(rules, sheet.shapes, lines, em):
        inside = [line for line in lines if box.holds(line)]
        grid = grid_of(inside, rules) if len(inside) > 1 else None
        if grid and _is_ruled_table(grid, box, sheet):
            is_framed = [one for one in rules.walls if one.start < box.top - em < one.end]
            yield _taken(
                grid if is_framed else _extended(grid, box, lines, rules, below=len(grid.rows) < 4), lines
            )


def open_tables(sheet: Sheet, lines: list[Line], rules: Rules, em: float) -> Iterator[Block]:
    """Those with floors alone, and those that the model sees. Takes their lines out of `lines`."""
    guessed = [one.box for one in sheet.regions if one.kind == "table" and one.score > _SURE]
    for box in [*floored_areas(rules.floors, lines, em), *guessed]:
        inside = [line for line in lines if box.holds(line)]
        for part in _parts(inside, at_gaps=box in guessed):
            part = _among(part, lines)
            grid = grid_of(part, rules) if len(part) > 1 and around(part).width < box.width + 4 * em else None
            if grid and _is_open_table(grid, sheet):
                grid = _widened(grid, lines, rules)
                yield _taken(_extended(grid, box, lines, rules), lines)


def unruled_tables(group: Sequence[Line], lines: list[Line], sheet: Sheet, rules: Rules) -> Iterator[Block]:
    """Among a group of `lines` that stand in columns. Takes their lines out of `lines`."""
    for part in _parts(group):
        part = _among(part, lines)
        grid = grid_of(part, rules) if len(part) > 3 else None
        if grid and _is_open_table(grid, sheet) and not _is_form(grid):
            yield _taken(_extended(grid, around(lines)._replace(top=-1), lines, rules), lines)


def _is_open_table(grid: Grid, sheet: Sheet) -> bool:
    """Columns of prose line up too, and so does code."""
    if all(line.monospaced for line in grid.lines) and not sheet.is_typed:
        return False
    full = [row for row in grid.rows if sum(map(bool, row)) > 1]
    if len(full) < 2 or grid.filled < 0.3 or 3 * len(full) < len(grid.rows):
        return False
    columns = [[one for cell in column for one in cell] for column in zip(*grid.rows, strict=True)]
    if any(map(_runs_through_rows, zip(*grid.rows, strict=True))):
        return False
    crowded = sum(
        any(a.bottom > b.top and not ITEM_NUMBER.fullmatch(a.text) for a, b in pairwise(cell))
        for cell in grid.cells
    )
    return not all(_is_running_text(column) for column in columns if column) and 4 * crowded <= len(full) + 2


def _runs_through_rows(column: Sequence[list[Line]]) -> bool:
    """Whether it is one paragraph, which was cut wherever a line stands beside it."""
    starts = [cell[0] for cell in column if cell]
    return len(starts) > 2 and 2 * sum(o.text[0].islower() and len(o.text) > 50 for o in starts) >= len(
        starts
    )


def _is_running_text(column: Sequence[Line]) -> bool:
    return is_prose(column) and 2 * sum(o.text[0].isupper() or o.text[0].isdigit() for o in column) <= len(
        column
    )


def _is_form(grid: Grid) -> bool:
    """Two columns of words alone are as likely labels and answers, or two addresses."""
    figures = sum(is_figure(text_of(row[-1])) for row in grid.rows)
    return len(grid.edges) == 1 and 2 * figures < len(grid.rows)


def _is_ruled_table(grid: Grid, box: Box, sheet: Sheet) -> bool:
    """A chart's grid is mostly empty or has curves in it, and a frame has one cell."""
    if len(grid.rows) < 2 or sum(map(bool, grid.cells)) < 3 or grid.filled < 0.15:
        return False
    # A page's margins and side bars make a grid too.
    if max(map(len, grid.cells)) > max(15, 0.5 * len(grid.lines)):
        return False
    drawn = sum(box.within(one).area for one in sheet.shapes if box.holds(one) and one.area < 0.9 * box.area)
    lean = sheet.guess("table", box) - sheet.guess("figure", box)
    return drawn < 0.1 * box.area or lean > 0.7 or (grid.filled > 0.7 and lean > -0.3)


def _taken(grid: Grid, lines: list[Line]) -> Block:
    taken = set(grid.lines)
    lines[:] = [line for line in lines if line not in taken]
    return grid.block()


def _parts(lines: Sequence[Line], at_gaps: bool = True) -> Iterator[list[Line]]:
    """Cut at headings, captions and wide gaps, and without the notes at their ends."""
    rows, em = rows_of(lines), usual_size(lines)
    gaps = [0, *(below[0].top - above[0].bottom for above, below in pairwise(rows))]
    usual_gap = sorted(gaps)[2 * len(gaps) // 3] if len(rows) > 4 else em
    run: list[list[Line]] = []
    for row, gap in zip(rows, gaps, strict=False):
        is_title = (len(row) == 1 and row[0].size > 1.15 * em) or min(one.size for one in row) > 1.6 * em
        is_heading = is_caption(text_of(row)) or (is_title and (gap > usual_gap or not run))
        if is_heading or (at_gaps and gap > max(2 * usual_gap, 1.5 * em) + em):
            yield _trimmed(run)
            run = []
        run += [] if is_heading else [row]
    yield _trimmed(run)


def _trimmed(rows: list[list[Line]]) -> list[Line]:
    parted = [at for at, row in enumerate(rows) if len(phrases_of(row, ())) > 1]
    if not parted:
        return []
    box = around(line for row in rows[parted[0] : parted[-1] + 1] for line in row)

    def is_cell(row: list[Line], above: list[Line], below: list[Line]) -> bool:
        return around(row).width < 0.6 * box.width and below[0].top - above[0].bottom < 0.8 * row[0].size

    start, end = parted[0], parted[-1] + 1
    while (
        start
        and is_cell(row := rows[start - 1], row, rows[start])
        and row[0].left > box.left + 2 * row[0].size
    ):
        start -= 1
    while end < len(rows) and is_cell(rows[end], rows[end - 1], rows[end]):
        end += 1
    return [line for row in rows[start:end] for line in row]


def _widened(grid: Grid, lines: Sequence[Line], rules: Rules) -> Grid:
    """With a column that floors or the model left out, as a statement's labels. It keeps to the rows."""
    own, taken, em = around(grid.lines), set(grid.lines), usual_size(grid.lines)
    level = [one for one in lines if one not in taken and own.top - em / 2 < one.middle < own.bottom + em / 2]
    heights = [row[0].middle for row in rows_of(grid.lines) if len(row) > 1]
    lacks_labels = 2 * sum(is_figure(text_of(row[0])) for row in grid.rows) > len(grid.rows)
    added = []
    for side in ([o for o in level if o.right < own.left + em], [o for o in level if o.left > own.right]):
        columns = spans([(one.left, one.right) for one in side], em)
        is_left = bool(side and side[0].left < own.left)
        left, right = columns[-is_left] if columns else (0, 0)
        column = [one for one in side if left <= one.left < right]
        kept = sum(any(abs(one.middle - y) < 0.2 * em for one in column) for y in heights)
        if is_left and lacks_labels:
            added += column if kept > 0.6 * len(heights) and not _runs_on(column) else []
        elif kept == len(heights) == len(column) and 2 * sum(is_figure(o.text) for o in column) >= kept:
            added += column
    return (added and grid_of([*grid.lines, *added], rules)) or grid


def _runs_on(column: Sequence[Line]) -> bool:
    return 2 * sum(line.text[0].islower() for line in column) > len(column)


def _extended(grid: Grid, box: Box, lines: Sequence[Line], rules: Rules, below: bool = True) -> Grid:
    """With the rows above and below it that keep to its columns, such as a head over its first floor."""
    own, taken, em = around(grid.lines), set(grid.lines), usual_size(grid.lines)
    top, box = box.top, around([box, own])
    beside = [one for one in lines if one not in taken and one.right > box.left and one.left < box.right]
    reach = min(2.5 * em, max(1.5 * em, 1.3 * own.height / len(grid.rows)))
    # A head may have been found alone, between its floors.
    reach = reach if any(map(has_figure, grid.rows)) or len(grid.rows) > 4 else 3 * em
    upper = rows_of([line for line in beside if line.middle < own.top])[::-1]
    lower = rows_of([line for line in beside if line.middle > own.bottom]) if below else []
    added: list[Line] = []
    for rows, edge in ((upper, own.top), (lower, own.bottom)):
        lone: list[list[Line]] = []
        for row in rows:
            phrases, place = cut_at(phrases_of(row, ()), grid.edges), around(row)
            is_far = min(abs(place.top - edge), abs(place.bottom - edge)) > reach
            is_far = is_far and not (rows is upper and 0 <= top - place.bottom < 2 * em)
            is_wider = place.left < box.left - 2 * em or place.right > box.right + 2 * em
            if (
                is_far
                or is_wider
                or is_caption(text_of(row))
                or row[0].size > (1.15 if len(phrases) < 3 else 1.6) * em
            ):
                break
            if rows is upper and grid.shows_head:
                if not _heads_columns(phrases, grid, edge - place.bottom, em):
                    break
                added += row
            elif _fits(phrases, grid, em, rows is lower, bool(lone)):
                added += [line for one in (*lone, row) for line in one]
                lone = []
            elif rows is lower and not lone and place.top - edge < 0.7 * em and _ends_cell(phrases, grid):
                added += row
            elif len(phrases) == 1 and len(lone) < _MOST_LONE_ROWS and place.width < 0.8 * own.width:
                lone.append(row)
            else:
                break
            edge = place.top if rows is upper else place.bottom
    return (added and grid_of([*grid.lines, *added], rules)) or grid


def _ends_cell(phrases: Sequence[Line], grid: Grid) -> bool:
    return all(
        o.text[0].islower() and bisect(grid.edges, o.left) == bisect(grid.edges, o.right) for o in phrases
    )


def _heads_columns(phrases: Sequence[Line], grid: Grid, gap: float, em: float) -> bool:
    """Whether it is one more line of the head: wrapped headers, or those of groups of columns."""
    if (
        gap > (2.5 if len(phrases) > 1 and phrases[0].left > grid.edges[0] else 1.2) * em
        or len(phrases) > len(grid.edges) + 1
        or phrases[0].size > 1.15 * em
    ):
        return False
    if phrases[0].left > grid.edges[0] - 2 * em:
        return len(phrases) > 1 or len(grid.edges) > 1
    return (
        gap < 0.7 * em
        and len(phrases) > 1
        and not any(o.left < x < o.right for o in phrases[:1] for x in grid.edges)
    )


def _fits(phrases: Sequence[Line], grid: Grid, em: float, is_below: bool, is_apart: bool) -> bool:
    columns = {bisect(grid.edges, (one.left + one.right) / 2) for one in phrases}
    cut = sum(any(one.left + em / 2 < x < one.right - em / 2 for x in grid.edges) for one in phrases)
    is_whole = len(columns) > 0.7 * (len(grid.edges) + 1)
    if len(columns) < max(2, 0.8 * len(phrases)) or (3 + 3 * is_apart) * cut > len(phrases):
        return False
    has_figure = any(is_figure(one.text) for one in phrases)
    return (is_whole and has_figure) if is_apart and is_below else is_whole or has_figure or not is_below


def _among(some: list[Line], lines: Sequence[Line]) -> list[Line]:
    return list(filter(set(lines).__contains__, some)) if some else []
