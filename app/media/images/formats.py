"""Recognises image files."""

import re
from pathlib import Path

from tidemill.datatypes.media_info import MediaInfo

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)
# Each group is named as Pillow names the format.
_SIGNATURES = re.compile(
    rb"""(?P<jpeg>\xff\xd8\xff)
    |(?P<png>\x89PNG\r\n\x1a\n)
    |(?P<gif>GIF8[79]a)
    |(?P<webp>RIFF.{4}WEBP)
    |(?P<tiff>II[*+]\0|MM\0[*+])
    |(?P<bmp>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0)
    |(?P<ppm>P[456]\n(?:\#[^\n]{0,200}\n){0,4}\d+\x20\d+\n)
    |(?P<jpeg2000>\0\0\0\x0cjP\x20\x20\r\n)
    |(?P<avif>.{4}ftyp(?:avi[fs]|m[is]f1(?:.{4}){1,5}avif))
    |(?P<heif>.{4}ftyp(?:hei[cxms]|hev[cxms]|m[is]f1))""",
    re.VERBOSE | re.DOTALL,
)
# These begin as TIFF does, but a TIFF reader finds only their small preview.
_CAMERA_RAW = frozenset({".3fr", ".arw", ".cr2", ".dng", ".erf", ".nef", ".nrw", ".pef", ".sr2", ".srw"})


def format_of(head: bytes) -> str | None:
    match = _SIGNATURES.match(head)
    return match.lastgroup if match else None


def sniff(path: Path, head: bytes, suffix: str) -> MediaInfo | None:
    format = format_of(head)
    if format is None or (format == "tiff" and suffix in _CAMERA_RAW):
        return None
    from tidemill.media.images.reader import count_pages

    return MediaInfo("image", format, pages=count_pages(path))
