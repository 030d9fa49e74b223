"""Measures a page that has been read, for layout: where its lines and rules lie, and their type."""

import math
from collections.abc import Sequence

import numpy as np

from tidemill.media.images.ink import Type, rules_of, shapes_of, type_of
from tidemill.media.images.scans import Pixels, Scan, in_colour, in_grey, resized
from tidemill.media.layout.sheet import Box, Line, Sheet, Word, usual_size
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
    left, top, right, bottom = whole.seen_from(angle).bounds()
    types = [measured_type(scan, reading.strip) for reading in readings]
    lengths = [len(reading.text) for reading in readings]
    usual = np.quantile([one.stroke for one in types], 0.5, weights=lengths, method="inverted_cdf")
    lines = []
    for number, (reading, measured) in enumerate(zip(readings, types, strict=True)):
        strip = reading.strip.seen_from(angle)
        box = Box(*(edge - corner for edge, corner in zip(strip.bounds(), (left, top) * 2, strict=True)))
        size = float(
            np.clip(measured.band / _band_share(reading.text), 0.5 * strip.height, 1.3 * strip.height)
        )
        line = Line(number, reading.text, *box, size, bold=bool(measured.stroke > _BOLD_STROKE * usual))
        if math.cos(strip.angle) > 0.9:
            start, end = (
                box.left + measured.left,
                max(box.left + measured.right, box.left + measured.left + 1),
            )
            line.left, line.right = start, end
            line.top, line.bottom = strip.y - top - 0.4 * size, strip.y - top + 0.4 * size
            line.words = _words(reading, box, start, end)
        elif len(reading.text) > 2:
            line.slant = 90 if abs(math.sin(strip.angle)) > 0.9 else 45
        lines.append(line)
    sheet = Sheet(right - left, bottom - top, lines, is_scan=True)
    if scan.plain:
        sheet.rules, sheet.shapes = _drawing(scan, angle, lines)
    return sheet


def on_scan(box: Box, scan: Scan, angle: float) -> Box:
    """From the level sheet back to the scan's own pixels."""
    height, width = scan.pixels.shape[:2]
    left, top, _, _ = Strip(width / 2, height / 2, width, height, 0).seen_from(angle).bounds()
    middle = left + (box.left + box.right) / 2, top + (box.top + box.bottom) / 2
    return Box(*Strip(*middle, box.width, box.height, 0).seen_from(-angle).bounds())


def level_pixels(scan: Scan, angle: float, size: tuple[int, int]) -> Pixels:
    """The sheet in BGR, stretched to a width and a height."""
    scale = min(1, 1.3 * max(size) / max(scan.pixels.shape[:2]))
    return in_colour(resized(_level(scan.pixels, angle, scale), *size))


def _words(reading: Reading, box: Box, start: float, end: float) -> list[Word]:
    """The recogniser places them only roughly, and leaves wider gaps than there are."""
    texts = reading.text.split()
    if len(reading.words) != len(texts):
        return []
    edges = [(box.left + a * box.width, box.left + b * box.width) for a, b in reading.words]
    pad = 0.1 * reading.strip.height
    lefts, rights = [start, *(a - pad for a, _ in edges[1:])], [*(b + pad for _, b in edges[:-1]), end]
    return [Word(text, a, max(b, a + 1)) for text, a, b in zip(texts, lefts, rights, strict=True)]


def _drawing(scan: Scan, angle: float, lines: Sequence[Line]) -> tuple[list[Box], list[Box]]:
    """The rules, and the large blots that are neither they nor text."""
    em = usual_size(lines)
    scale = min(1, _RULE_EM / em, _LONGEST_RULED_SIDE / max(scan.pixels.shape[:2]))
    level, shortest = _level(in_grey(scan.pixels), angle, scale), max(12, round(2 * em * scale))
    rules = rules_of(level, shortest)
    words = np.array([Box(one.left, one.top, one.right, one.bottom).grown(0.3 * one.size) for one in lines])
    shapes = shapes_of(level, np.concatenate([words * scale, rules + np.array([-4, -4, 4, 4])]), shortest)
    return [Box(*one) for one in (rules / scale).tolist()], [Box(*one) for one in (shapes / scale).tolist()]


def _level(pixels: Pixels, angle: float, scale: float) -> Pixels:
    height, width = (math.ceil(side * scale) for side in pixels.shape[:2])
    whole = Strip(width / 2, height / 2, width, height, 0)
    left, top, right, bottom = whole.seen_from(angle).bounds()
    across, down = math.ceil(right - left), math.ceil(bottom - top)
    return crop(resized(pixels, width, height), Strip(whole.x, whole.y, across, down, angle), across, down)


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
