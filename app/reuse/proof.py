"""Proves that one picture is a copy of another, by making the copy again.

The original is scaled to the copy's size and saved as the copy was. Only if that gives every pixel of the
copy is it proven. No difference is tolerated, so no threshold can hide a changed digit: whatever the copy
shows, it has from the original.
"""

import functools
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np
from PIL import ExifTags, Image, ImageChops, JpegImagePlugin

from tidemill.datatypes.results import File
from tidemill.media.images.reader import MAX_PIXELS, read_image
from tidemill.media.images.signatures import RAW
from tidemill.reuse import webp
from tidemill.reuse.scaling import Floats, Size, likeliest_filters, scaled
from tidemill.store.queries.copies import Evidence
from tidemill.system import activity

LOSSY_FORMATS = ("jpeg", "webp")
# A smaller or coarser copy could have lost the one mark that tells its real original from this one.
_LEAST_SCALE = 0.5
_LEAST_WEBP_QUALITY = 50
# Of the table for brightness at JPEG quality 50.
_MOST_MEAN_STEP = 58

# A proof holds several copies of the picture in memory.
_MOST_PIXELS = 52_000_000
_MOST_FILTERS = 3
_MOST_WEBP_TRIALS = 3
# In grey levels over five pixels square. Only saves the time of a trial that would fail.
_BEYOND_WEBP_NOISE = 24

# From upright to the way a file with this EXIF orientation holds its pixels.
_AS_STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


class Picture(NamedTuple):
    """One page of an image file."""

    file: File
    page: int = 1


class _Saving(msgspec.Struct):
    """How a copy was saved, as its header tells."""

    turn: Image.Transpose | None = None
    # Pillow's options for a JPEG, or the quantisers of a lossy WebP.
    jpeg: dict[str, Any] | None = None
    webp: list[int] | None = None


def could_shrink_to(original: Size, copy: Size) -> bool:
    """Whether one scale, from a half to 1, gives both sides to within their rounding."""
    least = max((after - 1) / before for before, after in zip(original, copy, strict=True))
    most = min((after + 1) / before for before, after in zip(original, copy, strict=True))
    return copy[0] <= original[0] and copy[1] <= original[1] and max(least, _LEAST_SCALE) <= most


def prove(original: Picture, copy: Picture) -> Evidence | None:
    """None is no verdict: they may differ, or the copy was made in a way that is not known here."""
    if _is_read_in_part(original.file) or _is_read_in_part(copy.file):
        return None
    before, after = (read_image(one.file.path, one.page) for one in (original, copy))
    if not could_shrink_to(before.size, after.size) or before.width * before.height > _MOST_PIXELS:
        return None
    evidence = functools.partial(
        Evidence, size=after.size, scale=round(max(after.size) / max(before.size), 3)
    )
    if _are_equal(before, after):
        return Evidence("same pixels")
    saving = _saving_of(copy.file)
    if saving is None:
        return None
    if saving.turn is not None:
        before, after = before.transpose(saving.turn), after.transpose(saving.turn)
    trials = None if saving.webp is None else _WebpTrials(after, saving.webp)
    for filter, image in _scalings(before, after, saving):
        activity.tick()
        if saving.jpeg:
            if _are_equal(_decoded(_saved(image, "JPEG", **saving.jpeg)), after):
                return evidence("made again", filter=filter, compression="JPEG")
        elif trials:
            if trials.remake(image):
                return evidence("made again", filter=filter, compression="WebP")
            if trials.are_spent:
                break
        elif _are_equal(image, after):
            return evidence("made again", filter=filter)
    return None


def _is_read_in_part(file: File) -> bool:
    """A raw file is read by its preview, and a huge JPEG at half size."""
    if file.shape.format != "jpeg":
        return file.shape.format == RAW
    with JpegImagePlugin.JpegImageFile(file.path) as image:
        return image.width * image.height > MAX_PIXELS


