"""Reading order, by cutting a page along its white space: across into bands, then down between columns."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from typing import TypeVar

from tidemill.media.images.ink import Boxes
from tidemill.media.layout.lines import Line, Piece, Table, rows_of, spans
from tidemill.media.layout.tables import aligned_table, floors_across
from tidemill.media.text.writing_systems import is_right_to_left, is_wide

PieceT = TypeVar("PieceT", bound=Piece)

# In ems of the page's usual type.
_GUTTER = 0.5
_APART = 1.8
_DEEPEST = 20


def in_reading_order(
    pieces: Sequence[Piece], rules: Boxes, em: float, depth: int = 0
) -> Iterator[list[Line] | Table]:
    """Tables, and runs of lines that are read from the top down."""
    run: list[Line] = []
    for group in _groups(pieces, em):
        lines = [piece for piece in group if isinstance(piece, Line)]
        tables = [piece for piece in group if isinstance(piece, Table)]
        walls = _walls(group, em) if depth < _DEEPEST else []
        floors = floors_across(group, walls, rules, em)
        parts: list[list[Line] | Table]
        if walls and (tables or not (floors or _is_in_rows(lines, walls))):
            columns = _columns(group, walls)
            parts = [part for column in columns for part in in_reading_order(column, rules, em, depth + 1)]
        elif (floors or len(walls) > 1) and (table := aligned_table(lines, walls, floors)):
            parts = [table]
        else:
            run += lines
            parts = list(tables)
        if parts:
            yield from [run, *parts] if run else parts
            run = []
    if run:
        yield run


def _groups(pieces: Sequence[Piece], em: float) -> Iterator[list[Piece]]:
    """Bands from the top down, those together that a gutter runs through."""
    tops = [top for top, _ in spans(((piece.top, piece.bottom) for piece in pieces), 0)]
    bands: list[list[Piece]] = [[] for _ in tops]
    for piece in pieces:
        bands[bisect(tops, piece.top) - 1].append(piece)
    done = 0
    for first, band in enumerate(bands):
        if first < done or not _walls(band, em):
            continue
        last = first + _reach(band, bands[first + 1 :], em)
        group = [piece for band in bands[first : last + 1] for piece in band]
        # One column may start above the other.
        start = first - (_reach(group, bands[done:first][::-1], em, upwards=True) if last > first else 0)
        yield from bands[done:start]
        yield from _without_margins(bands[start : last + 1], em)
        done = last + 1
    yield from bands[done:]


def _reach(group: list[Piece], bands: list[list[Piece]], em: float, upwards: bool = False) -> int:
    """How many of `bands` the gutters of `group` go on through. A table's end at a line that crosses some."""
    covered = _covered(group, em)
    for count, band in enumerate(bands):
        wider = spans([*covered, *_covered(band, em)], _GUTTER * em)
        kept = sum(
            any(a[1] <= c[1] and d[0] <= b[0] for c, d in pairwise(wider)) for a, b in pairwise(covered)
        )
        is_narrowed = kept < len(covered) - 1
        if not kept or (is_narrowed and (upwards or not _walls(band, em))):
            return count
        covered = wider
    return len(bands)


def _without_margins(bands: list[list[Piece]], em: float) -> Iterator[list[Piece]]:
    """A running head or a page number stands apart from the columns that it lines up with."""

    def are_apart(upper: list[Piece], lower: list[Piece]) -> bool:
        return min(piece.top for piece in lower) - max(piece.bottom for piece in upper) > _APART * em

    def is_thin(band: list[Piece]) -> bool:
        return max(piece.bottom for piece in band) - min(piece.top for piece in band) < 2 * em

    start, end = 0, len(bands)
    while end - start > 1 and is_thin(bands[start]) and are_apart(*bands[start : start + 2]):
        start += 1
    while end - start > 1 and is_thin(bands[end - 1]) and are_apart(*bands[end - 2 : end]):
        end -= 1
    yield from bands[:start]
    yield [piece for band in bands[start:end] for piece in band]
    yield from bands[end:]


def _covered(pieces: Sequence[Piece], em: float) -> list[tuple[float, float]]:
    return spans(((piece.left, piece.right) for piece in pieces), _GUTTER * em)


def _walls(pieces: Sequence[Piece], em: float) -> list[float]:
    return [(left[1] + right[0]) / 2 for left, right in pairwise(_covered(pieces, em))]


def _is_in_rows(lines: list[Line], walls: list[float]) -> bool:
    """Whether these columns are read across, as a table's or a form's are, rather than one after another."""
    rows = rows_of(lines)
    if len(rows) == 1:
        return True
    columns = _split(lines, walls)
    is_prose = [_is_prose(column) for column in columns]
    if (is_prose[0] and any(is_prose[1:])) or any(map(_is_running_text, compress(columns, is_prose))):
        return False
    paired = {
        line.number for row in rows if len({bisect(walls, one.left) for one in row}) > 1 for line in row
    }
    labels = [line for column, prose in zip(columns, is_prose, strict=True) if not prose for line in column]
    lined_up = sum(line.number in paired for line in labels)
    return lined_up >= max(2, 0.7 * len(labels), 0.2 * len(rows))


def _is_running_text(column: list[Line]) -> bool:
    """Beside it anything lines up by chance. A table's cells start afresh more often."""
    return len(column) >= 10 and sum(line.text[0].islower() for line in column) > 0.7 * len(column)


def _columns(pieces: list[Piece], walls: list[float]) -> list[list[Piece]]:
    """Cut only beside prose and tables, if there are any, since the other gutters may be one table's."""
    stands_alone = [
        any(isinstance(piece, Table) for piece in column)
        or _is_prose([p for p in column if isinstance(p, Line)])
        for column in _split(pieces, walls)
    ]
    beside = [wall for wall, pair in zip(walls, pairwise(stands_alone), strict=True) if any(pair)]
    columns = _split(pieces, beside or walls)
    text = "".join(piece.text for piece in pieces if isinstance(piece, Line))
    return columns[::-1] if is_right_to_left(text) else columns


def _split(pieces: Sequence[PieceT], walls: list[float]) -> list[list[PieceT]]:
    columns: list[list[PieceT]] = [[] for _ in range(len(walls) + 1)]
    for piece in pieces:
        columns[bisect(walls, piece.left)].append(piece)
    return columns


def _is_prose(column: list[Line]) -> bool:
    """Whether much of it is lines of several words that fill its width."""
    width = max(line.right for line in column) - min(line.left for line in column)
    full = [
        len(line.text)
        for line in column
        if line.right - line.left > 0.75 * width
        and (len(line.text.split()) >= 4 or sum(map(is_wide, line.text)) >= 10)
    ]
    return len(full) > 1 and sum(full) > 0.4 * sum(len(line.text) for line in column)
