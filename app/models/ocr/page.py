"""Reads a page: finds its lines, which way up they are, and their text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tidemill.media.images.ink import ink_of
from tidemill.media.images.scans import Pixels, Scan
from tidemill.media.layout.sheet import Sheet
from tidemill.models.ocr.detector import Detector
from tidemill.models.ocr.geometry import Strip, aligned, main_direction
from tidemill.models.ocr.legibility import is_page, judged
from tidemill.models.ocr.loose_ink import LooseInk
from tidemill.models.ocr.recogniser import CAREFUL, QUICK, Reading, Recogniser
from tidemill.models.ocr.rereading import reread
from tidemill.models.ocr.sheet import sheet_of

_SURE = 0.95


class Page(NamedTuple):
    lines: Sequence[Reading] = ()
    # The direction of its text, in radians clockwise from the x axis.
    angle: float = 0
    # Set if it has lines.
    sheet: Sheet | None = None
    unread: str | None = None


class PageReader:
    def __init__(self, detector: Detector, recogniser: Recogniser) -> None:
        self._detector, self._recogniser = detector, recogniser

    def page(self, scan: Scan) -> Page:
        strips, ink = self._detector.find(scan)
        if not strips:
            return Page()
        angle, readings = self._way_up(scan.pixels, strips)
        readings = self._reconsidered(scan.pixels, readings)
        if not ink and sum(reading.confidence > _SURE and len(reading.text) > 4 for reading in readings) > 3:
            # A photo of a form.
            ink = ink_of(scan.pixels)
        boxes, readings = (
            LooseInk(scan.pixels, ink, angle, self._recogniser).boxes(readings) if ink else ([], readings)
        )
        readings, lost, angle, lacks = reread(scan, readings, angle, self._recogniser.classes)
        lines, unread = judged(scan, readings, lost)
        lines += [box._replace(strip=box.strip.facing(angle)) for box in boxes]
        if ink and lines:
            lines = LooseInk(scan.pixels, ink, angle, self._recogniser).with_signs(lines)
        unread = (lacks or unread) if is_page(scan, readings) and not scan.part.illustration else None
        return Page(lines, angle, sheet_of(scan, lines, angle) if lines else None, unread)

    def _way_up(self, pixels: Pixels, strips: list[Strip]) -> tuple[float, list[Reading]]:
        """The strips' shapes give the direction up to a half turn. How well they read settles that."""
        angle = main_direction(strips)
        readings = self._recogniser.read(pixels, aligned(strips, angle), QUICK)
        longest = sorted(readings, key=lambda reading: -reading.strip.length / reading.strip.height)[:6]
        is_level = abs(angle) < math.pi / 4
        if is_level and np.median([reading.confidence for reading in longest]) > _SURE:
            return angle, readings
        flipped = self._recogniser.read(pixels, [reading.strip.turned(2) for reading in longest], QUICK)
        if sum(map(_worth, flipped)) <= sum(map(_worth, longest)) * (1.2 if is_level else 1):
            return angle, readings
        return angle + math.pi, self._recogniser.read(pixels, [r.strip.turned(2) for r in readings], QUICK)

    def _reconsidered(self, pixels: Pixels, readings: list[Reading]) -> list[Reading]:
        """Where the quick reading leaves doubt, a careful one, and then the other directions."""
        best = list(readings)
        doubtful = [
            at for at, r in enumerate(best) if r.confidence < 0.93 or r.weakest < 0.6 or r.crowding > 0.7
        ]
        careful = self._recogniser.read(pixels, [best[at].strip for at in doubtful], CAREFUL)
        for at, reading in zip(doubtful, careful, strict=True):
            if reading.confidence > best[at].confidence - 0.02:
                best[at] = reading
        turns = [(at, quarters) for at, reading in enumerate(best) for quarters in _other_turns(reading)]
        turned = self._recogniser.read(pixels, [best[at].strip.turned(q) for at, q in turns], QUICK)
        for (at, _), reading in zip(turns, turned, strict=True):
            if reading.confidence > 0.85 and _worth(reading) > _worth(best[at]) + 1:
                best[at] = reading
        return best


def _other_turns(reading: Reading) -> tuple[int, ...]:
    strip = reading.strip
    if strip.height > 1.8 * strip.length:
        return 1, 3
    return (2,) if reading.confidence < 0.8 and strip.length > 3 * strip.height else ()


def _worth(reading: Reading) -> float:
    """Many sure characters beat a few."""
    return len(reading.text) * reading.confidence**4
