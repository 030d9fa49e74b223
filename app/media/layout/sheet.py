"""What layout starts from: an upright page's lines of text, its rules and pictures, and a model's guesses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple, Protocol


class Placed(Protocol):
    """Anything with a box. Distances count from the top left."""

    @property
    def left(self) -> float: ...
    @property
    def top(self) -> float: ...
    @property
    def right(self) -> float: ...
    @property
    def bottom(self) -> float: ...


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        left, top, right, bottom = self
        return (right - left) * (bottom - top) if right > left and bottom > top else 0

    def within(self, other: Placed) -> "Box":
        left, top, right, bottom = self
        return Box(
            max(left, other.left), max(top, other.top), min(right, other.right), min(bottom, other.bottom)
        )

    def holds(self, other: Placed) -> bool:
        """Whether its middle lies here."""
        left, top, right, bottom = self
        return 2 * top <= other.top + other.bottom <= 2 * bottom and (
            2 * left <= other.left + other.right <= 2 * right
        )

    def grown(self, by: float) -> "Box":
        return Box(self.left - by, self.top - by, self.right + by, self.bottom + by)

    def mirrored(self, width: float) -> "Box":
        return Box(width - self.right, self.top, width - self.left, self.bottom)

    def turned(self, quarters: int, width: float, height: float) -> "Box":
        """Where it lies once a page of this size is turned clockwise."""
        box = self
        for _ in range(quarters % 4):
            box = Box(height - box.bottom, box.left, height - box.top, box.right)
            width, height = height, width
        return box


class Word(NamedTuple):
    text: str
    left: float
    right: float
    # The file moved here rather than type a space, as it does for a new cell.
    is_placed: bool = False


@dataclass(slots=True, eq=False)
class Line:
    """Words that follow each other closely. It reaches 0.4 of its size above and below its middle."""

    # Its position in `Sheet.lines`. The pieces of a line share it.
    number: int
    text: str
    left: float
    top: float
    right: float
    bottom: float
    # Of its type, from the top of the ascenders to the foot of the descenders.
    size: float
    # Empty if it cannot be cut.
    words: Sequence[Word] = ()
    bold: bool = False
    # What a PDF knows besides.
    monospaced: bool = False
    face: str = ""
    colour: tuple[int, ...] = ()
    # Degrees from the page's direction, from 0 to 90.
    slant: int = 0
    # Whether a space follows it, where the file says.
    is_spaced: bool | None = None

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def piece(self, words: Sequence[Word]) -> "Line":
        text = " ".join([word.text for word in words])
        return replace(self, text=text, left=words[0].left, right=words[-1].right, words=words)


class Region(NamedTuple):
    """A layout model's guess: text, title, figure, caption, table, furniture or formula."""

    kind: str
    box: Box
    score: float


class LayoutModel(Protocol):
    # The width and height to which a page is stretched for it.
    size: tuple[int, int]

    def regions(self, pixels: Any, width: float, height: float) -> list[Region]:
        """From BGR bytes of that size, on a page of this width and height."""


@dataclass
class Sheet:
    width: float
    height: float
    lines: Sequence[Line]
    # Level and upright ones, each with no thickness.
    rules: Sequence[Box] = ()
    # Raster pictures, and curves, slopes and filled shapes.
    pictures: Sequence[Box] = ()
    shapes: Sequence[Box] = ()
    regions: Sequence[Region] = ()
    # Set if sizes and weights of type were measured on pixels, and so are rough.
    is_scan: bool = False
    # The headings that the file's outline or tags name on this page, with their levels.
    outline: dict[str, int] = field(default_factory=dict)

    @cached_property
    def pitch(self) -> float:
        """From one line of its prose to the next, in sizes of their type."""
        pairs = (
            (a, b) for a, b in pairwise(self.lines) if a.right - a.left > 15 * a.size and a.left < b.right
        )
        steps = sorted(step for a, b in pairs if 1 < (step := (b.middle - a.middle) / a.size) < 2.4)
        return max(steps[len(steps) // 4], 1.4) if len(steps) > 3 else 1.4

    @cached_property
    def is_typed(self) -> bool:
        """Whether it is nearly all in a typewriter's letters, which then are no sign of code."""
        return sum(len(one.text) * (1 if one.monospaced else -9) for one in self.lines) > 0

    def mirrored(self) -> "Sheet":
        """So that a page in a right-to-left script can be read like any other."""
        width = self.width
        return replace(
            self,
            lines=[
                replace(one, left=width - one.right, right=width - one.left, words=()) for one in self.lines
            ],
            rules=[box.mirrored(width) for box in self.rules],
            pictures=[box.mirrored(width) for box in self.pictures],
            shapes=[box.mirrored(width) for box in self.shapes],
            regions=[one._replace(box=one.box.mirrored(width)) for one in self.regions],
        )

    def guess(self, kind: str, at: Placed) -> float:
        """How sure the model is that something of this kind lies there."""
        return max((one.score for one in self.regions if one.kind == kind and one.box.holds(at)), default=0)


@dataclass(slots=True, eq=False)
class Block:
    """A heading, paragraph, list_item, table, figure, caption, formula, code, footnote or furniture."""

    kind: str
    lines: Sequence[Line]
    left: float
    top: float
    right: float
    bottom: float
    # As Markdown, but for a heading's marks.
    text: str = ""
    # Of a heading.
    level: int = 0
    # Whether it may go on from the column or page before, and in the next.
    open_start: bool = False
    open_end: bool = False
    # Set if it does go on from the block before: what stands between their texts.
    glue: str | None = None

    @classmethod
    def of(cls, kind: str, lines: Sequence[Line], text: str = "", box: Box | None = None) -> "Block":
        return cls(kind, lines, *(box or around(lines)), text)

    @property
    def box(self) -> Box:
        return Box(self.left, self.top, self.right, self.bottom)


def around(things: Iterable[Placed]) -> Box:
    lefts, tops, rights, bottoms = zip(*[(o.left, o.top, o.right, o.bottom) for o in things], strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def usual_size(lines: Iterable[Line]) -> float:
    return median([line.size for line in lines for _ in range(1 + len(line.text) // 8)] or [10])


def rows_of(lines: Iterable[Line], slack: float = 0.6) -> list[list[Line]]:
    """Lines that stand side by side, within `slack` of their size, from the top down and from the left."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.top + line.bottom):
        if rows and _stands_in(rows[-1], line, slack):
            rows[-1].append(line)
        else:
            rows.append([line])
    for row in rows:
        row.sort(key=lambda line: line.left)
    return rows


def text_of(lines: Iterable[Line]) -> str:
    return " ".join([line.text for line in lines])


def spans(stretches: Iterable[tuple[float, float]], gap: float) -> list[tuple[float, float]]:
    """The stretches in order, joined where less than `gap` lies between them."""
    joined: list[tuple[float, float]] = []
    for start, end in sorted(stretches):
        if not joined or start - joined[-1][1] >= gap:
            joined.append((start, end))
        elif end > joined[-1][1]:
            joined[-1] = joined[-1][0], end
    return joined


def _stands_in(row: list[Line], line: Line, slack: float) -> bool:
    if line.top > row[-1].bottom:
        return False
    if abs(line.top - row[-1].top) < 0.05 * line.size and line.left >= row[-1].right:
        return True
    nearest = min(row[-40:], key=lambda other: max(other.left - line.right, line.left - other.right))
    is_below = min(nearest.right, line.right) - max(nearest.left, line.left) > line.size
    return not is_below and line.middle - nearest.middle < slack / 2 * (nearest.size + line.size)
