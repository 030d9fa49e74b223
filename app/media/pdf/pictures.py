"""The areas of a PDF page that may show text which its text layer lacks."""

from collections.abc import Sequence
from functools import cache

import pypdfium2 as pdfium

from tidemill.media.layout.sheet import Box, Line, around
from tidemill.media.pdf.drawing import Drawing
from tidemill.media.pdf.visibility import has_print

# In points. A smaller picture is an icon, or too small for a legible word.
_LEAST_WIDTH, _LEAST_HEIGHT, _LEAST_AREA = 44, 7, 500
_JOINING_GAP = 8
# A letter's outline has some 25 segments. Bars, rules and arrows have few.
LETTER_SEGMENTS, _WORDS_SEGMENTS = 14, 250
_TALLEST_LETTER = 100
# The share of a picture that text must cover for it to be a mere backdrop.
_BACKDROP_COVER = 0.1


def pictures(
    page: pdfium.PdfPage, drawing: Drawing, lines: Sequence[Line], has_ocr_layer: bool, garbled: Sequence[Box]
) -> list[Box]:
    """From the top down. The same page always gives the same list, so a place in it names a picture."""
    level = [line for line in lines if not line.slant]

    @cache
    def is_explained(box: Box) -> bool:
        covered = sum((line.right - line.left) * 0.8 * line.size for line in level if box.holds(line))
        if has_ocr_layer:
            return covered > 0
        # A letterhead, or a scan under a watermark, has print of its own.
        return covered > _BACKDROP_COVER * box.area and not has_print(page, drawing, box)

    # Backdrops go first, or they would swallow the charts that lie on them.
    boxes = _joined(
        [one.box for one in drawing.rasters if not (_is_legible(one.box) and is_explained(one.box))]
    )
    boxes = [box for box in boxes if _is_legible(box) and not is_explained(box)]
    outlines = None if has_ocr_layer else _outlines(drawing)
    others = [*filter(None, [outlines]), *(box.grown(6).within(drawing.box) for box in garbled)]
    return _joined([*boxes, *(box for box in others if box.area)]) if others else boxes


def _is_legible(box: Box) -> bool:
    return (
        max(box.width, box.height) >= _LEAST_WIDTH
        and min(box.width, box.height) >= _LEAST_HEIGHT
        and box.area >= _LEAST_AREA
    )


def _outlines(drawing: Drawing) -> Box | None:
    """The area of the paths that look like letters, if there are a few words of them."""
    letters = [
        (box, path.segments)
        for path in drawing.paths
        if path.fill and path.segments >= LETTER_SEGMENTS and (box := path.mark.box.within(drawing.box)).area
        if box.height < _TALLEST_LETTER or path.segments > _WORDS_SEGMENTS
    ]
    if sum(segments for _, segments in letters) < _WORDS_SEGMENTS:
        return None
    # The margin takes in plain letters, such as I and T, at the ends of lines.
    left, top, right, bottom = around(box for box, _ in letters)
    return Box(left - 24, top - 8, right + 24, bottom + 8).within(drawing.box)


def _joined(boxes: Sequence[Box]) -> list[Box]:
    """Boxes that no gap parts become one: first rows are told apart, then columns."""
    return [around(run) for row in _runs(boxes, 1) for column in _runs(row, 0) for run in _runs(column, 1)]


def _runs(boxes: Sequence[Box], axis: int) -> list[list[Box]]:
    runs: list[list[Box]] = []
    reach = float("-inf")
    for box in sorted(boxes, key=lambda box: box[axis]):
        if box[axis] > reach + _JOINING_GAP:
            runs.append([])
        runs[-1].append(box)
        reach = max(reach, box[axis + 2])
    return runs
