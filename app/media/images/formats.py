"""Recognises image files."""

from pathlib import Path

from tidemill.datatypes.media_info import MediaInfo
from tidemill.media.images.signatures import format_of

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)
# These begin as TIFF does, but a TIFF reader finds only their small preview.
_CAMERA_RAW = frozenset({".3fr", ".arw", ".cr2", ".dng", ".erf", ".nef", ".nrw", ".pef", ".sr2", ".srw"})


def sniff(path: Path, head: bytes, suffix: str) -> MediaInfo | None:
    format = format_of(head)
    if format is None or (format == "tiff" and suffix in _CAMERA_RAW):
        return None
    from tidemill.media.images.reader import count_pages

    return MediaInfo("image", format, pages=count_pages(path))
