"""Tells an image's format from its first bytes."""

import re

# Camera raw of any make. Many are told from TIFF only by their names.
RAW = "raw"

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


def format_of(head: bytes) -> str | None:
    match = _SIGNATURES.match(head)
    return match.lastgroup if match else None
