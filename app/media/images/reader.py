"""Reads an image as a person would see it: upright, in proportion, and on a ground that shows it."""

import errno
import math
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from tidemill.errors import InputError
from tidemill.media.images import animations, camera_raw, tiff
from tidemill.media.images.signatures import format_of
from tidemill.system.startup import is_own_process

MAX_PIXELS = 120_000_000
# A JPEG can be decoded at half size, in a quarter of the memory. WebP's decoder holds four copies.
_OWN_LIMITS = {"jpeg": 250_000_000, "webp": 60_000_000}

if is_own_process():
    Image.MAX_IMAGE_PIXELS = max(_OWN_LIMITS.values())

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ENDINGS = {"gif": b"\0;", "jpeg": b"\xff\xd9", "jpeg2000": b"\xff\xd9", "png": b"IEND\xaeB`\x82"}
_GROUNDS = (255, 0, 128)
_HEAD_BYTES = 1024


def count_pages(path: Path, *, is_raw: bool = False) -> int:
    """Reads headers only, and refuses a picture that is too large."""
    with opened(path, 1, is_raw) as image:
        return tiff.count_pages(path) if image.format == "TIFF" else len(animations.frames_of(image))


def read_image(path: Path, page: int = 1, shorter: int | None = None, *, is_raw: bool = False) -> Image.Image:
    """With `shorter`, the result may be reduced, but not below a shorter side of that many pixels."""
    with opened(path, page, is_raw) as file:
        stretch = 1.0
        if isinstance(file, TiffImagePlugin.TiffImageFile):
            tiff.check_variety(file)
            stretch = tiff.pixel_height(file)
            _check_size(file.width * file.height * max(stretch, 1 / stretch), "tiff")
        elif page > 1:
            file.seek(animations.frames_of(file)[page - 1])
        enough = min(file.size) // (2 if file.width * file.height > MAX_PIXELS else 1)
        file.draft(None, (min(shorter or enough, enough),) * 2)
        image = _decoded(path, page, file)
        turn = upright_turn(file)
    # Averaging blocks is quick but coarse, so the caller's better filter is left some of the work.
    if shorter and (factor := min(image.size) // (2 * shorter)) > 1:
        image = image.reduce(factor)
    if image.mode in ("LA", "RGBA"):
        image = _on_ground(image)
    if stretch != 1:
        size = round(image.width / min(stretch, 1)), round(image.height * max(stretch, 1))
        image = image.resize(size, Image.Resampling.BICUBIC)
    if turn is not None:
        image = image.transpose(turn)
    return image if image.mode == "RGB" else image.convert("RGB")


def _decoded(path: Path, page: int, file: ImageFile.ImageFile) -> Image.Image:
    if file.format == "JPEG2000" and file.mode in ("LA", "RGB", "RGBA") and _jpeg2000_bits(path) > 8:
        # Pillow rounds the brightest values up past 255, which turns white into black.
        return _deep_colour(path, page)
    is_deep_colour = file.mode == "RGB" and any("RGB;16" in str(tile.args) for tile in file.tile)
    file.load()
    is_cut_off = is_deep_colour and not any(
        count for at, count in enumerate(file.histogram()) if at % 256 >= 64
    )
    return _deep_colour(path, page) if is_cut_off else _in_eight_bits(file)


def _jpeg2000_bits(path: Path) -> int:
    """They follow the height, the width and the number of channels in the header's box."""
    with path.open("rb") as file:
        header = file.read(_HEAD_BYTES).partition(b"ihdr")[2]
    return int.from_bytes(header[10:11]) % 128 + 1


@contextmanager
def opened(path: Path, page: int, is_raw: bool) -> Iterator[ImageFile.ImageFile]:
    with path.open("rb") as file, ExitStack() as more:
        format = "jpeg" if is_raw else format_of(file.read(_HEAD_BYTES)) or "jpeg"
        try:
            source = more.enter_context(tiff.PageFile(path, page)) if format == "tiff" else file
            if is_raw:
                image = camera_raw.preview(file)
            else:
                image = _open_heif(source) if format == "heif" else Image.open(source, formats=[format])
            _check_size(image.width * image.height, format)
            yield image
        except Image.DecompressionBombError:
            _check_size(math.inf, format)
        except (InputError, MemoryError):
            raise
        # Decoders report bad bytes with many types of error.
        except Exception as error:
            # The disk's fault is not the file's. An offset out of range is.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            if not is_raw and _ends_early(path, file, format):
                message = "This file is cut short. Replace it with a whole copy."
                raise InputError("truncated", message) from error
            raise InputError(
                "corrupt", "This image is damaged, or of a rare variety. Save it again as PNG or JPEG."
            ) from error


def _ends_early(path: Path, file: BinaryIO, format: str) -> bool:
    size = file.seek(0, os.SEEK_END)

    def number(at: int, order: Literal["big", "little"]) -> int:
        file.seek(at)
        return int.from_bytes(file.read(4), order)

    if ending := _ENDINGS.get(format):
        file.seek(max(size - len(ending), 0))
        return file.read() != ending
    if format == "webp":
        return number(4, "little") + 8 > size
    if format == "bmp":
        return number(2, "little") > size
    if format == "tiff":
        return tiff.ends_early(path)
    if format == "ppm":
        # Any bytes are sound pixels there, so only their number can be wrong.
        return True
    # HEIF and AVIF are a row of boxes, each of which opens with its length.
    at = 0
    while at < size and (length := number(at, "big")) >= 8:
        at += length
    return at > size


def _open_heif(file: Any) -> ImageFile.ImageFile:
    """Not by registering it with Pillow, which would replace an application's own reader."""
    from pi_heif import HeifImageFile, options

    if is_own_process():
        options.DECODE_THREADS = 1
        options.THUMBNAILS = options.DEPTH_IMAGES = options.AUX_IMAGES = False
    file.seek(0)
    image: ImageFile.ImageFile = HeifImageFile(file)
    return image


def _check_size(pixels: float, format: str) -> None:
    limit = _OWN_LIMITS.get(format, MAX_PIXELS)
    if pixels > limit:
        message = f"This image is past the limit of {limit // 10**6} megapixels. Scale it down or split it."
        raise InputError("too_large", message)


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    """Unlike `ImageOps.exif_transpose`, this does not fail a good picture for its damaged metadata."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):
        return None


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """As L, LA, RGB or RGBA."""
    if image.mode.startswith(("I", "F")):
        return _deep_grey(image)
    grey = image.mode in ("1", "L", "LA")
    mode = ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")
    return image if image.mode == mode else image.convert(mode)


def _deep_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns nearly everything white."""
    import numpy as np

    values = np.asarray(image)
    if values.dtype.itemsize == 2:
        return _top_bits(values)
    levels = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    levels -= min(levels.min(), 0)
    levels *= 255 / (levels.max() or 1)
    return Image.fromarray(levels.round(out=levels).astype(np.uint8))


def _deep_colour(path: Path, page: int) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which may be nearly empty."""
    import cv2
    import numpy as np

    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    _, [values] = cv2.imdecodemulti(np.memmap(path, mode="r"), flags, None, (page - 1, page))
    # Not IMREAD_COLOR_RGB, with which OpenCV 4 misreads a 16-bit TIFF.
    return _top_bits(values[..., ::-1])


def _top_bits(values: Any) -> Image.Image:
    """Scanners and instruments put 8, 10, 12 or 14 bits in the low end of 16."""
    bits = next(bits for bits in range(8, 17, 2) if values.max() < 1 << bits)
    return Image.fromarray((values >> (bits - 8)).astype("uint8"))


def _on_ground(image: Image.Image) -> Image.Image:
    """On white, unless that hides some of the ink; then on black or grey, whichever hides less."""
    alpha = image.getchannel("A")
    inks = image.convert("L").histogram(alpha)
    hidden = {ground: sum(inks[max(ground - 48, 0) : ground + 49]) for ground in _GROUNDS}
    bearable = min(hidden.values()) + sum(inks) / 200
    level = next(ground for ground in _GROUNDS if hidden[ground] <= bearable)
    ground = Image.new("RGB", image.size, (level,) * 3)
    ground.paste(image, mask=alpha)
    return ground
