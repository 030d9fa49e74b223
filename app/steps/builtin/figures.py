"""Cuts the figures of PDFs and scans out as pictures, each with its caption."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from tidemill.datatypes.blocks import StoredBlock
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.media.layout.sheet import Box, around
from tidemill.steps.base import Artifact, Earlier, File, Input, NoParams, Output, Requirement, Step
from tidemill.steps.laid_out_pages import LaidOutPage, laid_out_pages

if TYPE_CHECKING:
    from PIL.Image import Image

# In points. A thinner figure is a banner or an icon.
_LEAST_SIDE, _MARGIN, _CAPTION_GAP, _LARGEST_LOGO = 36, 3, 40, 150
# More characters than this of the page's own text make a picture a backdrop.
_MOST_TEXT_ON_IT = 80
_OF_A_TABLE = re.compile(r"\W*(?:tab|listing|[表표])", re.IGNORECASE)
_PAGES_TO_A_TWIN = 2
# In grey levels. Two scans of one logo differ by noise and by their cuts.
_BLANK, _SAME, _SAME_IN_SCANS = 16, 4, 64


class _Figure(NamedTuple):
    page: LaidOutPage
    box: Box
    caption: str | None

    @property
    def part(self) -> Part:
        return self.page.area(self.box.grown(_MARGIN * self.page.point))


class _Found(msgspec.Struct):
    caption: str | None
    # The same place on nearby pages, where a logo would be again.
    twins: list[Part]


class Figures(Step[NoParams, None, None]):
    kinds = frozenset({"document", "image"})

    def requires(self, named: Sequence[str]) -> Sequence[Requirement]:
        return [Requirement("parse"), Requirement("ocr")]

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        pages = [list(_figures(page)) for page in laid_out_pages(earlier)]
        inputs = []
        for at, figures in enumerate(pages):
            near = pages[max(at - _PAGES_TO_A_TWIN, 0) : at] + pages[at + 1 : at + 1 + _PAGES_TO_A_TWIN]
            for one in figures:
                twins = [other.part for others in near for other in others if _may_repeat(one, other)]
                inputs.append(
                    Input(one.part, before=msgspec.json.encode(_Found(one.caption, twins)).decode())
                )
        return inputs

    def prepare(self, input: Input, file: File | None) -> Output:
        from PIL.PngImagePlugin import PngInfo

        from tidemill.media.pixels import pixels

        assert file
        found = msgspec.json.decode(input.before, type=_Found)
        picture = pixels(file.path, file.shape, input.part)
        twins = (pixels(file.path, file.shape, twin) for twin in found.twins)
        most = _SAME_IN_SCANS if input.part.in_pixels else _SAME
        if _is_blank(picture) or any(_difference(picture, twin) <= most for twin in twins):
            return Output()
        picture.info, notes = {}, PngInfo()
        if found.caption:
            notes.add_itxt("Description", found.caption)
        picture.save(saved := io.BytesIO(), "PNG", pnginfo=notes, compress_level=3)
        data = {"caption": found.caption, "width": picture.width, "height": picture.height}
        return Output(artifact=Artifact(saved.getvalue(), ".png"), data=data)


def _figures(page: LaidOutPage) -> Iterator[_Figure]:
    texts = [one for one in page.blocks if one["kind"] != "figure"]
    boxes = [
        box
        for box in dict.fromkeys(Box(*one["box"]) for one in page.blocks if one["kind"] == "figure")
        if min(box.width, box.height) >= _LEAST_SIDE * page.point
        and sum(len(one["text"]) for one in texts if box.holds(Box(*one["box"])) and one["kind"] != "caption")
        <= _MOST_TEXT_ON_IT
    ]
    boxes = [box for box in boxes if not any(o.area > box.area and _share(box, o) > 0.9 for o in boxes)]
    captions = _captions(boxes, texts, _CAPTION_GAP * page.point)
    for box in boxes:
        if caption := captions.get(box):
            # Such as an axis's title.
            under = (Box(*one["box"]) for one in texts if one["kind"] == "paragraph")
            labels = [one for one in under if _gap(box, one) < _gap(box, Box(*caption["box"])) < float("inf")]
            yield _Figure(page, around([box, *labels]), " ".join(caption["text"].split()))
        else:
            yield _Figure(page, box, None)


def _captions(boxes: Sequence[Box], texts: Sequence[StoredBlock], reach: float) -> dict[Box, StoredBlock]:
    """A caption is of the figures that it stands under, or else of those that it stands over."""
    own = [one for one in texts if one["kind"] == "caption" and not _OF_A_TABLE.match(one["text"])]
    free = {Box(*one["box"]): one for one in own}
    found: dict[Box, StoredBlock] = {}
    for is_under in (True, False):
        gaps = ((_gap(box, at) if is_under else _gap(at, box), box, at) for box in boxes for at in free)
        taken = set()
        for gap, box, at in sorted(gaps):
            if gap < reach and box not in found:
                found[box] = free[at]
                taken.add(at)
        free = {at: one for at, one in free.items() if at not in taken}
    # The upper panels of a figure.
    for box in sorted(boxes, key=lambda box: -box.top):
        if box not in found and (lower := [one for one in found if _gap(box, one) < reach]):
            found[box] = found[lower[0]]
    return found


def _gap(upper: Box, lower: Box) -> float:
    """Endless unless one stands over the other."""
    is_over = upper.within(lower).width > 0 and upper.top < lower.top and upper.bottom < lower.bottom + 1
    return max(lower.top - upper.bottom, 0) if is_over else float("inf")


def _share(box: Box, other: Box) -> float:
    return box.within(other).area / box.area


def _may_repeat(one: _Figure, other: _Figure) -> bool:
    """Scans are compared too roughly to tell two charts apart."""
    is_comparable = not one.page.scanned or one.box.area < (_LARGEST_LOGO * one.page.point) ** 2
    shared = min(_share(one.box, other.box), _share(other.box, one.box))
    return is_comparable and not one.caption and shared > 0.7


def _is_blank(picture: "Image") -> bool:
    """Within its margin, and averaged so that a scan's noise is nothing."""
    from PIL import ImageOps, ImageStat

    inner = ImageOps.crop(picture, min(picture.size) // 10).reduce(2)
    return all(high - low < _BLANK for low, high in ImageStat.Stat(inner).extrema)


def _difference(picture: "Image", other: "Image") -> int:
    from PIL import ImageChops, ImageStat

    apart = ImageChops.difference(picture.resize((24, 24)), other.resize((24, 24)))
    return max(high for _, high in ImageStat.Stat(apart).extrema)
