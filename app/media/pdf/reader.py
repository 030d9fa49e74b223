"""PDF pages as blocks and Markdown, and what on them is left for OCR."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pypdfium2 as pdfium

from tidemill.datatypes.blocks import StoredBlock
from tidemill.datatypes.media_info import Part
from tidemill.errors import InputError
from tidemill.media.base import READ_TO_THE_CUT, Page, Reading
from tidemill.media.layout.markdown import add_spans, markdown_of
from tidemill.media.layout.pages import laid_out, needs_model, stored
from tidemill.media.layout.sheet import Block, Box, LayoutModel, Sheet
from tidemill.media.pdf import document as pdf
from tidemill.media.pdf.annotations import annotated_page
from tidemill.media.pdf.outline import outline_of
from tidemill.media.pdf.page import Survey, survey
from tidemill.media.pdf.rendering import stretched
from tidemill.media.text.encoding import clean
from tidemill.system import activity

# A picture that fills this much of a page, beside no more text than a stamp has, is a scan.
_SCAN_SHARE, _STAMP_SHARE = 0.6, 0.015


def read(path: Path, first: int, last: int, model: Callable[[], LayoutModel]) -> Reading:
    surveys: dict[int, Survey] = {}
    comments: dict[int, list[str]] = {}
    broken: list[int] = []
    with pdf.opened(path) as document:
        is_last = last == len(document)
        outline = outline_of(document)
        for number in range(first, last + 1):
            activity.tick()
            try:
                surveys[number], comments[number] = _surveyed(document, number, model)
                surveys[number].sheet.outline |= outline[number]
            except pdfium.PdfiumError:
                broken.append(number)
    is_cut = (is_last or bool(broken)) and pdf.is_cut_short(path)
    unread = READ_TO_THE_CUT if is_cut else None
    if broken:
        cause = "is truncated" if is_cut else "is damaged"
        named = f"page{'s' * (len(broken) > 1)} {', '.join(map(str, broken))}"
        unread = f"This PDF {cause}: {named} could not be read. Replace it with a whole copy."
        if not surveys:
            raise InputError("truncated" if is_cut else "corrupt", unread)

    pages: list[Page] = []
    for_ocr: list[Part] = []
    layouts = laid_out([one.sheet for one in surveys.values()])
    for (number, one), layout in zip(surveys.items(), layouts, strict=True):
        if one.sheet.lines:
            places = enumerate(one.pictures, 1)
            for_ocr += [
                Part(number, picture=at, illustration=not _is_scan(box, one.sheet)) for at, box in places
            ]
        elif not one.is_blank:
            for_ocr.append(Part(number))
        if blocks := _blocks(one, layout.blocks if one.sheet.lines else [], comments[number]):
            pages.append(Page(markdown_of(blocks), number, blocks))
    return Reading(pages, for_ocr, unread, [part for part in for_ocr if not part.illustration])


def _surveyed(
    document: pdfium.PdfDocument, number: int, model: Callable[[], LayoutModel]
) -> tuple[Survey, list[str]]:
    annotated = annotated_page(document, number)
    with closing(annotated.page) as page:
        found, _ = survey(annotated)
        sheet = found.sheet
        if found.is_blank:
            pdf.check_streams(document, number)
        elif needs_model(sheet):
            sheet.regions = model().regions(stretched(page, found.frame, *model().size), *found.frame.size)
    return found, annotated.comments


def _is_scan(picture: Box, sheet: Sheet) -> bool:
    area = sheet.width * sheet.height
    typed = sum((line.right - line.left) * 0.8 * line.size for line in sheet.lines if not line.slant)
    return picture.area > _SCAN_SHARE * area and typed < _STAMP_SHARE * area


def _blocks(page: Survey, laid: list[Block], comments: list[str]) -> list[StoredBlock]:
    """Each picture that OCR reads has a figure, which keeps the place of its text."""
    marks = {}
    for number, box in enumerate(page.pictures if laid else (), 1):
        shares = [(one.box.within(box).area, at) for at, one in enumerate(laid) if one.kind == "figure"]
        share, at = max((one for one in shares if laid[one[1]] not in marks), default=(0, 0))
        if share < 0.5 * box.area:
            below = (
                at
                for at, one in enumerate(laid)
                if one.top > box.top and one.right > box.left and not one.glue
            )
            at = next(below, len(laid))
            laid.insert(at, Block.of("figure", [], box=box))
        marks[laid[at]] = number
    blocks = stored(laid, page.shown)
    for block, own in zip(blocks, laid, strict=True):
        block["text"] = clean(block["text"])
        if own in marks:
            block["picture"] = marks[own]
    printed = " ".join(markdown_of(blocks).split()) if comments else ""
    blocks += [
        StoredBlock(kind="comment", text=f"> {clean(comment)}", box=(0, 0, 0, 0))
        for comment in comments
        if comment not in printed
    ]
    add_spans(blocks)
    return blocks
