"""Draws the start of a text as a small page, for a document that has no look of its own."""

import re
import textwrap
from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

_COLUMNS, _ROWS = 36, 22
_MARKUP = re.compile(r"^\|[-|: ]+\n|^#+ |[*`]|</?su[bp]>|\]\([^()\s]*\)|!?\[|^\| | \|$", re.MULTILINE)


def page_of(markdown: str, height: int) -> Image.Image:
    """Glyphs are drawn once and then copied, which is many times faster than drawing each line."""
    pitch, margin = max(height // (_ROWS + 2), 1), height // 20
    page = Image.new("L", (round(height / 2**0.5), height), 255)
    lines = (
        piece
        for line in _MARKUP.sub("", markdown).splitlines()
        for piece in (textwrap.wrap(line, _COLUMNS) if len(line) > _COLUMNS else [line])
    )
    for row, line in zip(range(_ROWS), lines, strict=False):
        # Each glyph is stored on its side, so that joining their bytes sets them in a row.
        if strip := b"".join([_glyph(character, pitch) for character in line]):
            sideways = Image.frombytes("L", (pitch, len(strip) // pitch), strip)
            page.paste(sideways.transpose(Image.Transpose.TRANSPOSE), (margin, margin + row * pitch))
    return page


@lru_cache(maxsize=4096)
def _glyph(character: str, pitch: int) -> bytes:
    """Pillow's own font has little more than ASCII. Any other character is a grey mark."""
    font = ImageFont.load_default(max(0.85 * pitch, 1))
    is_known = character.isascii() and character.isprintable()
    width = max(round(font.getlength(character if is_known else "n")), 1)
    image = Image.new("L", (width, pitch), 255)
    if is_known:
        ImageDraw.Draw(image).text((0, 0), character, font=font, fill=0)
    elif not character.isspace():
        ImageDraw.Draw(image).rectangle((0, 0.35 * pitch, max(width - 2, 0), 0.75 * pitch), fill=140)
    return image.transpose(Image.Transpose.TRANSPOSE).tobytes()
