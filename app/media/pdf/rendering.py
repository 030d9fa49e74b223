"""A PDF page, or a part of one, as an array of pixels in the frame in which it is read."""

import math
from typing import Any

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from numpy.typing import NDArray

from tidemill.media.layout.sheet import Box
from tidemill.media.pdf.frame import Frame

_MOST_PIXELS = 4_000_000


def stretched(page: pdfium.PdfPage, frame: Frame, width: int, height: int) -> NDArray[Any]:
    """All of it in BGR, whatever its proportions."""
    return _rendered(page, frame, (width, height), (0, 0, width, height), raw.FPDFBitmap_BGR)


def grey(page: pdfium.PdfPage, frame: Frame, box: Box, scale: float) -> tuple[NDArray[Any], float]:
    """The box, and the pixels for each point that it got, which are fewer if it is vast."""
    scale = min(scale, (_MOST_PIXELS / max(box.area, 1)) ** 0.5)
    size = max(math.ceil(box.width * scale), 1), max(math.ceil(box.height * scale), 1)
    left, top, width, height = (round(one * scale) for one in (-box.left, -box.top, *frame.size))
    return _rendered(page, frame, size, (left, top, width, height), raw.FPDFBitmap_Gray), scale


def _rendered(
    page: pdfium.PdfPage, frame: Frame, size: tuple[int, int], place: tuple[int, ...], format: int
) -> NDArray[Any]:
    bitmap = pdfium.PdfBitmap.new_native(*size, format)
    pixels: NDArray[Any] = bitmap.to_numpy()
    pixels.fill(255)
    raw.FPDF_RenderPageBitmap(bitmap, page, *place, (frame.quarters - page.get_rotation() // 90) % 4, 0)
    return np.array(pixels)
