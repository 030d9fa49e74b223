"""Reading order, by cutting a page along its white space: across into bands, then down between columns."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, pairwise
from math import inf
from typing import TypeVar

from tidemill.media.layout.prose import is_prose, is_wordy
from tidemill.media.layout.rules import Rules
from tidemill.media.layout.sheet import Block, Line, Sheet, around, rows_of, spans
from tidemill.media.layout.table_columns import is_figure
from tidemill.media.layout.tables import unruled_tables

# Tables and figures take part as one tall line would.
Piece = Line | Block
PieceT = TypeVar("PieceT", bound=Piece)

# In ems of the page's usual type.
_GUTTER = 0.5
_APART = 1.8
_DEEPEST = 20


def in_reading_order(
    pieces: Sequence[Piece], sheet: Sheet, rules: Rules, em: float, depth: int = 0
) -> Iterator[list[Line] | Block]:
    """Tables and figures, and runs of lines that are read from the top down."""
    pieces = _with_tables(pieces, sheet, rules, em)
    run: list[Line] = []
    for group in _groups(pieces, sheet, em):
        lines = [piece for piece in group if isinstance(piece, Line)]
        blocks = [piece for piece in group if isinstance(piece, Block)]
        walls = _walls(group, em) if depth < _DEEPEST else []
        parts: list[list[Line] | Block]
        if gutters := _gutters(group, walls, sheet):
            columns = _split(group, gutters)
            parts = [part for one in columns for part in in_reading_order(one, sheet, rules, em, depth + 1)]
        elif not walls and (chains := _chains(lines, em)):
            parts = sorted([*chains, *blocks], key=_top)
        else:
            run += lines
            parts = sorted(blocks, key=_top)
        if parts:
            yield from [run, *parts] if run else parts
            run = []
    if run:
        yield run


def _top(part: list[Line] | Block) -> float:
    return part.top if isinstance(part, Block) else part[0].top


def _with_tables(pieces: Sequence[Piece], sheet: Sheet, rules: Rules, em: float) -> list[Piece]:
    """Those that have no rules show only here, as columns that are read across."""
    rest = [piece for piece in pieces if isinstance(piece, Line)]
    blocks = [piece for piece in pieces if isinstance(piece, Block)]
    for group in _groups(pieces, sheet, em):
        lines = [piece for piece in group if isinstance(piece, Line)]
        if len(lines) > 3 and (walls := _walls(group, em)) and not _gutters(group, walls, sheet):
            blocks += unruled_tables(lines, rest, sheet, rules)
    return [*rest, *blocks]


def _groups(pieces: Sequence[Piece], sheet: Sheet, em: float) -> Iterator[list[Piece]]:
    """Bands from the top down, those together that a gutter runs through."""
    tops = [top for top, _ in spans([(piece.top, piece.bottom) for piece in pieces], 0)]
    bands: list[list[Piece]] = [[] for _ in tops]
    for piece in pieces:
        bands[bisect(tops, piece.top) - 1].append(piece)
    done = 0
    for first, band in enumerate(bands):
        if first < done or len(band) < 2 or not _walls(band, em):
            continue
        last = first + _reach(band, bands[first + 1 :], em)
        # Columns that start below a gap may keep to the gutter for a line or two.
        if last + 1 < len(bands) and _gap(*bands[last : last + 2]) < 1.2 * em:
            ends = (
                at
                for at in range(last - 1, max(first, last - 12) - 1, -1)
                if _gap(*bands[at : at + 2]) > _APART * em
            )
            last = next(ends, last)
        group = [piece for band in bands[first : last + 1] for piece in band]
        # One column may start above the other.
        start = first - (_reach(group, bands[done:first][::-1], em, upwards=True) if last > first else 0)
        yield from bands[done:start]
        own = bands[start : last + 1]
        parts = [one for some in ([own] if sheet.is_scan else _as_written(own)) for one in _parted(some, em)]
        # Each part may have gutters of its own.
        yield from parts if len(parts) == 1 else (one for part in parts for one in _groups(part, sheet, em))
        done = last + 1
    yield from bands[done:]


def _gap(upper: list[Piece], lower: list[Piece]) -> float:
    return min(piece.top for piece in lower) - max(piece.bottom for piece in upper)


def _reach(group: list[Piece], bands: list[list[Piece]], em: float, upwards: bool = False) -> int:
    """How many of `bands` the gutters of `group` go on through. A table's end at a line that crosses some."""
    covered = _covered(group, em)
    has_prose = any(isinstance(one, Line) and len(one.text) > 40 and one.text[0].islower() for one in group)
    for count, band in enumerate(bands):
        wider = spans([*covered, *_covered(band, em)], _GUTTER * em)
        kept = sum(
            any(a[1] <= c[1] and d[0] <= b[0] for c, d in pairwise(wider)) for a, b in pairwise(covered)
        )
        is_narrowed = kept < len(covered) - 1
        if not kept or (is_narrowed and (upwards or not (has_prose or _walls(band, em)))):
            return count
        covered = wider
    return len(bands)


