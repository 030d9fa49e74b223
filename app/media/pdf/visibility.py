"""Leaves out text that a PDF page does not show. It is rendered only where its objects raise a doubt."""

from collections.abc import Sequence
from ctypes import c_float, c_ulong
from itertools import compress, filterfalse
from typing import Any

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from numpy.typing import NDArray

from tidemill.media.layout.sheet import Box, around
from tidemill.media.pdf.drawing import Drawing, Mark
from tidemill.media.pdf.glyphs import Glyphs, address_of
from tidemill.media.pdf.missing_fonts import lacks_font
from tidemill.media.pdf.rendering import grey

_SCALE = 1.5
# In levels of 255.
_FAINTEST, _SCANNED_INK = 8, 50
_FEWEST_LETTERS = 15
_MOST_COMPARED = 4_000_000


def shown_glyphs(page: pdfium.PdfPage, drawing: Drawing, glyphs: Glyphs) -> tuple[Glyphs, bool]:
    """Those that leave ink, and whether they include a scan's own OCR layer, which leaves none."""
    if not drawing.texts or not glyphs.runs:
        return glyphs, False
    runs = {run.handle: run for run in glyphs.runs}
    texts = [mark for mark in drawing.texts if address_of(mark.handle) in runs]
    own = [runs[address_of(mark.handle)] for mark in texts]
    scans = [raster for raster in drawing.rasters if raster.box.area > 0.5 * drawing.box.area]
    layer = [
        mark
        for mark, run in zip(texts, own, strict=True)
        if not (run.is_painted and run.colour[3]) or any(mark.order < scan.order for scan in scans)
    ]
    is_doubtful = _are_doubtful(texts, np.array([run.colour[:3] for run in own]).reshape(-1, 3), drawing)
    doubtful = [*layer, *filterfalse(lacks_font, compress(texts, is_doubtful))]
    if not doubtful:
        return glyphs, False
    area = around(mark.box for mark in doubtful).grown(2).within(drawing.box)
    boxes = drawing.frame.boxes(glyphs.boxes.astype(float))
    whole, scale = grey(page, drawing.frame, area, _SCALE)
    drawing.hide(doubtful)
    changed = np.abs(whole.astype(np.int16) - grey(page, drawing.frame, area, _SCALE)[0]) > _FAINTEST
    drawing.hide(doubtful, False)
    suspects = glyphs.of_runs({address_of(mark.handle) for mark in doubtful}) & (glyphs.codes > 32)
    hidden = suspects & ~_mostly(_have_any(changed, boxes, area, scale), glyphs)
    unseen = hidden & glyphs.of_runs({address_of(mark.handle) for mark in layer})
    is_layer = bool(unseen.any()) and _matches_ink(page, drawing, boxes[unseen])
    return glyphs.only(~(hidden & ~unseen if is_layer else hidden)), is_layer