def _saving_of(file: File) -> _Saving | None:
    """None if it was compressed too hard to be trusted."""
    if file.shape.format not in LOSSY_FORMATS:
        return _Saving()
    with Image.open(file.path, formats=[file.shape.format]) as image:
        turn = _AS_STORED.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        if not isinstance(image, JpegImagePlugin.JpegImageFile):
            return _Saving(turn, webp=webp.quantisers(file.path.read_bytes()))
        tables = [image.quantization[table] for *_, table in image.layer]
        options = {"qtables": tables, "subsampling": JpegImagePlugin.get_sampling(image)}
        return _Saving(turn, options) if np.mean(tables[0]) <= _MOST_MEAN_STEP else None


def _scalings(
    before: Image.Image, after: Image.Image, saving: _Saving
) -> Iterator[tuple[str | None, Image.Image]]:
    if before.size == after.size:
        yield None, before
        return
    misfit = functools.partial(_jpeg_misfit, saving.jpeg["qtables"][0]) if saving.jpeg else _blurred_misfit
    grey = _as_grey(before)
    for filter in likeliest_filters(before, after, misfit)[:_MOST_FILTERS]:
        # Grey is a third of the work, but OpenCV rounds one channel otherwise than three.
        if not grey or filter.startswith("OpenCV"):
            yield filter, scaled(before, after.size, filter)
        if grey:
            yield filter, scaled(grey, after.size, filter).convert("RGB")


def _jpeg_misfit(table: list[int], expected: Floats, seen: Floats) -> float:
    window = Image.fromarray(expected.round().astype(np.uint8))
    with Image.open(io.BytesIO(_saved(window, "JPEG", qtables=[table]))) as saved:
        return float(np.abs(np.asarray(saved, np.float32) - seen).mean())


def _blurred_misfit(expected: Floats, seen: Floats) -> float:
    """Compression takes away fine detail and some contrast, which would favour the softest filter."""
    one, other = (cv2.GaussianBlur(window, (0, 0), 0.7) for window in (expected, seen))
    return -float(cv2.matchTemplate(one, other, cv2.TM_CCOEFF_NORMED)[0, 0])


class _WebpTrials:
    """Saving a WebP is slow and its header does not state the quality, so trials are few and aimed."""

    def __init__(self, copy: Image.Image, quantisers: list[int]) -> None:
        self._copy, self._quantisers = copy, quantisers
        self._qualities = webp.qualities(quantisers, _LEAST_WEBP_QUALITY)
        self._left = _MOST_WEBP_TRIALS
        self._last: Image.Image | None = None

    @property
    def are_spent(self) -> bool:
        return not (self._left and self._qualities)

    def remake(self, image: Image.Image) -> bool:
        if self._last and _are_equal(image, self._last):
            return False
        self._last = image
        difference = np.asarray(image.convert("L"), np.int16) - np.asarray(self._copy.convert("L"))
        if cv2.norm(cv2.blur(difference, (5, 5)), cv2.NORM_INF) > _BEYOND_WEBP_NOISE:
            return False
        while not self.are_spent:
            self._left -= 1
            quality = self._qualities[0]
            saved = _saved(image, "WEBP", quality=quality)
            found = webp.quantisers(saved) or []
            if found == self._quantisers:
                return _are_equal(_decoded(saved), self._copy)
            steps = [got - wanted for got, wanted in zip(found, self._quantisers, strict=False)]
            # Another quality moves all segments one way, and only a little if the picture is the right one.
            if not steps or min(steps) < 0 < max(steps) or max(steps) - min(steps) > 2:
                return False
            self._qualities = [one for one in self._qualities if (one - quality) * sum(steps) > 0]
        return False


def _as_grey(image: Image.Image) -> Image.Image | None:
    red, green, blue = image.split()
    return green if _are_equal(red, green) and _are_equal(green, blue) else None


def _saved(image: Image.Image, format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def _decoded(data: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(data))
    return image if image.mode == "RGB" else image.convert("RGB")


def _are_equal(one: Image.Image, other: Image.Image) -> bool:
    return one.size == other.size and ImageChops.difference(one, other).getbbox() is None
