"""What is drawn on a PDF page besides its text: rules, fills, shapes and pictures."""

from collections.abc import Iterator
from ctypes import c_float, c_int, c_uint
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from tidemill.media.layout.sheet import Box
from tidemill.media.pdf.frame import Frame

# In points.
_THICKEST_RULE, _ASKEW = 3.5, 0.8
_LEAST_PIXELS = 400
_WHITE = 252
# More is a map or a dense chart, whose paths are not followed.
_MOST_PATH_SEGMENTS, _MOST_SEGMENTS = 2000, 30_000
_DEEPEST_FORM = 32


class Mark(NamedTuple):
    handle: Any
    box: Box
    # Its turn in the painting of the page.
    order: int
    # From the form that holds it to the page.
    matrix: pdfium.PdfMatrix | None


class Path(NamedTuple):
    mark: Mark
    segments: int
    # Red, green, blue and alpha, if it is filled.
    fill: tuple[int, ...] | None
    is_stroked: bool
    is_white: bool


class Raster(NamedTuple):
    box: Box
    pixels_per_point: float
    order: int


class Strokes(NamedTuple):
    # Level and upright lines and the edges of shaded boxes, each with no thickness.
    rules: list[Box]
    # Curves, slopes and other shapes than boxes.
    shapes: list[Box]
    # The lines alone.
    lines: list[Box]


class Drawing:
    """One walk over a page's objects. It is valid while the page is open."""

    def __init__(self, page: pdfium.PdfPage, frame: Frame) -> None:
        self.frame, self.box = frame, frame.box
        handles = map(raw.FPDFPage_GetObject, repeat(page.raw), range(raw.FPDFPage_CountObjects(page.raw)))
        leaves = list(_leaves(handles, None, 0))
        boxes = frame.boxes(
            np.array([_bounds(handle, matrix) for _, handle, matrix in leaves]).reshape(-1, 4)
        )
        marks: dict[int, list[Mark]] = {}
        for order, ((kind, handle, matrix), box) in enumerate(zip(leaves, boxes.tolist(), strict=True)):
            marks.setdefault(kind, []).append(Mark(handle, Box(*box), order, matrix))
        self.texts = marks.get(raw.FPDF_PAGEOBJ_TEXT, [])
        self.images = marks.get(raw.FPDF_PAGEOBJ_IMAGE, [])
        self.paths = list(map(_path, marks.get(raw.FPDF_PAGEOBJ_PATH, [])))
        self.rasters = list(self._rasters())

    def hide(self, marks: list[Mark], is_hidden: bool = True) -> None:
        for mark in marks:
            raw.FPDFPageObj_SetIsActive(mark.handle, not is_hidden)

    def strokes(self) -> Strokes:
        found = Strokes([], [], [])
        shaded: list[tuple[Box, tuple[int, ...]]] = []
        is_dense = sum(path.segments for path in self.paths) > _MOST_SEGMENTS
        for path in self.paths:
            # White shows only on a shade.
            if not (path.is_stroked or path.fill) or (
                path.is_white and not _is_shaded(path.mark.box, shaded)
            ):
                continue
            if min(path.mark.box.width, path.mark.box.height) < _THICKEST_RULE:
                found.lines.extend(_as_rule(path.mark.box))
            elif is_dense or path.segments > _MOST_PATH_SEGMENTS:
                found.shapes.append(path.mark.box)
            else:
                for box, sides, is_box in self._outlines(path):
                    found.shapes.extend([] if is_box else [box])
                    if min(box.width, box.height) < _THICKEST_RULE:
                        found.lines.extend(_as_rule(box))
                    elif path.is_stroked:
                        found.lines.extend(sides)
                    elif path.fill and is_box and min(path.fill[:3]) <= _WHITE:
                        shaded.append((box, path.fill))
        # A thin picture serves as a rule too.
        found.lines.extend(rule for mark in self.images for rule in _as_rule(mark.box))
        found.shapes.extend(_bars([box for box, _ in shaded]))
        found.rules.extend([*found.lines, *_edges(shaded, self.box)])
        return found

    def _rasters(self) -> Iterator[Raster]:
        width, height = c_uint(), c_uint()
        for mark in self.images:
            raw.FPDFImageObj_GetImagePixelSize(mark.handle, width, height)
            box, pixels = mark.box.within(self.box), width.value * height.value
            if pixels >= _LEAST_PIXELS and box.area:
                yield Raster(box, (pixels / mark.box.area) ** 0.5, mark.order)

    def _outlines(self, path: Path) -> Iterator[tuple[Box, list[Box], bool]]:
        """For each of its pieces: the box, the level and upright sides, and whether those are most of it."""
        handle, own, x, y = path.mark.handle, raw.FS_MATRIX(), c_float(), c_float()
        raw.FPDFPageObj_GetMatrix(handle, own)
        matrix = pdfium.PdfMatrix.from_raw(own)
        a, b, c, d, e, f = (matrix.multiply(path.mark.matrix) if path.mark.matrix else matrix).get()
        pieces: list[list[tuple[float, float, int]]] = []
        for segment in map(raw.FPDFPath_GetPathSegment, repeat(handle), range(path.segments)):
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            kind = raw.FPDFPathSegment_GetType(segment)
            if kind == raw.FPDF_SEGMENT_MOVETO or not pieces:
                pieces.append([])
            point = self.frame.points(a * x.value + c * y.value + e, b * x.value + d * y.value + f)
            pieces[-1].append((*point, kind))
        for points in pieces:
            xs, ys, _ = zip(*points, strict=True)
            sides, straight, other = [], 0.0, 0.0
            for (x1, y1, _), (x2, y2, kind) in pairwise(points):
                across, down = abs(x2 - x1), abs(y2 - y1)
                if kind == raw.FPDF_SEGMENT_LINETO and min(across, down) < _ASKEW:
                    sides += _as_rule(Box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)))
                    straight += across + down
                else:
                    other += across + down
            yield Box(min(xs), min(ys), max(xs), max(ys)), sides, other <= straight / 3


