"""What is drawn on a PDF page, and which areas may show text that its text layer lacks."""

from collections.abc import Iterator, Sequence
from ctypes import c_float, c_int, c_uint
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

# Sizes are in points. A picture is worth OCR from 3% of an A4 page on, or a quarter of a smaller one.
_LEAST_AREA, _LEAST_SHARE = 15_000, 0.25
_LEAST_PIXELS = 400
_JOINING_GAP = 8
# A letter's outline has some 25 segments. Bars, rules and arrows have few.
_LETTER_SEGMENTS, _WORDS_SEGMENTS = 14, 250
_TALLEST_LETTER = 100
# The share of a picture that text must cover for it to be a mere backdrop, or already recognised.
_BACKDROP_COVER, _RECOGNISED_COVER = 0.1, 0.001
_THICKEST_RULE = 4
_MOST_GRID_SEGMENTS, _MOST_RULED_SEGMENTS = 200, 15_000
_DEEPEST_FORM = 32
_UNPAINTED = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)


class Box(NamedTuple):
    """In the page's own space, before its rotation."""

    left: float
    bottom: float
    right: float
    top: float

    @property
    def area(self) -> float:
        left, bottom, right, top = self
        return (right - left) * (top - bottom) if right > left and top > bottom else 0

    def within(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))


class Raster(NamedTuple):
    box: Box
    pixels_per_point: float
    order: int


class _Mark(NamedTuple):
    handle: Any
    # From the form that holds it to the page.
    matrix: pdfium.PdfMatrix | None
    order: int

    def box(self) -> Box:
        left, bottom, right, top = c_float(), c_float(), c_float(), c_float()
        raw.FPDFPageObj_GetBounds(self.handle, left, bottom, right, top)
        box = Box(left.value, bottom.value, right.value, top.value)
        return Box(*self.matrix.on_rect(*box)) if self.matrix else box

    def strokes(self) -> Iterator[Box]:
        """The box of a path or, if it is a frame or a whole grid, that of each of its straight lines."""
        box, fill, stroke = self.box(), c_int(), c_int()
        if min(box.right - box.left, box.top - box.bottom) < _THICKEST_RULE:
            yield box
            return
        count = raw.FPDFPath_CountSegments(self.handle)
        if count > _MOST_GRID_SEGMENTS or not (
            raw.FPDFPath_GetDrawMode(self.handle, fill, stroke) and stroke.value
        ):
            return
        own, x, y, last = raw.FS_MATRIX(), c_float(), c_float(), (0.0, 0.0)
        raw.FPDFPageObj_GetMatrix(self.handle, own)
        matrix = pdfium.PdfMatrix.from_raw(own).multiply(self.matrix or pdfium.PdfMatrix())
        for segment in map(raw.FPDFPath_GetPathSegment, repeat(self.handle), range(count)):
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            point = matrix.on_point(x.value, y.value)
            if raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO:
                yield Box(*map(min, last, point), *map(max, last, point))
            last = point


