"""Finds the formulas, doubtful blocks and illegible pages that are worth a second reading."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from tidemill.datatypes.blocks import StoredBlock
from tidemill.datatypes.media_info import Part
from tidemill.datatypes.replacements import lies_in
from tidemill.datatypes.results import Earlier, Output, Segment
from tidemill.media.layout.sheet import Box, around
from tidemill.steps.laid_out_pages import LaidOutPage, laid_out_pages

# How `ocr` says so.
ILLEGIBLE = re.compile(r"(?:One line|(\d+) lines) of print could not be read")

_DOUBTFUL, _SURE = 0.9, 0.95
_LONGEST_LABEL = 8
# In points. A box is lower than its letters, but as wide.
_MARGIN, _SIDE_MARGIN, _FORMULA_GAP = 4, 1, 8
# A word, or an equation's number, is no part of it.
_BESIDE_A_FORMULA = re.compile(r"(?<!\S)[^\W\d_]{4,}[,.:]?(?!\S)|[\u3040-\u9fff]|^\([\d.]+\w?\)$")


class Area(msgspec.Struct):
    """What the first reading found there."""

    kind: Literal["formula", "block", "page"]
    # Lines that a second reading must keep, and those that it may mend.
    sure: list[str]
    doubtful: list[str] = []
    # Of its text, in degrees clockwise.
    rotation: int = 0
    # What OCR said of a page.
    unread: str = ""

    @property
    def lost_lines(self) -> int:
        found = ILLEGIBLE.match(self.unread)
        return int(found[1] or 1) if found else 0


def hard_areas(earlier: Earlier) -> Iterator[tuple[Part, Area]]:
    illegible = {part: one for part, one in earlier["ocr"] if ILLEGIBLE.match(one.unread or "")}
    for part, output in illegible.items():
        yield part, _scanned("page", output, output.segments)
    for page in laid_out_pages(earlier):
        if page.part not in illegible:
            yield from _of_page(page)


def _of_page(page: LaidOutPage) -> Iterator[tuple[Part, Area]]:
    left = [one for one in page.blocks if one["text"]]
    for block in sorted(left, key=lambda one: one["kind"] != "formula"):
        is_formula = block["kind"] == "formula"
        if block not in left or not (is_formula or _is_doubtful(block, page.scanned)):
            continue
        box = _whole_formula(block, left, _FORMULA_GAP * page.point) if is_formula else Box(*block["box"])
        across, down = _SIDE_MARGIN * page.point, _MARGIN * page.point
        part = page.area(Box(box.left - across, box.top - down, box.right + across, box.bottom + down))
        assert part.box
        held = [one for one in page.blocks if one["text"] and lies_in(one["box"], part.box)]
        # Areas that share a block could not both take its place.
        if not all(one in left for one in held) or (is_formula and _is_scrap(box, held, page.blocks)):
            continue
        left = [one for one in left if one not in held]
        if page.scanned:
            lines = [one for one in page.scanned.segments if any(lies_in(one.box, o["box"]) for o in held)]
            yield part, _scanned("formula" if is_formula else "block", page.scanned, lines)
        else:
            yield part, Area("formula", [re.sub("</?su[bp]>", " ", one["text"]) for one in held])


def _is_doubtful(block: StoredBlock, scanned: Output | None) -> bool:
    if not scanned or block["kind"] in ("figure", "furniture"):
        return False
    lines = (one for one in scanned.segments if lies_in(one.box, block["box"]))
    return any(len(one.text) > 3 and (one.confidence or 1) < _DOUBTFUL for one in lines)


def _whole_formula(block: StoredBlock, blocks: Sequence[StoredBlock], gap: float) -> Box:
    """Fractions and limits are laid out as scraps around it."""
    kinds = ("formula", "paragraph", "list_item")
    scraps = [
        Box(*o["box"]) for o in blocks if o["kind"] in kinds and not _BESIDE_A_FORMULA.search(o["text"])
    ]
    box = Box(*block["box"])
    while True:
        reach = Box(box.left - 2 * gap, box.top - gap, box.right + 2 * gap, box.bottom + gap)
        if (wider := around([box, *(one for one in scraps if reach.within(one).area)])) == box:
            return box
        box = wider


def _is_scrap(box: Box, held: Sequence[StoredBlock], blocks: Sequence[StoredBlock]) -> bool:
    """The rest of its formula was laid out with the prose. A model makes something up of such a crop."""
    others = (one for one in blocks if one not in held and len(one["text"]) > _LONGEST_LABEL)
    is_cut = any(box.within(Box(*one["box"])).area for one in others)
    return is_cut or sum(len(one["text"]) for one in held) < 3


def _scanned(kind: Literal["formula", "block", "page"], output: Output, lines: Sequence[Segment]) -> Area:
    sure = [one.text for one in lines if (one.confidence or 1) >= _SURE]
    doubtful = [one.text for one in lines if (one.confidence or 1) < _SURE]
    unread = output.unread if kind == "page" else None
    return Area(kind, sure, doubtful, output.data.get("rotation", 0), unread or "")