def _as_rule(box: Box) -> list[Box]:
    left, top, right, bottom = box
    if bottom - top < _THICKEST_RULE and right - left > bottom - top:
        return [Box(left, (top + bottom) / 2, right, (top + bottom) / 2)]
    return (
        [Box((left + right) / 2, top, (left + right) / 2, bottom)]
        if right - left < _THICKEST_RULE and bottom > top
        else []
    )


def _is_shaded(box: Box, shaded: list[tuple[Box, tuple[int, ...]]]) -> bool:
    return any(one.grown(2).holds(box) for one, _ in shaded[-300:])


def _bars(boxes: list[Box]) -> Iterator[Box]:
    """A chart's stand on one line, and are of one thickness and many lengths."""
    groups: dict[tuple[bool, int, int], list[Box]] = {}
    for box in boxes:
        groups.setdefault((True, round(box.bottom), round(box.width)), []).append(box)
        groups.setdefault((False, round(box.left), round(box.height)), []).append(box)
    for (is_upright, *_), group in groups.items():
        if len({round(box.height if is_upright else box.width) for box in group}) > 2:
            yield from group


def _edges(shaded: list[tuple[Box, tuple[int, ...]]], page: Box) -> Iterator[Box]:
    """Word shades each line again within its cell, in the cell's own colour."""
    for at, (box, colour) in enumerate(shaded):
        earlier = shaded[max(0, at - 40) : at]
        is_within = any(own == colour and one.within(box).area > 0.95 * box.area for one, own in earlier)
        if not is_within and box.area < 0.8 * page.area:
            left, top, right, bottom = box
            yield from (Box(left, y, right, y) for y in (top, bottom))
            yield from (Box(x, top, x, bottom) for x in (left, right))


def _path(mark: Mark) -> Path:
    fill, stroke, colour = c_int(), c_int(), (c_uint(), c_uint(), c_uint(), c_uint())
    raw.FPDFPath_GetDrawMode(mark.handle, fill, stroke)
    is_filled = fill.value and raw.FPDFPageObj_GetFillColor(mark.handle, *colour) and colour[3].value
    filled = tuple(one.value for one in colour) if is_filled else None
    if stroke.value:
        raw.FPDFPageObj_GetStrokeColor(mark.handle, *colour)
    is_white = min(one.value for one in colour[:3]) > _WHITE and min((filled or (255,))[:3]) > _WHITE
    return Path(mark, raw.FPDFPath_CountSegments(mark.handle), filled, bool(stroke.value), is_white)


def _bounds(handle: Any, matrix: pdfium.PdfMatrix | None) -> Any:
    left, bottom, right, top = c_float(), c_float(), c_float(), c_float()
    raw.FPDFPageObj_GetBounds(handle, left, bottom, right, top)
    corners = left.value, bottom.value, right.value, top.value
    return matrix.on_rect(*corners) if matrix else corners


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
            children = map(
                raw.FPDFFormObj_GetObject, repeat(handle), range(raw.FPDFFormObj_CountObjects(handle))
            )
            yield from _leaves(children, inner.multiply(matrix) if matrix else inner, depth + 1)
