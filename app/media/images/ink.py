"""The marks and rules on a plain ground, found with no model."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tidemill.media.images.scans import Pixels, in_grey

# Rows of left, top, right, bottom.
Boxes = NDArray[np.float64]
# Its centre, its two sides and its angle in radians.
Rectangle = tuple[float, float, float, float, float]

_BAND_PIXELS, _BAND_OVERLAP = 5_000_000, 200
_MOST_COMPARED = 1000


class Type(NamedTuple):
    """What a line's ink shows, in pixels."""

    left: float
    right: float
    # The height of the band that its letters fill, which leaves out ascenders in lower case.
    band: float
    stroke: float
    # How much of its length has ink as tall as a letter's, which leaves out dots, dashes and spaces.
    lettered: float


class Ink(NamedTuple):
    # Ink as 1 and ground as 0.
    mask: Pixels
    # All that is more than a speck.
    blots: Boxes
    # Those blots that could be letters, being no rules.
    marks: Boxes


def ink_of(pixels: Pixels) -> Ink:
    ink = _ink(pixels, contrast=25)
    # A dithered picture has an outline for every few pixels, so a large page goes in bands.
    rows = max(1, _BAND_PIXELS // ink.shape[1])
    blots = [_blots(ink, top, rows) for top in range(0, len(ink), rows)]
    left, top, width, height, area = np.concatenate(blots).T
    long, short = np.maximum(width, height), np.minimum(width, height)
    lettered = (long >= 6) & (short >= 3) & (long <= 8 * short) & (area >= 14)
    boxes = np.column_stack([left, top, left + width, top + height])
    return Ink(ink, boxes[(long >= 4) & (area >= 6)], boxes[lettered])


def _blots(ink: Pixels, first: int, rows: int) -> NDArray[np.float64]:
    """Left, top, width, height and area of those that begin in these rows, or run a long way into them."""
    start = max(first - 1, 0)
    band = ink[start : first + rows + _BAND_OVERLAP]
    # Tracing takes a quarter of the time of labelling each pixel. A hole's outline runs the other way round.
    outlines = cv2.findContours(band, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=(0, start))[0]
    measured = [
        (*cv2.boundingRect(one), -cv2.contourArea(one, True), len(one)) for one in outlines if len(one) > 5
    ]
    left, top, width, height, inside, edge = np.array(measured, float).reshape(-1, 6).T
    is_own = (inside >= 0) & (top < first + rows) & ((top >= first) | (height > _BAND_OVERLAP))
    blots: NDArray[np.float64] = np.column_stack([left, top, width, height, inside + edge / 2 + 1])[is_own]
    return blots


def cells_of(ink: Ink, least: float, most: float) -> tuple[list[Rectangle], list[Rectangle]]:
    """The rectangles of ground that ink encloses, and those between the teeth of a comb.

    Their longer sides are in this range.
    """
    closed, between = set(), set()
    short, long = np.sort(ink.blots[:, 2:] - ink.blots[:, :2]).T
    frames = ink.blots[(short > least) | ((short > least / 3) & (long > 4 * least))]
    for left, top, right, bottom in frames.astype(int).tolist():
        near = ink.mask[top:bottom, left:right]
        outlines, holes = _outlines(near)
        closed |= _rectangles(holes, left, top, least, most)
        if min(near.shape) < most and max(near.shape) > max(4 * least, 3 * min(near.shape)):
            comb = max(outlines, key=lambda outline: max(cv2.boundingRect(outline)[2:]))
            lidded = cv2.drawContours(np.zeros_like(near), [comb], 0, (1,), cv2.FILLED)
            cv2.polylines(lidded, [cv2.convexHull(comb)], True, (1,), 3)
            between |= _rectangles(_outlines(lidded)[1], left, top, least, most)
    return sorted(closed), sorted(between)


def _outlines(mask: Pixels) -> tuple[list[Pixels], list[Pixels]]:
    """Those of the blots, and those of their holes."""
    outlines, nesting = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parents = nesting[0, :, 3].tolist()
    pairs = list(zip(outlines, parents, strict=True))
    return [one for one, parent in pairs if parent < 0], [one for one, parent in pairs if parent >= 0]


def _rectangles(holes: list[Pixels], left: int, top: int, least: float, most: float) -> set[Rectangle]:
    found = set()
    for hole in holes:
        (x, y), (width, height), degrees = cv2.minAreaRect(hole)
        # A letter may touch a wall, and dent the hole.
        if least < max(width, height) < most and cv2.contourArea(cv2.convexHull(hole)) > 0.9 * width * height:
            found.add((left + x + 0.5, top + y + 0.5, width - 1, height - 1, math.radians(degrees)))
    return found


def sizes_of(marks: Boxes) -> NDArray[np.float64]:
    return np.maximum(marks[:, 2] - marks[:, 0], marks[:, 3] - marks[:, 1])


def in_words(marks: Boxes) -> Boxes:
    """Those of the first marks that share an edge with three close neighbours, as letters do."""
    marks = marks[:_MOST_COMPARED]
    sizes = sizes_of(marks)[:, None]
    left, top, right, bottom = (np.abs(edge[:, None] - edge) for edge in marks.T)
    in_row = (np.minimum(top, bottom) < 0.15 * sizes) & (left < 3 * sizes)
    in_column = (np.minimum(left, right) < 0.15 * sizes) & (top < 3 * sizes)
    lettered: Boxes = marks[np.maximum(in_row.sum(axis=1), in_column.sum(axis=1)) > 3]
    return lettered if 4 * len(lettered) >= len(marks) else lettered[:0]


def rules_of(pixels: Pixels, shortest: int) -> Boxes:
    """The level and upright rules of a page, each as a box with no thickness."""
    ink = _ink(pixels, contrast=8)
    rules: list[tuple[float, ...]] = []
    for axis, kernel in enumerate([(1, shortest), (shortest, 1)]):
        long = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones(kernel, np.uint8), borderValue=0)
        for outline in cv2.findContours(long, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, width, height = cv2.boundingRect(outline)
            if axis == 0 and 6 * height < shortest + width / 8:
                rules.append((x, y + height / 2, x + width, y + height / 2))
            elif axis == 1 and 6 * width < shortest + height / 8:
                rules.append((x + width / 2, y, x + width / 2, y + height))
    return np.array(rules, float).reshape(-1, 4)


def shapes_of(pixels: Pixels, known: Boxes, least: int) -> Boxes:
    """Blots at least this wide and high, once the known boxes are wiped out."""
    ink = _ink(pixels[::2, ::2], contrast=25)
    for left, top, right, bottom in (known / 2).clip(0).astype(int).tolist():
        ink[top : bottom + 1, left : right + 1] = 0
    blots = cv2.connectedComponentsWithStats(cv2.dilate(ink, np.ones((3, 3), np.uint8)))[2][1:, :4] * 2.0
    blots = blots[blots[:, 2:].min(axis=1) > least]
    return np.column_stack([blots[:, :2], blots[:, :2] + blots[:, 2:]])


def type_of(line: Pixels) -> Type:
    _, ink = cv2.threshold(in_grey(line), 0, 1, cv2.THRESH_OTSU)
    if ink.mean() > 0.5:
        ink = 1 - ink
    across, down = (np.diff(ink, axis=axis) != 0 for axis in (1, 0))
    # Counting strokes rather than ink gives no weight to an underline.
    crossings = across.sum(axis=1)
    band = np.count_nonzero(crossings > 0.5 * crossings.max(initial=0))
    stroke = 2 * float(ink.sum()) / max(1, int(across.sum() + down.sum()))
    inked = ink[len(ink) // 5 : -len(ink) // 5].max(axis=0)
    heights = (len(ink) - ink[::-1].argmax(axis=0) - ink.argmax(axis=0)) * inked
    lettered = np.count_nonzero(heights > 0.25 * len(ink))
    return Type(int(inked.argmax()), len(inked) - int(inked[::-1].argmax()), int(band), stroke, int(lettered))


def _ink(pixels: Pixels, contrast: int) -> Pixels:
    """Ink as 1 and ground as 0, whichever is the darker."""
    grey = in_grey(pixels)
    if np.median(grey[::8, ::8]) < 100:
        grey = cv2.bitwise_not(grey)
    return cv2.adaptiveThreshold(grey, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 41, contrast)
