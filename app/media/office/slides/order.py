"""The order in which a person reads the shapes of a slide. A file has them in the order of their making."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# The share of each side by which frames may overlap and still count as apart. Text seldom fills them.
_SLACK = 0.1


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    def span(self, axis: int) -> tuple[float, float]:
        start, size = self[axis], self[axis + 2]
        return start + _SLACK * size, start + (1 - _SLACK) * size


def in_reading_order(shapes: Sequence[tuple[Box, T]]) -> list[T]:
    """From the top down, and column by column where the gap between columns is the widest."""
    found: list[T] = []
    waiting = [list(shapes)]
    while waiting:
        group = waiting.pop()
        row_gap, above, below = _widest_gap(group, 1)
        column_gap, left, right = _widest_gap(group, 0)
        if right and (not below or (column_gap > row_gap and _are_columns(left, right))):
            waiting += [right, left]
        elif below:
            waiting += [below, above]
        else:
            found += [shape for _, shape in sorted(group, key=lambda one: (one[0].top, one[0].left))]
    return found


def _widest_gap(
    group: list[tuple[Box, T]], axis: int
) -> tuple[float, list[tuple[Box, T]], list[tuple[Box, T]]]:
    """Its width, and the shapes on each side. If there is none, all are on the first."""
    ordered = sorted(group, key=lambda one: one[0].span(axis)[0])
    widest, cut = -float("inf"), len(ordered)
    reach = edge = -float("inf")
    for at, (box, _) in enumerate(ordered):
        start, end = box.span(axis)
        if at and start > reach and box[axis] - edge > widest:
            widest, cut = box[axis] - edge, at
        reach, edge = max(reach, end), max(edge, box[axis] + box[axis + 2])
    return widest, ordered[:cut], ordered[cut:]


def _are_columns(left: list[tuple[Box, T]], right: list[tuple[Box, T]]) -> bool:
    """Columns begin together, as boxes in a zigzag do not. Boxes of one height are a grid, which has rows."""
    (_, first_end), (second_start, _) = sorted(min(box.span(1) for box, _ in side) for side in (left, right))
    heights = [box.height for box, _ in left + right]
    return second_start < first_end and min(heights) < (1 - _SLACK) * max(heights)
