"""Lines of text with known places, and the rows and gutters that they form."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from tidemill.media.text.writing_systems import is_right_to_left

if TYPE_CHECKING:
    from tidemill.media.images.ink import Boxes


class Line(NamedTuple):
    # Its position in `Sheet.lines`.
    number: int
    text: str
    left: float
    right: float
    # From the top of the page.
    middle: float
    # Of its type, from the top of the ascenders to the foot of the descenders.
    size: float
    bold: bool = False
    # Set on a line made of several that stand far apart, as in a form.
    spread: bool = False

    @property
    def top(self) -> float:
        return self.middle - 0.4 * self.size

    @property
    def bottom(self) -> float:
        return self.middle + 0.4 * self.size


class Table(NamedTuple):
    """Rows of cells, each with its lines. It takes part in reading order as one tall line would."""

    rows: list[list[list[Line]]]
    left: float
    right: float
    top: float
    bottom: float


class Sheet(NamedTuple):
    """A page that is upright and level."""

    lines: Sequence[Line]
    rules: "Boxes"


Piece = Line | Table


def usual_size(lines: Iterable[Line]) -> float:
    return median(line.size for line in lines for _ in range(1 + len(line.text) // 8))


def rows_of(lines: Sequence[Line]) -> list[list[Line]]:
    """Lines that stand side by side, from the top down, each row in the direction of its script."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.middle):
        if rows and _stands_in(rows[-1], line):
            rows[-1].append(line)
        else:
            rows.append([line])
    backwards = is_right_to_left("".join(line.text for line in lines))
    return [sorted(row, key=lambda line: line.left, reverse=backwards) for row in rows]


def text_of(lines: Iterable[Line]) -> str:
    return " ".join(line.text for line in lines)


def spans(stretches: Iterable[tuple[float, float]], gap: float) -> list[tuple[float, float]]:
    """The stretches in order, joined where less than `gap` lies between them."""
    joined: list[tuple[float, float]] = []
    for start, end in sorted(stretches):
        if joined and start - joined[-1][1] < gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def _stands_in(row: list[Line], line: Line) -> bool:
    nearest = min(row, key=lambda other: max(other.left - line.right, line.left - other.right))
    is_below = min(nearest.right, line.right) - max(nearest.left, line.left) > line.size
    return not is_below and line.middle - nearest.middle < 0.3 * (nearest.size + line.size)
