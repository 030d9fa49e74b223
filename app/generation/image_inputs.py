"""Makes an image as small as a model can use, while the print of a document stays legible."""

import functools
import io
import math
from pathlib import Path

from PIL import Image, ImageStat

from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.datatypes.model_ref import ModelRef
from tidemill.generation.messages import Picture
from tidemill.media.pixels import pixels

# A page's print needs about this many pixels across, as a share of the limit. That is 105 dpi on A4.
_PAGE_WIDTH = 0.85
# Just little enough that a 12-megapixel JPEG is decoded at a quarter of its size, in far less time.
_PHOTO_WIDTH = 0.73
# A long receipt may be this many times the limit in length.
_LONGEST_PAGE = 4
_PHOTO_QUALITIES = (85, 75, 60)
# Print survives coarse compression better than it does shrinking.
_PAGE_QUALITIES = (85, 70, 55, 40, 30)
_SHRINKING = 0.85
_GLANCE = 256


def picture_of(path: Path, shape: MediaInfo, part: Part, model: ModelRef) -> Picture:
    """An image, a page or a frame: upright, on white, and with none of the file's metadata."""
    width = round(model.image_pixels * _PAGE_WIDTH)
    if shape.kind == "document":
        return fitted(pixels(path, shape, part, shorter=width), model, is_page=True)
    image = pixels(path, shape, part, shorter=round(model.image_pixels * _PHOTO_WIDTH))
    is_page = looks_like_a_page(image)
    if is_page and min(image.size) < width:
        image = pixels(path, shape, part, shorter=width)
    return fitted(image, model, is_page=is_page)


def fitted(image: Image.Image, model: ModelRef, *, is_page: bool | None = None) -> Picture:
    """`image` is in RGB. It is never enlarged."""
    is_page = looks_like_a_page(image) if is_page is None else is_page
    side = model.image_pixels
    scale = side / max(image.size)
    if is_page:
        scale = max(scale, min(side * _PAGE_WIDTH / min(image.size), scale * _LONGEST_PAGE))
    scale = min(scale, 1)
    while True:
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        smaller = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
        for quality in _PAGE_QUALITIES if is_page else _PHOTO_QUALITIES:
            if len(data := _jpeg(smaller, quality)) <= model.image_bytes:
                return Picture(data, "image/jpeg", *size)
        scale *= min(_SHRINKING, math.sqrt(model.image_bytes / len(data)))


def looks_like_a_page(image: Image.Image) -> bool:
    """Whether most of its middle is one colourless tone, as paper and screens are."""
    left, top = image.width // 6, image.height // 6
    box = left, top, image.width - left, image.height - top
    glance = image.resize((_GLANCE, _GLANCE), Image.Resampling.NEAREST, box)
    tones = glance.convert("L").histogram()
    ground = max(sum(tones[level : level + 64]) for level in range(0, 193, 8))
    red, green, blue = ImageStat.Stat(glance).median
    return ground > 0.7 * _GLANCE**2 and max(red, green, blue) - min(red, green, blue) < 48


@functools.cache
def blank() -> Picture:
    return Picture(_jpeg(Image.new("RGB", (64, 64), "white"), 50), "image/jpeg", 64, 64)


def _jpeg(image: Image.Image, quality: int) -> bytes:
    saved = io.BytesIO()
    image.info.clear()
    image.save(saved, "JPEG", quality=quality, optimize=True)
    return saved.getvalue()
