"""Picks the pictures inside a document that are worth OCR."""

import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from tidemill.datatypes.media_info import Part

# Beside text, a picture is worth OCR from this size on. Without text, the pictures are the document.
_LARGE_PIXELS, _ICON_PIXELS = 300_000, 20_000
_LITTLE_TEXT = 200
_WORD = re.compile(r"[^\W_]")


class Picture(NamedTuple):
    slide: int | None
    data: bytes


def worth_reading(pictures: Sequence[Picture], text: str) -> tuple[list[Part], list[Part]]:
    """Those for OCR, and the same again if they are all that the document has."""
    least = _ICON_PIXELS if len(text.strip()) < _LITTLE_TEXT else _LARGE_PIXELS
    parts = [
        Part(page=picture.slide, picture=number)
        for number, picture in enumerate(pictures, 1)
        if _pixel_count(picture.data) >= least
    ]
    return parts, [] if _WORD.search(text) else parts


def _pixel_count(data: bytes) -> int:
    """A picture that cannot be measured counts as large, so that OCR reports what is wrong with it."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=["BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP"]) as image:
            return image.width * image.height
    except (OSError, ValueError, Image.DecompressionBombError):
        return _LARGE_PIXELS
