"""Finds the strips that hold text, at the lowest resolution that shows the print."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from tidemill.media.images.ink import Boxes, Ink, in_words, ink_of, sizes_of
from tidemill.media.images.scans import Pixels, Scan, in_colour, resized
from tidemill.models.ocr.geometry import Strip, within
from tidemill.models.ocr.recogniser import Run

# A scene gets a glance, which is all that most of them cost.
_GLANCE_PIXELS = 250_000
_FIRST_PIXELS = 450_000
_NARROWEST = 384
_MOST_PIXELS = 24_000_000
_MOST_SCALE = 2
_TILE_PIXELS = 600_000
_TILE_MARGIN = 32
_BLANK = 4
# The runtime builds kernels for each size that it meets, so sizes come in steps.
_SIZE_STEP = 64
_CORE_EDGE, _CORE_MEAN = 0.2, 0.38
# Heights in the detector's pixels: of a line's core, and of a letter.
_THIN_CORE, _GOOD_CORE = 6.5, 9
_TINY_MARK, _SMALL_MARK, _GOOD_MARK = 2.5, 4, 8


class Found(NamedTuple):
    strips: list[Strip]
    # Of a plain picture.
    ink: Ink | None


class Detector:
    def __init__(self, network: Run) -> None:
        self._network = network

    def find(self, scan: Scan) -> Found:
        height, width = scan.pixels.shape[:2]
        area = width * height
        most = min(_MOST_SCALE, math.sqrt(_MOST_PIXELS / area))
        least = _NARROWEST / min(width, height)
        first = min(most, max(least, math.sqrt(_FIRST_PIXELS / area)))
        scale = first if scan.plain else min(1, most, max(least, math.sqrt(_GLANCE_PIXELS / area)))
        ink = ink_of(scan.pixels) if scan.plain else None
        marks = ink.marks if ink else np.empty((0, 4))
        while True:
            cores = self._cores(scan.pixels, scale)
            if not scan.plain and not any(map(_is_word, cores)):
                return Found([], ink)
            strips = [_grown(core) for core in cores]
            strays = marks[~within(marks, strips)]
            wanted = min(most, max(first, _scale_for(cores, marks, strays, scale)))
            if wanted < 1.25 * scale:
                return Found(strips, ink)
            scale = wanted

    def _cores(self, pixels: Pixels, scale: float) -> list[Strip]:
        """The network marks the core of each line, shrunken so that lines do not touch."""
        height, width = pixels.shape[:2]
        small = resized(pixels, math.ceil(width * scale), math.ceil(height * scale))
        odds = self._odds(small)
        back = np.array([width / small.shape[1], height / small.shape[0]], np.float32)
        cores = []
        outlines, nesting = cv2.findContours(
            (odds > _CORE_EDGE).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        for index, outline in enumerate(outlines):
            left, top, across, down = cv2.boundingRect(outline)
            near = odds[top : top + down, left : left + across]
            is_hole = nesting[0, index, 3] >= 0
            if is_hole or min(across, down) < 2 or near[near > _CORE_EDGE].mean() < _CORE_MEAN:
                continue
            (x, y), (length, thickness), degrees = cv2.minAreaRect((outline.astype(np.float32) + 0.5) * back)
            cores.append(Strip(x, y, length + 1 / scale, thickness + 1 / scale, math.radians(degrees)))
        return cores

    def _odds(self, pixels: Pixels) -> NDArray[np.float32]:
        height, width = pixels.shape[:2]
        if np.ptp(pixels) < _BLANK:
            return np.zeros((height, width), np.float32)
        if height * width > _TILE_PIXELS:
            # Halves that overlap, so that each sees a little beyond the cut.
            axis = int(width > height)
            cut = pixels.shape[axis] // 2
            first = self._odds(np.split(pixels, [cut + _TILE_MARGIN], axis)[0])
            second = self._odds(np.split(pixels, [cut - _TILE_MARGIN], axis)[1])
            halves = np.split(first, [cut], axis)[0], np.split(second, [_TILE_MARGIN], axis)[1]
            return np.concatenate(halves, axis)
        padded = cv2.copyMakeBorder(
            pixels, 0, -height % _SIZE_STEP, 0, -width % _SIZE_STEP, cv2.BORDER_REPLICATE
        )
        return self._network(in_colour(padded)[None])[0][0, 0, :height, :width]


def _is_word(core: Strip) -> bool:
    return max(core.length, core.height) > 1.8 * min(core.length, core.height)


def _grown(core: Strip) -> Strip:
    """Undo the shrinking. The sides get less than the ends: a snug strip shows its letters larger."""
    margin = core.length * core.height / (core.length + core.height)
    sides, ends = 0.9 * margin, 1.6 * margin
    if core.length >= core.height:
        return core._replace(length=core.length + ends, height=core.height + sides)
    return core._replace(length=core.length + sides, height=core.height + ends)


def _scale_for(cores: list[Strip], marks: Boxes, strays: Boxes, scale: float) -> float:
    """A larger scale if this one showed print too small: as thin lines, or as ink that was passed over."""
    wanted = scale
    if cores:
        lengths, thicknesses = np.sort([(core.length, core.height) for core in cores]).T[::-1]
        thin = float(np.quantile(thicknesses, 0.3, weights=lengths, method="inverted_cdf"))
        if thin * scale < _THIN_CORE:
            wanted = _GOOD_CORE / thin
    # Print that is tiny is not always passed over: a whole paragraph of it may be taken for one line.
    for some, limit in ((strays, _SMALL_MARK), (marks, _TINY_MARK)):
        small = in_words(some[sizes_of(some) * scale < limit])
        if len(small) >= 12:
            wanted = max(wanted, _GOOD_MARK / float(np.median(sizes_of(small))))
    return wanted