class Drawing:
    """One walk over a page's objects. It is valid while the page is open."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        self.box = Box(*page.get_bbox())
        self._marks: dict[int, list[_Mark]] = {
            kind: [] for kind in (raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE)
        }
        handles = map(raw.FPDFPage_GetObject, repeat(page.raw), range(raw.FPDFPage_CountObjects(page.raw)))
        for order, (kind, handle, matrix) in enumerate(_leaves(handles, None, 0)):
            if kind in self._marks:
                self._marks[kind].append(_Mark(handle, matrix, order))

    @cached_property
    def rasters(self) -> list[Raster]:
        found = []
        width, height = c_uint(), c_uint()
        for mark in self._marks[raw.FPDF_PAGEOBJ_IMAGE]:
            raw.FPDFImageObj_GetImagePixelSize(mark.handle, width, height)
            box, pixels = mark.box(), width.value * height.value
            if pixels >= _LEAST_PIXELS and box.within(self.box).area:
                found.append(Raster(box.within(self.box), (pixels / box.area) ** 0.5, mark.order))
        return found

    def is_blank(self) -> bool:
        """A fill or a rule does not count."""
        return (
            self._segments < _LETTER_SEGMENTS
            and not self._marks[raw.FPDF_PAGEOBJ_IMAGE]
            and not any(box.area for box, _ in self._texts)
        )

    def pictures(self) -> list[Box]:
        """From the top down. The same page always gives the same list, so a place in it names a picture."""
        least = min(_LEAST_AREA, _LEAST_SHARE * self.box.area)
        # Backdrops go first, or they would swallow the charts that lie on them.
        rasters = [one for one in self.rasters if one.box.area < least or not self._is_backdrop(one.box)]
        boxes = [
            box
            for box in _joined([raster.box for raster in rasters])
            if box.area >= least and not self._is_recognised(box, rasters)
        ]
        if outlines := self._outlines():
            boxes = _joined([*boxes, outlines])
        return boxes

    def text_share(self) -> float:
        """How much of the page its text covers."""
        return sum(box.area for box, _ in self._texts) / (self.box.area or 1)

    def rules(self) -> list[Box]:
        """Thin level and upright lines, each with no thickness. A map or a dense chart has none."""
        if self._segments > _MOST_RULED_SEGMENTS:
            return []
        found = []
        for left, bottom, right, top in (
            box for mark in self._marks[raw.FPDF_PAGEOBJ_PATH] for box in mark.strokes()
        ):
            if top - bottom < _THICKEST_RULE < right - left:
                found.append(Box(left, (top + bottom) / 2, right, (top + bottom) / 2))
            elif right - left < _THICKEST_RULE < top - bottom:
                found.append(Box((left + right) / 2, bottom, (left + right) / 2, top))
        return found

    def hide_text(self) -> None:
        for mark in self._marks[raw.FPDF_PAGEOBJ_TEXT]:
            raw.FPDFPageObj_SetIsActive(mark.handle, False)

    def _is_backdrop(self, picture: Box) -> bool:
        return sum(area for area, _ in self._texts_on(picture)) > _BACKDROP_COVER * picture.area

    def _is_recognised(self, picture: Box, rasters: Sequence[Raster]) -> bool:
        """OCR programs make their text invisible, or lay the scan over it."""
        texts = self._texts_on(picture)
        drawn = min(raster.order for raster in rasters if raster.box.within(picture).area)
        invisible = sum(area for area, mark in texts if _is_invisible(mark))
        beneath = sum(area for area, mark in texts if mark.order < drawn)
        # A caption, too, can lie beneath a picture's margin, but it is not most of the page's text.
        if beneath < sum(box.area for box, _ in self._texts) / 2:
            beneath = 0
        return max(invisible, beneath) > _RECOGNISED_COVER * picture.area

    def _texts_on(self, picture: Box) -> list[tuple[float, _Mark]]:
        left, bottom, right, top = picture
        return [
            (box.area, mark)
            for box, mark in self._texts
            if left < (box.left + box.right) / 2 < right and bottom < (box.bottom + box.top) / 2 < top
        ]

    @cached_property
    def _segments(self) -> int:
        return sum(raw.FPDFPath_CountSegments(mark.handle) for mark in self._marks[raw.FPDF_PAGEOBJ_PATH])

    @cached_property
    def _texts(self) -> list[tuple[Box, _Mark]]:
        return [(mark.box(), mark) for mark in self._marks[raw.FPDF_PAGEOBJ_TEXT]]

    def _outlines(self) -> Box | None:
        """The area of the paths that look like letters, if there are a few words of them."""
        boxes, total = [], 0
        fill, stroke = c_int(), c_int()
        for mark in self._marks[raw.FPDF_PAGEOBJ_PATH]:
            segments = raw.FPDFPath_CountSegments(mark.handle)
            if segments < _LETTER_SEGMENTS or not raw.FPDFPath_GetDrawMode(mark.handle, fill, stroke):
                continue
            box = mark.box().within(self.box)
            if (
                fill.value
                and box.area
                and (box.top - box.bottom < _TALLEST_LETTER or segments > _WORDS_SEGMENTS)
            ):
                boxes.append(box)
                total += segments
        if total < _WORDS_SEGMENTS:
            return None
        # The margin takes in plain letters, such as I and T, at the ends of lines.
        left, bottom, right, top = _around(boxes)
        return Box(left - 24, bottom - 8, right + 24, top + 8).within(self.box)


def _leaves(
    handles: Iterator[Any], matrix: pdfium.PdfMatrix | None, depth: int
) -> Iterator[tuple[int, Any, pdfium.PdfMatrix | None]]:
    for handle in handles:
        kind = raw.FPDFPageObj_GetType(handle)
        if kind != raw.FPDF_PAGEOBJ_FORM:
            yield kind, handle, matrix
        elif depth < _DEEPEST_FORM:
            own = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(handle, own)
            inner = pdfium.PdfMatrix.from_raw(own)
            children = [
                raw.FPDFFormObj_GetObject(handle, at) for at in range(raw.FPDFFormObj_CountObjects(handle))
            ]
            yield from _leaves(iter(children), inner.multiply(matrix) if matrix else inner, depth + 1)


def _is_invisible(text: _Mark) -> bool:
    if raw.FPDFTextObj_GetTextRenderMode(text.handle) in _UNPAINTED:
        return True
    colour = [c_uint() for _ in range(4)]
    return bool(raw.FPDFPageObj_GetFillColor(text.handle, *colour)) and colour[3].value == 0


def _joined(boxes: Sequence[Box]) -> list[Box]:
    """Boxes that no gap parts become one: first rows are told apart, then columns."""
    rows = reversed(_runs(boxes, 1))
    return [_around(run) for row in rows for column in _runs(row, 0) for run in reversed(_runs(column, 1))]


def _runs(boxes: Sequence[Box], axis: int) -> list[list[Box]]:
    runs: list[list[Box]] = []
    reach = float("-inf")
    for box in sorted(boxes, key=lambda box: box[axis]):
        if box[axis] > reach + _JOINING_GAP:
            runs.append([])
        runs[-1].append(box)
        reach = max(reach, box[axis + 2])
    return runs


def _around(boxes: Sequence[Box]) -> Box:
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    return Box(min(lefts), min(bottoms), max(rights), max(tops))
