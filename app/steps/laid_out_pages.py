"""The pages that `parse` and `ocr` laid out, for the steps that look at areas of them again."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from tidemill.datatypes.blocks import StoredBlock
from tidemill.datatypes.media_info import Part
from tidemill.datatypes.results import Earlier, Output
from tidemill.media.layout.document import has_blocks
from tidemill.media.layout.sheet import Box

_A4_POINTS = 842
_LEAST_TEXT_OF_A_SCAN = 80


class LaidOutPage(NamedTuple):
    part: Part
    blocks: Sequence[StoredBlock]
    # What OCR gave, if it is a scan.
    scanned: Output | None = None

    @property
    def point(self) -> float:
        """In the unit of its boxes. A scan is taken to be a sheet of paper."""
        if not self.scanned:
            return 1
        return float(max(self.scanned.data["width"], self.scanned.data["height"]) / _A4_POINTS)

    def area(self, box: Box) -> Part:
        left, top, right, bottom = (max(round(edge), 0) for edge in box)
        return replace(self.part, box=(left, top, right, bottom), in_pixels=bool(self.scanned))


def laid_out_pages(earlier: Earlier) -> list[LaidOutPage]:
    """Typed and scanned ones, in order. An illustration is no page."""
    return sorted(_pages(earlier), key=lambda one: one.part.page or 0)


def _pages(earlier: Earlier) -> Iterator[LaidOutPage]:
    # Where it fills a page that has text of its own, a picture with hardly any is a figure all the same.
    scans = {
        part: output
        for part, output in filter(has_blocks, earlier["ocr"])
        if not part.illustration and not (part.picture and len(output.text or "") < _LEAST_TEXT_OF_A_SCAN)
    }
    for _, output in filter(has_blocks, earlier["parse"]):
        for page, blocks in groupby(output.data["blocks"], lambda block: block.get("page")):
            own = [o for o in blocks if "picture" not in o or Part(page, picture=o["picture"]) not in scans]
            yield LaidOutPage(Part(page), own)
    yield from (LaidOutPage(part, output.data["blocks"], output) for part, output in scans.items())
