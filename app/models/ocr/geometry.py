"""Where lines of text lie, and their pixels."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from tidemill.media.images.ink import Boxes
from tidemill.media.images.scans import Pixels, resized

# OpenCV warps with 16-bit coordinates.
_LONGEST_WARP = 4000


class Strip(NamedTuple):
    """A rectangle by its centre. It is read along `angle`, in radians clockwise from the x axis."""

    x: float
    y: float
    length: float
    height: float
    angle: float

    def bounds(self) -> tuple[float, float, float, float]:
        cos, sin = abs(math.cos(self.angle)), abs(math.sin(self.angle))
        across, down = (
            (self.length * cos + self.height * sin) / 2,
            (self.length * sin + self.height * cos) / 2,
        )
        return self.x - across, self.y - down, self.x + across, self.y + down

    def turned(self, quarters: int) -> Self:
        """The same rectangle, read in another direction."""
        length, height = (self.height, self.length) if quarters % 2 else (self.length, self.height)
        return self._replace(length=length, height=height, angle=self.angle + quarters * math.pi / 2)

    def facing(self, angle: float) -> Self:
        """The same rectangle, read in the direction nearest to `angle`."""
        return self.turned(round((angle - self.angle) / (math.pi / 2)))

    def seen_from(self, angle: float) -> Self:
        """Its place once the page is turned back by `angle`."""
        cos, sin = math.cos(angle), math.sin(angle)
        x, y = self.x * cos + self.y * sin, self.y * cos - self.x * sin
        return self._replace(x=x, y=y, angle=self.angle - angle)


def main_direction(strips: Sequence[Strip]) -> float:
    """The angle that most of the text runs along. It may be half a turn out."""
    long = [s.turned(1) if s.height > s.length else s for s in strips]
    angles = np.array([strip.angle for strip in long])
    # A short strip's shape says little of its direction.
    weights = np.array([max(strip.length - 1.5 * strip.height, 0) for strip in long])
    if not weights.any():
        return 0
    rough = np.angle((weights * np.exp(2j * angles)).sum()) / 2
    offsets = (angles - rough + math.pi / 2) % math.pi - math.pi / 2
    return float(rough + np.quantile(offsets, 0.5, weights=weights, method="inverted_cdf"))


def aligned(strips: Sequence[Strip], angle: float) -> list[Strip]:
    """The strips read along `angle`, from left to right, with pieces of one line that touch made one."""
    lines: list[Strip] = []
    reachable: list[int] = []
    for strip in sorted((_following(strip, angle) for strip in strips), key=lambda s: _start(s, angle)):
        start = _start(strip, angle)
        reachable = [at for at in reachable if _start(lines[at], angle) + lines[at].length >= start]
        for at in reachable:
            if joined := _joined(lines[at], strip):
                lines[at] = joined
                break
        else:
            reachable.append(len(lines))
            lines.append(strip)
    return lines


def _following(strip: Strip, angle: float) -> Strip:
    """A short strip's own angle is noise, so it takes the page's."""
    strip = strip.facing(angle)
    is_short = max(strip.length, strip.height) < 2 * min(strip.length, strip.height)
    return strip._replace(angle=angle) if is_short else strip


def _start(strip: Strip, angle: float) -> float:
    return strip.x * math.cos(angle) + strip.y * math.sin(angle) - strip.length / 2


def _joined(first: Strip, second: Strip) -> Strip | None:
    """Read apart, both would hold the letter that they share."""
    angle = max(first, second, key=lambda strip: strip.length).angle
    one, other = first.seen_from(angle), second.seen_from(angle)
    low, high = sorted([one.height, other.height])
    if abs(one.y - other.y) > 0.25 * low or high > 1.5 * low:
        return None
    both = around([one, other])
    shared = around([one]).length + around([other]).length - both.length
    return None if both.height > 1.25 * high or shared < 0.15 * low else both.seen_from(-angle)


def around(strips: Sequence[Strip]) -> Strip:
    """The level strip that holds them all."""
    lefts, tops, rights, bottoms = zip(*(strip.bounds() for strip in strips), strict=True)
    left, top, right, bottom = min(lefts), min(tops), max(rights), max(bottoms)
    return strip_of(left, top, right, bottom)


def strip_of(left: float, top: float, right: float, bottom: float) -> Strip:
    return Strip((left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0)


def without(strip: Strip, others: Sequence[Strip]) -> list[Strip]:
    """The pieces of the strip that are left where `others` lie across it, if they could hold a letter."""
    own = strip.seen_from(strip.angle)
    level = (around([other.seen_from(strip.angle)]) for other in others)
    cuts = sorted(
        (other.x - other.length / 2, other.x + other.length / 2)
        for other in level
        if abs(other.y - own.y) < 0.4 * max(other.height, own.height)
        and abs(other.x - own.x) < (other.length + own.length) / 2
    )
    if not cuts:
        return [strip]
    starts, ends = zip(*cuts, strict=True)
    spans = zip((own.x - own.length / 2, *ends), (*starts, own.x + own.length / 2), strict=True)
    return [
        own._replace(x=(start + end) / 2, length=end - start).seen_from(-strip.angle)
        for start, end in spans
        if end - start > 0.6 * own.height
    ]


def crop(pixels: Pixels, strip: Strip, width: int, height: int) -> Pixels:
    """The strip's pixels, level and at the given size."""
    if max(strip.length, width) > _LONGEST_WARP and width > 1:
        return np.concatenate([crop(pixels, *half, height) for half in _halves(strip, width)], axis=1)
    left, top, right, bottom = (round(edge) for edge in strip.bounds())
    left, top = (
        min(max(edge - 2, 0), side - 1) for edge, side in ((left, pixels.shape[1]), (top, len(pixels)))
    )
    near = pixels[top : max(bottom, top) + 2, left : max(right, left) + 2]
    # Warping samples rather than averages, so large type is warped larger and then reduced.
    excess = min(2 ** max(0, round(math.log2(strip.height / height))), 8)
    along, down = strip.length / (width * excess), strip.height / (height * excess)
    cos, sin = math.cos(strip.angle), math.sin(strip.angle)
    axes = np.array([[along * cos, -down * sin], [along * sin, down * cos]])
    origin = (
        np.array([strip.x - left, strip.y - top]) - 0.5 - axes @ (np.array([width, height]) * excess - 1) / 2
    )
    level = cv2.warpAffine(
        near,
        np.column_stack([axes, origin]),
        (width * excess, height * excess),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return resized(level, width, height) if excess > 1 else level


def _halves(strip: Strip, width: int) -> Iterator[tuple[Strip, int]]:
    for side, columns in ((-1, width // 2), (1, width - width // 2)):
        length = strip.length * columns / width
        shift = side * (strip.length - length) / 2
        x, y = strip.x + shift * math.cos(strip.angle), strip.y + shift * math.sin(strip.angle)
        yield strip._replace(x=x, y=y, length=length), columns


def within(boxes: Boxes, strips: Sequence[Strip]) -> NDArray[np.bool_]:
    """For each box, whether its centre lies in a strip."""
    across, down = (boxes[:, :2] + boxes[:, 2:]).T / 2
    found = np.zeros(len(boxes), bool)
    for strip in strips:
        cos, sin = math.cos(strip.angle), math.sin(strip.angle)
        x, y = across - strip.x, down - strip.y
        found |= (abs(x * cos + y * sin) <= strip.length / 2) & (abs(y * cos - x * sin) <= strip.height / 2)
    return found
