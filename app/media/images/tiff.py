"""What a TIFF has beyond other images: pages, and pixels that are not square."""

import functools
import io
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

from tidemill.errors import InputError

MAX_PAGES = 10_000
# Bits of NewSubfileType: a smaller copy of another page, or its mask.
_NO_PAGE = 0b101


class _Layout(NamedTuple):
    header: bytes
    # Where each page's tags are. If the file is cut, the last entry is the first page that is lost.
    pages: list[int]
    ends_early: bool


def count_pages(path: Path) -> int:
    return len(_layout(path).pages)


def ends_early(path: Path) -> bool:
    return _layout(path).ends_early


class PageFile(io.FileIO):
    """The file, with a header that points at one page. Seeking would walk there anew for every page."""

    def __init__(self, path: Path, page: int) -> None:
        header, pages, _ = _layout(path)
        half = len(header) // 2
        self._header = header[:half] + pages[page - 1].to_bytes(
            half, "little" if header[:2] == b"II" else "big"
        )
        super().__init__(path)

    def read(self, size: int | None = -1) -> bytes:
        start, data = self.tell(), super().read(size)
        patch = self._header[start : start + len(data)]
        return patch + data[len(patch) :]


def pixel_height(page: TiffImageFile) -> float:
    """As a multiple of its width, once upright. A fax has about 2."""
    across, down = (float(page.tag_v2.get(tag, 0)) for tag in (Tag.XResolution, Tag.YResolution))
    ratio = across / down if across > 0 and down > 0 else 1
    # Beyond the range of faxes, the tags are more likely wrong than the pixels.
    if not 1.03 < max(ratio, 1 / ratio) < 4.5:
        return 1
    return 1 / ratio if page.tag_v2.get(Tag.Orientation) in (5, 6, 7, 8) else ratio


def check_variety(page: TiffImageFile) -> None:
    """Pillow would take such planes for ones of 8 bits, and give noise without an error."""
    tags = page.tag_v2
    has_planes = tags.get(Tag.PlanarConfiguration) == 2 and len(page.getbands()) > 1
    if has_planes and tags.get(Tag.Compression, 1) == 1 and max(tags.get(Tag.BitsPerSample, (1,))) > 8:
        raise ValueError("Uncompressed planes of more than 8 bits")


def _layout(path: Path) -> _Layout:
    stat = path.stat()
    return _walk(path, stat.st_size, (stat.st_ino, stat.st_ctime_ns))


@functools.lru_cache(maxsize=8)
def _walk(path: Path, size: int, _version: object) -> _Layout:
    pages: list[int] = []
    seen: set[int] = set()
    cut = False
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        header = file.read(16)
        header = header[: 16 if b"+" in header[2:4] else 8]
        if len(header) not in (8, 16):
            return _Layout(header, [0], True)
        first = at = ImageFileDirectory_v2(header).next
        while at and at not in seen:
            seen.add(at)
            if len(seen) > MAX_PAGES:
                raise InputError(
                    "too_large", f"This file is past the limit of {MAX_PAGES:,} pages. Split it."
                )
            # Pillow only warns of tags that are cut off, and then leaves `next` as it was.
            tags = ImageFileDirectory_v2(header)
            tags.next = -1
            if at < size:
                file.seek(at)
                tags.load(file)
            if tags.next == -1:
                return _Layout(header, [*pages, at], True)
            with suppress(TypeError, ValueError):
                starts = tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets, ())
                lengths = tags.get(Tag.StripByteCounts) or tags.get(Tag.TileByteCounts, ())
                cut |= max(map(sum, zip(starts, lengths, strict=False))) > size
            subfile = tags.get(Tag.NewSubfileType)
            if not (isinstance(subfile, int) and subfile & _NO_PAGE):
                pages.append(at)
            at = tags.next
    return _Layout(header, pages or [first], cut)
