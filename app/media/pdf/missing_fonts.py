"""Chinese, Japanese and Korean text whose font is neither in the file nor on this machine.

It leaves no ink here, though its reader sees it.
"""

from collections.abc import Sequence
from ctypes import c_float

import pypdfium2.raw as raw

from tidemill.media.pdf.drawing import Mark

_IDEOGRAPH = ord("一")


def lacks_font(text: Mark) -> bool:
    font, width = raw.FPDFTextObj_GetFont(text.handle), c_float()
    if raw.FPDFFont_GetIsEmbedded(font) or not raw.FPDFFont_GetGlyphWidth(font, _IDEOGRAPH, 1, width):
        return False
    return width.value == 1 and not raw.FPDFFont_GetGlyphPath(font, _IDEOGRAPH, 1)


def widen_undrawn(texts: Sequence[Mark]) -> bool:
    """PDFium gives no text of an object without width, so a stroke lends it some. True if any needed it."""
    undrawn = [text for text in texts if not text.box.area and lacks_font(text)]
    for text in undrawn:
        mode = raw.FPDFTextObj_GetTextRenderMode(text.handle)
        raw.FPDFTextObj_SetTextRenderMode(text.handle, raw.FPDF_TEXTRENDERMODE_STROKE)
        raw.FPDFPageObj_SetStrokeWidth(text.handle, 1)
        # This is when its bounds are worked out.
        raw.FPDFPageObj_Transform(text.handle, 1, 0, 0, 1, 0, 0)
        raw.FPDFTextObj_SetTextRenderMode(text.handle, mode)
    return bool(undrawn)