def _are_doubtful(texts: Sequence[Mark], colours: NDArray[Any], drawing: Drawing) -> NDArray[np.bool_]:
    """Text that is clipped, in a layer, painted over, or in the colour of its ground."""
    clips = (raw.FPDFPageObj_GetClipPath(mark.handle) for mark in texts)
    doubtful: NDArray[np.bool_] = np.array([raw.FPDFClipPath_CountPaths(clip) > 0 for clip in clips], bool)
    doubtful |= np.array([_is_optional(mark) for mark in texts], bool)
    # A picture's colour is not known, so nothing counts as the same.
    covers: list[tuple[Mark, tuple[int, ...]]] = [(mark, (-255, -255, -255)) for mark in drawing.images]
    covers += [(path.mark, path.fill[:3]) for path in drawing.paths if path.fill]
    covers += [(o.mark, (-255, -255, -255)) for o in drawing.paths if o.is_stroked and _is_broad(o.mark)]
    covers = [(mark, colour) for mark, colour in covers if min(mark.box.width, mark.box.height) > 4]
    covers = sorted(covers, key=lambda one: -one[0].box.area)[: _MOST_COMPARED // max(len(texts), 1)]
    grounds = np.full(colours.shape, 255)
    if covers and texts:
        own, others = np.array([mark.box for mark in texts])[:, None], np.array([o.box for o, _ in covers])
        shared = np.minimum(own[..., 2:], others[:, 2:]) - np.maximum(own[..., :2], others[:, :2])
        overlaps = (shared[..., 0] > 2) & (shared[..., 1] > 0.6 * (own[..., 3] - own[..., 1]))
        turns = np.array([mark.order for mark, _ in covers])
        is_later = turns > np.array([mark.order for mark in texts])[:, None]
        doubtful |= (overlaps & is_later).any(axis=1)
        nearest = np.where(overlaps, turns, -1).argmax(axis=1)
        grounds = np.where(overlaps.any(axis=1)[:, None], np.array([o for _, o in covers])[nearest], 255)
    is_alike: NDArray[np.bool_] = np.abs(colours - grounds).max(axis=1, initial=0) < 2 * _FAINTEST
    return doubtful | is_alike


def _is_broad(stroke: Mark) -> bool:
    width = c_float()
    return bool(raw.FPDFPageObj_GetStrokeWidth(stroke.handle, width)) and width.value > 4


def _is_optional(text: Mark) -> bool:
    """Whether it is in a layer, which may be switched off."""
    for at in range(raw.FPDFPageObj_CountMarks(text.handle)):
        name, size = (raw.FPDF_WCHAR * 3)(), c_ulong()
        raw.FPDFPageObjMark_GetName(raw.FPDFPageObj_GetMark(text.handle, at), name, 6, size)
        if bytes(name) == "OC\0".encode("utf-16-le"):
            return True
    return False


def _have_any(mask: NDArray[Any], boxes: NDArray[Any], area: Box, scale: float) -> NDArray[np.bool_]:
    """Within the middle of each box, since its neighbours' ink reaches its edges."""
    sums = np.pad(mask.cumsum(axis=0, dtype=np.int32).cumsum(axis=1), ((1, 0), (1, 0)))
    inset = (boxes[:, 2:] - boxes[:, :2]) * 0.15
    start = np.floor((boxes[:, :2] + inset - area[:2]) * scale).astype(int).clip(0, mask.shape[::-1])
    end = np.ceil((boxes[:, 2:] - inset - area[:2]) * scale).astype(int).clip(0, mask.shape[::-1])
    (left, top), (right, bottom) = start.T, end.T
    have: NDArray[np.bool_] = (
        sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] > 0
    )
    return have


def _mostly(shown: NDArray[np.bool_], glyphs: Glyphs) -> NDArray[np.bool_]:
    """A word that hardly shows goes whole. In another, a faint sign stays, but no hidden stretch."""
    inked = glyphs.codes > 32
    words = np.cumsum(~inked | (np.diff(glyphs.owners, prepend=-1) != 0))
    mostly = (3 * np.bincount(words, shown & inked) > np.bincount(words, inked))[words]
    hidden = ~shown & inked & ~np.isin(glyphs.codes, [ord(sign) for sign in ".,_-'"])
    kept: NDArray[np.bool_] = mostly & ~(hidden & (np.roll(hidden, 1) | np.roll(hidden, -1)))
    return kept


def has_print(page: pdfium.PdfPage, drawing: Drawing, area: Box, known: NDArray[Any] | None = None) -> bool:
    """Whether the area shows rows of letters that are no text of the page, outside the `known` boxes."""
    from tidemill.media.images.ink import in_words, ink_of

    drawing.hide(drawing.texts)
    pixels, scale = grey(page, drawing.frame, area, 2)
    drawing.hide(drawing.texts, False)
    marks = ink_of(pixels).marks
    if known is None:
        return len(in_words(marks)) >= _FEWEST_LETTERS
    is_known = np.zeros(pixels.shape, bool)
    for left, top, right, bottom in ((known + np.array([-4, -4, 4, 4])) * scale).clip(0).astype(int).tolist():
        is_known[top:bottom, left:right] = True
    x, y = ((marks[:, :2] + marks[:, 2:]) // 2).astype(int).T
    return len(in_words(marks[~is_known[y, x]])) >= max(_FEWEST_LETTERS, min(0.2 * len(marks), 400))


def _matches_ink(page: pdfium.PdfPage, drawing: Drawing, boxes: NDArray[Any]) -> bool:
    """Whether most of these characters lie on scanned or drawn print, and leave little of it unread."""
    drawing.hide(drawing.texts)
    pixels, scale = grey(page, drawing.frame, drawing.box, 1)
    drawing.hide(drawing.texts, False)
    strokes = np.abs(np.diff(pixels.astype(np.int16), axis=1, prepend=pixels[:, :1])) > _SCANNED_INK
    is_on_print = _have_any(strokes, boxes + np.array([-2, -2, 2, 2]), drawing.box, scale).mean() >= 0.5
    return bool(is_on_print) and not has_print(page, drawing, drawing.box, boxes)
