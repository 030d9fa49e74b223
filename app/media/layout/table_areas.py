"""Finds where tables may lie: in grids, between floors, and where the model sees one."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tidemill.media.layout.prose import is_caption
from tidemill.media.layout.rules import Rule, Rules, grids
from tidemill.media.layout.sheet import Box, Line, around, rows_of, spans, text_of
from tidemill.media.layout.table_columns import phrases_of


def ruled_areas(rules: Rules, shapes: Sequence[Box], lines: Sequence[Line], em: float) -> Iterator[Box]:
    """The smallest first, since one may lie within another. `lines` may shrink meanwhile."""
    for drawn in sorted(grids(rules, em), key=lambda one: _box_of(one).area):
        for box in list(_stretches(drawn, lines, em)):
            yield from _panels(_beside_charts(box, drawn, shapes), lines, drawn)


def floored_areas(floors: Sequence[Rule], lines: Sequence[Line], em: float) -> list[Box]:
    """Runs of bands that look like rows, between floors of one length."""
    alike: list[list[Rule]] = []
    for floor in (one for one in floors if one.end - one.start > 6 * em):
        same = (o for o in alike if abs(o[0].start - floor.start) + abs(o[0].end - floor.end) < 2 * em)
        if found := next(same, None):
            found.append(floor)
        else:
            alike.append([floor])
    boxes = []
    for group in sorted(alike, key=lambda group: group[0].start - group[0].end):
        run: list[Box] = []
        for upper, lower in pairwise(group):
            band = Box(upper.start, upper.at, upper.end, lower.at)
            is_rows = _looks_like_rows(band, lines, em)
            if run and not (is_rows and _share_columns(run[-1], band, lines, em)):
                boxes.append(around(run))
                run = []
            run += [band] * is_rows
        boxes += [around(run)] if run else []
    return boxes


def _box_of(drawn: Rules) -> Box:
    floors = [Box(one.start, one.at, one.end, one.at) for one in drawn.floors]
    return around([*floors, *(Box(one.at, one.start, one.at, one.end) for one in drawn.walls)])


def _stretches(drawn: Rules, lines: Sequence[Line], em: float) -> Iterator[Box]:
    """One frame may hold several tables, and prose. They part where the walls change."""
    box = _box_of(drawn)
    inner = [wall for wall in drawn.walls if box.left + em < wall.at < box.right - em]
    if not inner:
        return
    across = [floor.at for floor in drawn.floors if floor.end - floor.start > 0.9 * box.width]
    levels = [start for start, _ in spans([(y, y) for y in (box.top, *across, box.bottom)], em / 2)]
    inside = [line for line in lines if box.holds(line)]
    top, known = None, set[int]()
    for upper, lower in pairwise(levels):
        held = [line for line in inside if upper < line.middle < lower]
        walls = {round(o.at / em) for o in inner if o.start < lower - em / 2 and o.end > upper + em / 2}
        shared = sum(not known.isdisjoint((at - 1, at, at + 1)) for at in walls)
        is_text = not walls and len(rows_of(held)) > (3 if known else 1)
        if top is not None and (is_text or shared < 0.6 * min(len(walls), len(known))):
            yield from [box._replace(top=top, bottom=upper)] * bool(known)
            top, known = None, set()
        if top is None and not is_text:
            top = upper
        known |= walls
    if top is not None and known:
        yield box._replace(top=top)


def _beside_charts(box: Box, drawn: Rules, shapes: Sequence[Box]) -> Box:
    """A frame may hold a table on one side and charts on the other."""
    large = [
        one
        for one in shapes
        if box.holds(one) and one.width > 0.1 * box.width and one.height > 0.05 * box.height
    ]
    if not large:
        return box
    charts = around(large)
    walls = [one.at for one in drawn.walls if one.end - one.start > 0.8 * box.height]
    left = box._replace(right=max((x for x in walls if x < charts.left), default=box.left))
    right = box._replace(left=min((x for x in walls if x > charts.right), default=box.right))
    widest = max(left, right, key=lambda side: side.width)
    return widest if widest.width > 0.4 * box.width and charts.height > 0.3 * box.height else box


def _panels(box: Box, lines: Sequence[Line], drawn: Rules) -> list[Box]:
    """Walls with no floors between them may part the columns of a page, each with a table of its own."""
    inside = [line for line in lines if box.holds(line)]
    floors, walls = drawn.inside(around(inside)) if inside else ([], [])
    if floors or not walls:
        return [box]
    xs = list(pairwise([box.left, *sorted(wall.at for wall in walls), box.right]))
    rows = [phrases_of(row, walls) for row in rows_of(inside)]
    counts = [[sum(a < (one.left + one.right) / 2 < b for one in row) for row in rows] for a, b in xs]
    if sum(3 * sum(count > 1 for count in own) > sum(map(bool, own)) > 5 for own in counts) < 2:
        return [box]
    return [box._replace(left=a, right=b) for a, b in xs]


def _share_columns(upper: Box, lower: Box, lines: Sequence[Line], em: float) -> bool:
    """An invoice's addresses lie between floors like those of its items."""
    above, below = ([one for one in lines if band.holds(one)] for band in (upper, lower))
    counts = [len(spans([(o.left, o.right) for o in own], em)) for own in (above, below, above + below)]
    return len(rows_of(above)) < 4 or min(counts[:2]) < 3 or counts[2] > 0.7 * min(counts[:2])


def _looks_like_rows(band: Box, lines: Sequence[Line], em: float) -> bool:
    held = [line for line in lines if band.holds(line)]
    if not held:
        return band.height < 1.5 * em
    rows = rows_of(held)
    heights = [(band.top, band.top), *((one.top, one.bottom) for one in held), (band.bottom, band.bottom)]
    if around(held).width > band.width + 2 * em or len(spans(heights, 3 * em)) > 1:
        return False
    if any(is_caption(text_of(row)) for row in rows):
        return False
    phrased = [phrases_of(row, ()) for row in rows]
    if len(rows) == 1:
        return len(phrased[0]) > 1 or band.height < 3 * em
    if len(spans([(line.left, line.right) for line in held], 0.8 * em)) > 1 and len(rows) < 12:
        return True
    across = sum(len(row) == 1 and row[0].right - row[0].left > 0.7 * band.width for row in phrased)
    return 3 * sum(len(row) > 1 for row in phrased) > len(rows) and across < 2
