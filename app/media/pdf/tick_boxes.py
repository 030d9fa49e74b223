"""Boxes that a PDF page draws beside its words, and whether they are ticked."""

from collections.abc import Iterator, Sequence

import pypdfium2 as pdfium

from tidemill.media.layout.sheet import Box, Line
from tidemill.media.pdf.drawing import Drawing
from tidemill.media.pdf.rendering import grey

_MOST_BOXES = 500


def tick_lines(page: pdfium.PdfPage, drawing: Drawing, lines: Sequence[Line]) -> Iterator[Line]:
    """A coloured box is a chart's key."""
    drawn = [one.mark for one in drawing.paths if one.is_stroked or one.segments > 5]
    coloured = [
        one.mark.box for one in drawing.paths if one.fill and max(one.fill[:3]) - min(one.fill[:3]) > 0
    ]
    squares = [mark.box for mark in (*drawn, *drawing.images) if _is_square(mark.box)][:_MOST_BOXES]
    coloured = list(filter(_is_square, coloured))
    found: list[Box] = []
    for box in sorted(squares, key=lambda box: -box.area):
        label = next((line for line in lines if _is_beside(box, line)), None)
        if not label or any(box.holds(other) for other in (*found, *coloured)):
            continue
        from tidemill.media.images.ticks import tick_of

        found.append(box)
        if tick := tick_of(grey(page, drawing.frame, box.grown(1.5), 4)[0]):
            yield Line(0, tick, box.left, label.top, box.right, label.bottom, label.size)


def _is_square(box: Box) -> bool:
    return 6 < box.width < 22 and 0.85 < box.height / box.width < 1.18


def _is_beside(box: Box, line: Line) -> bool:
    gap = max(line.left - box.right, box.left - line.right)
    return box.top < line.middle < box.bottom and -1 < gap < 8 * line.size and not line.slant
