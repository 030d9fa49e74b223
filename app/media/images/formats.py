"""Recognises image files."""

import re
from pathlib import Path

from tidemill.datatypes.media_info import MediaInfo
from tidemill.media.images.signatures import RAW, format_of

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)
# These begin as TIFF does, but a TIFF reader finds only their thumbnail.
_RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".dng", ".erf", ".iiq", ".nef", ".nrw", ".pef", ".sr2", ".srw"}
)
# Canon's two, Fujifilm's, Olympus's, Panasonic's and Sigma's.
_RAW_SIGNATURE = re.compile(
    rb"II\*\0.{4}CR\x02|.{4}ftypcrx |FUJIFILMCCD-RAW |IIR[OS]\x08\0|MMOR\0\0|IIU\0.\0\0\0|FOVb.\0", re.DOTALL
)


def sniff(path: Path, head: bytes, suffix: str) -> MediaInfo | None:
    format = format_of(head)
    if _RAW_SIGNATURE.match(head) or (format == "tiff" and suffix in _RAW_SUFFIXES):
        format = RAW
    if format is None:
        return None
    from tidemill.media.images.reader import count_pages

    return MediaInfo("image", format, pages=count_pages(path, is_raw=format == RAW))
