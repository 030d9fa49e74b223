"""Which of a table's lines make one row, as the wrapped ends of its cells."""

import re
from collections.abc import Sequence
from itertools import pairwise

from tidemill.media.layout.sheet import Line, text_of
from tidemill.media.layout.table_columns import is_figure

# Each column's phrases, from the top down.
Row = list[list[Line]]

_YEAR = re.compile(r"\D{0,4}(?:19|20)\d\d(?:\W\d\d|\W(?:19|20)\d\d)?\W?|\(\d\)")
_UNFINISHED = re.compile(r"(?:[-,&/(]|\b(?:and|or|of|for|to|in|the|with|by|on|at|from|per))$")
# Between the lines of one cell, in sizes of their type.
_WIDEST_LEADING = 0.75


def rows_in(band: list[Row], widths: Sequence[float], is_ruled: bool, has_walls: bool) -> list[Row]:
    """Between two of many floors lies one row of wrapped cells, unless several of its lines have figures."""
    figured = sum(map(is_full_of_figures, band))
    # Or unless each of many lines is a whole row.
    is_listed = len(band) > 4 and 5 * sum(
        all(row) and row[0][0].text[0].isupper() for row in band
    ) >= 4 * len(band)
    if len(band) == 1 or (is_ruled and figured < 2 and not is_listed):
        # A blank line before a new label parts rows all the same.
        starts = [at for at in range(1, len(band)) if _starts_afresh(band[at - 1], band[at])]
        return [stacked(band[start:end]) for start, end in pairwise([0, *starts, len(band)])]
    groups = [[band[0]]]
    for above, row in pairwise(band):
        if is_close(above, row):
            groups[-1].append(row)
        else:
            groups.append([row])
    # Rows may stand further apart than lines do.
    is_padded = 4 * len(groups) > len(band) + 3
    if has_walls and not figured and not is_listed:
        return list(map(stacked, groups)) if is_padded else [stacked(band)]
    rows: list[Row] = []
    for first, *rest in groups:
        rows.append(first)
        for row in rest:
            if _goes_on(rows[-1], row, widths, is_padded):
                rows[-1] = stacked([rows[-1], row])
            else:
                rows.append(row)
    return rows


def _starts_afresh(above: Row, row: Row) -> bool:
    return bool(row[0]) and all(row) and top_of(row) - bottom_of(above) > 1.2 * row[0][0].size


def _goes_on(above: Row, row: Row, widths: Sequence[float], is_padded: bool) -> bool:
    shared = [at for at, cell in enumerate(row) if cell and above[at]]
    if any(is_figure(above[at][-1].text) and is_figure(row[at][0].text) for at in shared):
        return False
    if top_of(row) < bottom_of(above):
        return True
    if not shared or (is_bold(above) != is_bold(row) and not any(above[1:])):
        return False
    wrapped = [wraps(above[at], row[at][0], widths[at]) for at in shared]
    if not row[0]:
        is_whole = len(shared) > 1 and all(row[1:]) and not any(wrapped)
        return not is_whole and (all(wrapped) or not has_figure(row))
    is_partial = sum(map(bool, row)) != sum(map(bool, above))
    if is_padded and above[0] and above[0][-1].text[-1] != ":":
        return all(wrapped) or (is_partial and any(above[1:]) and not has_figure(row))
    return all(wrapped) and (is_partial or row[0][0].text[0].islower())


def wraps(cell: list[Line], line: Line, width: float) -> bool:
    """Whether the line reads as more of the cell."""
    last = cell[-1]
    if last.bold != line.bold or last.text[-1] == ":":
        return False
    if _UNFINISHED.search(last.text[-6:]) and len(last.text) > 1:
        return True
    if line.text.lstrip("(")[:1].islower() and not cell[0].text[0].islower():
        return True
    # An indent under a label starts its first entry.
    if (
        line.left - last.left > 0.4 * line.size
        and line.text[0].isupper()
        and line.right < last.right + line.size
        and abs(line.left + line.right - last.left - last.right) > line.size
    ):
        return False
    word = (line.right - line.left) * (len(line.text.partition(" ")[0]) + 1) / len(line.text)
    return len(last.text) > 12 and last.right - last.left + word > width


def stacked(rows: Sequence[Row]) -> Row:
    return [[one for cell in column for one in cell] for column in zip(*rows, strict=True)]


def top_of(row: Row) -> float:
    return min(one.top for cell in row for one in cell)


def bottom_of(row: Row) -> float:
    return max(one.bottom for cell in row for one in cell)


def is_close(above: Row, row: Row) -> bool:
    return top_of(row) - bottom_of(above) < _WIDEST_LEADING * max(o.size for cell in row for o in cell)


def is_bold(row: Row) -> bool:
    return all(one.bold for cell in row for one in cell)


def has_figure(row: Row) -> bool:
    return any(is_figure(text := text_of(cell)) and not _YEAR.fullmatch(text) for cell in row if cell)


def is_full_of_figures(row: Row) -> bool:
    filled = sum(map(bool, row))
    return filled > 1 and has_figure(row[1:]) and (bool(row[0]) or 2 * filled > len(row))
