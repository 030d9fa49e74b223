"""The rules left out of a table of figures that is ruled only above, below and under its head."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from liteparse.types import TextItem

from tidemill.media.layout.lines import spans
from tidemill.media.pdf.grids import NEAR, Edges, between, lines_in
from tidemill.media.text.merged_cells import is_figure

# liteparse can leave this much of a head, in points, above what it takes for the table.
_ABOVE, _BELOW = 40, 15

Span = tuple[float, float]


def implied_rules(around: Edges, rules: Sequence[Edges], items: Sequence[TextItem]) -> list[Edges]:
    """Empty unless the head has several lines, since liteparse reads other such tables well."""
    floors = list(
        _floors([one for one in rules if around[1] - _ABOVE < one[1] == one[3] < around[3] + _BELOW])
    )
    width = around[2] - around[0]
    full = [one for one in floors if min(one[2], around[2]) - max(one[0], around[0]) > 0.95 * width]
    if len(full) < 3:
        return []
    (left, top, right, _), neck, bottom = full[0], full[1][1], full[-1][1]
    head, body = (lines_in(box, items) for box in ((left, top, right, neck), (left, neck, right, bottom)))
    if len(head) < 2 or len(body) < 2 or not any(is_figure(item.text.strip()) for item in body[0]):
        return []
    columns = spans(((item.x, item.x + item.width) for row in body for item in row), NEAR)
    rows = [row for row in body if len(row) > 1]
    if len(columns) < 2 or not all(any(is_figure(item.text.strip()) for item in row) for row in rows):
        return []
    xs = [left, *(_wall(gap, head[-1]) for gap in pairwise(columns)), right]
    # A label that stands between two rows belongs to both.
    ys = [neck, *(between(*pair) for pair in pairwise(rows)), bottom]
    labels = [row[0] for row in body if len(row) == 1]
    if any(label.x > xs[1] for label in labels):
        return []
    found = [full[0], full[1], full[-1], *((x, neck, x, bottom) for x in xs)]
    for y in ys[1:-1]:
        is_shared = any(label.y < y < label.y + label.height for label in labels)
        found.append((xs[is_shared], y, right, y))
    head = [row for row in head if len(row) > 1 or row[0].x + row[0].width > xs[1]] or head
    levels = [top, *(between(*pair) for pair in pairwise(head)), neck]
    for row, (above, below) in zip(head, pairwise(levels), strict=True):
        under = [one for one in floors if above + NEAR < one[1] < min(below + 2 * NEAR, neck - NEAR)]
        groups = [group for item in row if len(group := _group(item, row, xs, under)) > 1]
        found += [(xs[group.start], below, xs[group.stop], below) for group in groups]
        found += [(x, above, x, below) for at, x in enumerate(xs) if not any(at in one[1:] for one in groups)]
    return found


def _floors(level: list[Edges]) -> Iterator[Edges]:
    """From the top down, with the pieces of each joined."""
    for y, pieces in groupby(sorted(level, key=lambda one: one[1]), lambda one: round(one[1])):
        yield from ((left, y, right, y) for left, right in spans(((one[0], one[2]) for one in pieces), 1))


def _wall(columns: tuple[Span, Span], headers: list[TextItem]) -> float:
    """Between two columns, and clear of their own headers, which are often wider."""
    (_, start), (end, _) = columns
    gaps = ((one.x + one.width, other.x) for one, other in pairwise(headers))
    start, end = next(((max(a, start), min(b, end)) for a, b in gaps if a < end and b > start), (start, end))
    return (start + end) / 2


def _group(item: TextItem, row: list[TextItem], xs: list[float], under: list[Edges]) -> range:
    """The columns that a header stands over: those of a short rule beneath it, or those that it reaches."""

    def columns(left: float, right: float) -> range:
        first, last = (bisect(xs, x, 1, len(xs) - 1) - 1 for x in (left + NEAR, right - NEAR))
        return range(first, last + 1)

    for left, _, right, _ in under:
        if [one for one in row if left < one.x + one.width / 2 < right] == [item]:
            middles = [(start + end) / 2 for start, end in pairwise(xs)]
            return range(bisect(middles, left), bisect(middles, right))
    return columns(item.x, item.x + item.width)
