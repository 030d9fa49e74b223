"""Measures a page that has been read, for layout: where its lines and rules lie, and their type."""

import math
from collections.abc import Sequence

import numpy as np

from tidemill.media.images.ink import Boxes, Type, rules_of, type_of
from tidemill.media.images.scans import Scan, in_grey, resized
from tidemill.media.layout.lines import Line, Sheet, usual_size
from tidemill.media.text.writing_systems import is_wide
from tidemill.models.ocr.geometry import Strip, crop
from tidemill.models.ocr.recogniser import Reading

_TYPE_HEIGHT = 40
# Rules are sought with type at this many pixels, or fewer on a large page.
_RULE_EM = 16
_LONGEST_RULED_SIDE = 3000
_BOLD_STROKE = 1.25


def sheet_of(scan: Scan, readings: Sequence[Reading], angle: float) -> Sheet:
    """The page as it is once turned back by `angle`."""
    height, width = scan.pixels.shape[:2]
    whole = Strip(width / 2, height / 2, width, height, 0)
    left, top, _, _ = whole.seen_from(angle).bounds()
    types = [measured_type(scan, reading.strip) for reading in readings]
    lengths = [len(reading.text) for reading in readings]
    usual = np.quantile([one.stroke for one in types], 0.5, weights=lengths, method="inverted_cdf")
    lines = []
    for number, (reading, measured) in enumerate(zip(readings, types, strict=True)):
        strip = reading.strip.seen_from(angle)
        start, _, end, _ = strip.bounds()
        if math.cos(strip.angle) > 0.9:
            start, end = start + measured.left, start + measured.right
        size = float(
            np.clip(measured.band / _band_share(reading.text), 0.5 * strip.height, 1.3 * strip.height)
        )
        bold = bool(measured.stroke > _BOLD_STROKE * usual)
        lines.append(Line(number, reading.text, start - left, end - left, strip.y - top, size, bold))
    return Sheet(lines, _rules(scan, angle, usual_size(lines)) if scan.plain else np.empty((0, 4)))


def _rules(scan: Scan, angle: float, em: float) -> Boxes:
    height, width = scan.pixels.shape[:2]
    scale = min(1, _RULE_EM / em, _LONGEST_RULED_SIDE / max(width, height))
    width, height = math.ceil(width * scale), math.ceil(height * scale)
    whole = Strip(width / 2, height / 2, width, height, 0)
    left, top, right, bottom = whole.seen_from(angle).bounds()
    across, down = math.ceil(right - left), math.ceil(bottom - top)
    small = resized(in_grey(scan.pixels), width, height)
    level = crop(small, Strip(whole.x, whole.y, across, down, angle), across, down)
    return rules_of(level, shortest=max(12, round(2 * em * scale))) / scale


def measured_type(scan: Scan, strip: Strip) -> Type:
    scale = _TYPE_HEIGHT / strip.height
    line = crop(scan.pixels, strip, math.ceil(strip.length * scale), _TYPE_HEIGHT)
    return Type(*(measure / scale for measure in type_of(line)))


def _band_share(text: str) -> float:
    """How much of the type's size the letters' band is."""
    letters = [letter for letter in text if letter.isalnum()]
    if 2 * sum(map(str.islower, letters)) > len(letters):
        return 0.5
    return 0.9 if 2 * sum(map(is_wide, letters)) > len(letters) else 0.7