def _as_written(bands: list[list[Piece]]) -> list[list[list[Piece]]]:
    """Cut where the file has finished with all columns, as below the authors. A table does so at each row."""
    numbers = [[one.number for one in band if isinstance(one, Line)] for band in bands]
    latest = list(accumulate((max(own, default=-1) for own in numbers), max))
    earliest = list(accumulate((min(own, default=inf) for own in reversed(numbers)), min))[::-1]
    cuts = [at for at in range(1, len(bands)) if latest[at - 1] < earliest[at]]
    parts = [bands[start:end] for start, end in pairwise([0, *cuts, len(bands)])]
    joined: list[list[list[Piece]]] = []
    for before, part in pairwise([[], *parts]):
        if (
            joined
            and max(sum(map(len, before)) * (len(before) > 2), sum(map(len, part)) * (len(part) > 2)) < 10
        ):
            joined[-1] += part
        else:
            joined.append(list(part))
    return joined


def _parted(bands: list[list[Piece]], em: float) -> Iterator[list[Piece]]:
    """A heading or a last line that stands apart is not of the columns that it lines up with."""

    def are_apart(upper: list[Piece], lower: list[Piece]) -> bool:
        return _gap(upper, lower) > _APART * em

    start, end = 0, len(bands)
    while end - start > 1 and around(bands[start]).height < 2 * em and are_apart(*bands[start : start + 2]):
        if len(bands[start]) > 1 and len(bands[start + 1]) > 1 and around(bands[start + 1]).height < 2 * em:
            break
        start += 1
    while end - start > 1 and around(bands[end - 1]).height < 2 * em and are_apart(*bands[end - 2 : end]):
        if len(bands[end - 1]) > 1 and len(bands[end - 2]) > 1 and around(bands[end - 2]).height < 2 * em:
            break
        end -= 1
    yield from bands[:start]
    # A form's sections each start with a heading below a gap. Beside prose, that is chance.
    lines = [one for band in bands for one in band if isinstance(one, Line)]
    is_form = 4 * sum(is_wordy(line.text) and len(line.text) > 30 for line in lines) < len(lines)
    cuts = [
        at
        for at in range(start + 1, end)
        if is_form and _is_heading(bands[at], em) and are_apart(bands[at - 1], bands[at])
    ]
    for first, last in pairwise([start, *cuts, end]):
        yield [piece for band in bands[first:last] for piece in band]
    yield from bands[end:]


def _is_heading(band: list[Piece], em: float) -> bool:
    return len(band) == 1 and isinstance(line := band[0], Line) and (line.bold or line.size > 1.15 * em)


def _chains(lines: list[Line], em: float) -> list[list[Line]]:
    """Prose that stands side by side with no straight gutter, as around an inset: each line under its own."""
    if len(lines) < 6:
        return []
    chains: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.top):
        above = [
            chain
            for chain in chains
            if -0.2 * em < line.top - chain[-1].bottom < 1.5 * em
            and min(line.right, chain[-1].right) - max(line.left, chain[-1].left) > 0
        ]
        if above:
            min(above, key=lambda chain: abs(chain[-1].size - line.size)).append(line)
        else:
            chains.append([line])
    return chains if sum(map(is_prose, chains)) > 1 else []


def _covered(pieces: Sequence[Piece], em: float) -> list[tuple[float, float]]:
    return spans([(piece.left, piece.right) for piece in pieces], _GUTTER * em)


def _walls(pieces: Sequence[Piece], em: float) -> list[float]:
    return [(left[1] + right[0]) / 2 for left, right in pairwise(_covered(pieces, em))]


