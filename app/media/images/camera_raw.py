"""The finished picture that a camera puts in its raw file. The sensor's own data is not developed."""

import io
import mmap
import re
import struct
from contextlib import suppress
from typing import BinaryIO

from PIL import ExifTags, Image, ImageFile

from tidemill.errors import SkippedInput

# Makers point to it in many ways, but all store it as a whole JPEG.
_JPEG = b"\xff\xd8\xff"
# The frames that any decoder reads. Sensor data is in lossless ones.
_FRAMES, _SCAN = (0xC0, 0xC1, 0xC2), 0xDA
_MOST_SEGMENTS = 200
_THUMBNAIL_SIDE = 256
_TIFF_HEADER = re.compile(rb"II(?:[*U]\0|R[OS])|MM(?:\0\*|OR)")
_HEAD_BYTES = 65536
_LONGEST_JPEG = 64 << 20


def preview(file: BinaryIO) -> ImageFile.ImageFile:
    """The largest one, with the camera's orientation in its EXIF."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        best, start, at = (0, 0), 0, -1
        while (at := data.find(_JPEG, at + 1)) >= 0:
            if (size := _size(data, at))[0] * size[1] > best[0] * best[1]:
                best, start = size, at
        if max(best) <= _THUMBNAIL_SIDE:
            raise SkippedInput(
                "unsupported", "This camera raw file holds no preview beyond a thumbnail. Export it as JPEG."
            )
        image = Image.open(io.BytesIO(data[start : start + _LONGEST_JPEG]), formats=["jpeg"])
        if turn := _orientation(data[:_HEAD_BYTES]):
            image.getexif().setdefault(ExifTags.Base.Orientation, turn)
    return image


def _size(data: mmap.mmap, at: int) -> tuple[int, int]:
    at += 2
    with suppress(struct.error):
        for _ in range(_MOST_SEGMENTS):
            mark, kind, length, bits, height, width = struct.unpack_from(">BBHBHH", data, at)
            if mark != 0xFF or kind == _SCAN:
                break
            if kind in _FRAMES and bits == 8:
                return width, height
            at += 2 + length
    return 0, 0


def _orientation(head: bytes) -> int | None:
    """From the first TIFF directory, whose header some makers mark in their own way."""
    if not (header := _TIFF_HEADER.search(head)):
        return None
    tiff, order = head[header.start() :], "<" if header[0].startswith(b"II") else ">"
    with suppress(struct.error):
        [first] = struct.unpack_from(f"{order}I", tiff, 4)
        [count] = struct.unpack_from(f"{order}H", tiff, first)
        entries = (struct.unpack_from(f"{order}H6xH", tiff, first + 2 + 12 * at) for at in range(count))
        return next((int(value) for tag, value in entries if tag == ExifTags.Base.Orientation), None)
    return None