def _is_in_rows(lines: list[Line], walls: list[float], slack: float) -> bool:
    """Whether these columns are read across, as a table's or a form's are, rather than one after another."""
    rows = rows_of(lines, slack)
    if len(rows_of(lines)) == 1:
        return True
    columns = _split(lines, walls)
    are_prose = [is_prose(column) for column in columns]
    if (are_prose[0] and are_prose[-1]) or any(map(_is_running_text, compress(columns, are_prose))):
        return False
    # Cards side by side, each a large figure or title over a phrase that runs on.
    if all(_is_card(column) for column in columns):
        return False
    paired = {line for row in rows if len({bisect(walls, one.left) for one in row}) > 1 for line in row}
    labels = [line for column, prose in zip(columns, are_prose, strict=True) if not prose for line in column]
    lined_up = sum(line in paired for line in labels)
    return lined_up >= max(2, 0.6 * len(labels), 0.2 * len(rows))


def _is_card(column: list[Line]) -> bool:
    first, *rest = sorted(column, key=lambda line: line.top)
    return bool(rest) and len(rest) < 12 and first.size > 1.3 * rest[-1].size and not is_figure(rest[-1].text)


def _is_running_text(column: list[Line]) -> bool:
    """Beside it anything lines up by chance. A table's cells start afresh more often."""
    return len(column) >= 10 and sum(line.text[0].islower() for line in column) > 0.7 * len(column)


def _gutters(pieces: list[Piece], walls: list[float], sheet: Sheet) -> list[float]:
    """Those of the walls that part columns which are read one after another."""
    lines = [piece for piece in pieces if isinstance(piece, Line)]
    if not walls or (
        all(line.monospaced for line in lines) and len(lines) == len(pieces) and not sheet.is_typed
    ):
        return []
    if len(walls) == 1 and len(lines) > 3 and _is_ruled_off(lines, walls[0], sheet):
        return walls
    if not sheet.is_scan and (written := [wall for wall in walls if _is_written_apart(lines, wall)]):
        return written
    if len(lines) == len(pieces) and _is_in_rows(lines, walls, 0.6 if sheet.is_scan else 0.35):
        return []
    # Only beside prose and blocks, if there are any, since the other walls may be one table's.
    stands_alone = [
        any(isinstance(piece, Block) for piece in column)
        or is_prose([piece for piece in column if isinstance(piece, Line)])
        for column in _split(pieces, walls)
    ]
    beside = [wall for wall, pair in zip(walls, pairwise(stands_alone), strict=True) if any(pair)]
    return beside or walls


def _is_ruled_off(lines: list[Line], wall: float, sheet: Sheet) -> bool:
    """By a rule down the gap. With floors too, it would have been found as a table."""
    left, right = _split(lines, [wall])
    if not (left and right) or 2 * sum(is_figure(one.text) for one in right) > len(right):
        return False
    box, start, end = around(lines), around(left).right, around(right).left
    return any(start < one.left < end and box.within(one).height > 0.7 * box.height for one in sheet.rules)


def _is_written_apart(lines: list[Line], wall: float) -> bool:
    """Whether the file has one side and then the other. Some programs write a table so, column by column."""
    sides = [line.left > wall for line in sorted(lines, key=lambda line: line.number)]
    if (
        min(sides.count(True), sides.count(False)) < 2
        or sum(a != b for a, b in pairwise(sides)) > 1 + len(sides) // 25
    ):
        return False
    rows = [row for row in rows_of(lines, 0.25) if row[-1].left > wall]
    paired = [row for row in rows if row[0].left < wall]
    figures = sum(is_figure(next(line for line in row if line.left > wall).text) for row in paired)
    labels = sum(
        max((o for o in row if o.left < wall), key=lambda o: o.left).text[-1] == ":" for row in paired
    )
    is_short = not any(map(is_prose, _split(lines, [wall]))) and len(paired) > 5
    return len(paired) < 0.85 * len(rows) or not (2 * max(figures, labels) > len(paired) or is_short)


def _split(pieces: Sequence[PieceT], walls: list[float]) -> list[list[PieceT]]:
    columns: list[list[PieceT]] = [[] for _ in range(len(walls) + 1)]
    for piece in pieces:
        columns[bisect(walls, piece.left)].append(piece)
    return columns
