"""PDF pages as Markdown, and what on them is left for OCR."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from liteparse.parser import LiteParse
from liteparse.types import FormField, ParsedPage, ParseError

from tidemill.datatypes.media_info import Part
from tidemill.errors import InputError
from tidemill.media.base import MAX_PAGES, MIB, READ_TO_THE_CUT, Page, Reading
from tidemill.media.pdf import document as pdf
from tidemill.media.pdf.blocks import blocks_of, redo_tables, rules_of
from tidemill.media.pdf.grids import Edges
from tidemill.media.pdf.pictures import Drawing
from tidemill.media.pdf.repairs import mended
from tidemill.media.pdf.text_layer import Layer, checked, is_garbage, layer_of
from tidemill.media.text.encoding import clean
from tidemill.media.text.writing_systems import is_right_to_left
from tidemill.system import activity

_IN_MEMORY_BYTES = 4 * MIB
# The time to lay a page out grows with the square of its words. This many can take 15 s.
_MOST_WORDS = 20_000
_NO_COMMENTS = ("link", "popup", "widget")
_PASSWORD_FIELD = 1 << 13
# A picture that fills this much of a page, beside no more text than a stamp has, is a scan.
_SCAN_SHARE, _STAMP_SHARE = 0.6, 0.015


class _Survey(NamedTuple):
    layer: Layer
    pictures: int
    is_blank: bool
    is_scan: bool
    # Set for a page in a right-to-left script.
    markdown: str | None
    rules: list[Edges]


def read(path: Path, first: int, last: int) -> Reading:
    surveys: dict[int, _Survey] = {}
    broken: list[int] = []
    with pdf.opened(path) as document:
        is_last = last == len(document)
        for number in range(first, last + 1):
            activity.tick()
            try:
                surveys[number] = _survey(document, number)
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

    layouts = {page.page_num: page for page in _laid_out(path, surveys)}
    pages: list[Page] = []
    for_ocr: list[Part] = []
    for number, survey in surveys.items():
        if page := _page(number, survey, layouts.get(number)):
            pages.append(page)
            for_ocr += [Part(page=number, picture=picture + 1) for picture in range(survey.pictures)]
        elif not survey.is_blank:
            for_ocr.append(Part(page=number))
    scans = [part for part in for_ocr if not part.picture or surveys[part.page or 1].is_scan]
    return Reading(pages, for_ocr, unread, scans)


def _survey(document: pdfium.PdfDocument, number: int) -> _Survey:
    with closing(document[number - 1]) as page:
        layer, drawing = layer_of(page), Drawing(page)
        is_blank = not layer.plain.strip() and drawing.is_blank() and not raw.FPDFPage_GetAnnotCount(page)
        if is_blank:
            pdf.check_streams(document, number)
        pictures = drawing.pictures()
        is_scan = any(one.area > _SCAN_SHARE * drawing.box.area for one in pictures)
        is_scan = is_scan and drawing.text_share() < _STAMP_SHARE
        markdown = None
        if not (layer.turn or layer.has_noise or page.get_rotation()) and is_right_to_left(layer.plain):
            from tidemill.media.pdf.right_to_left import markdown_of

            markdown = markdown_of(page)
        rules = [] if layer.turn or page.get_rotation() else rules_of(drawing)
        return _Survey(layer, len(pictures), is_blank, is_scan, markdown, rules)


@lru_cache(maxsize=16)
def _parser(numbers: tuple[int, ...], turns: tuple[tuple[int, int], ...]) -> LiteParse:
    return LiteParse(
        ocr_enabled=False,
        output_format="markdown",
        image_mode="off",
        extract_links=False,
        extract_blocks=True,
        keep_headers_footers=True,
        extract_form_fields=True,
        extract_annotations=True,
        continue_on_page_error=True,
        max_pages=MAX_PAGES,
        target_pages=",".join(map(str, numbers)),
        page_orientation_corrections=list(turns),
        num_workers=1,
        quiet=True,
    )


def _laid_out(path: Path, surveys: Mapping[int, _Survey]) -> list[ParsedPage]:
    """A page that is missing here falls back on its plain text."""
    surveys = {number: one for number, one in surveys.items() if len(one.layer.plain.split()) <= _MOST_WORDS}
    if not surveys:
        return []
    turns = tuple((number, one.layer.turn) for number, one in surveys.items() if one.layer.turn)
    parser = _parser(tuple(surveys), turns)
    try:
        if path.stat().st_size <= _IN_MEMORY_BYTES:
            return parser.parse(path.read_bytes()).pages
        # Given a path, liteparse goes by its extension.
        with tempfile.TemporaryDirectory() as folder:
            link = Path(folder, "input.pdf")
            link.symlink_to(path.absolute())
            return parser.parse(link).pages
    except ParseError:
        return []


def _page(number: int, survey: _Survey, layout: ParsedPage | None) -> Page | None:
    """None if it has no usable text."""
    layer = survey.layer
    if layout:
        redo_tables(layout, survey.rules)
    markdown = survey.markdown or checked(
        layout.markdown if layout and layout.text.strip() else "", layer.plain
    )
    if is_garbage(markdown, layer):
        return None
    is_laid_out = not survey.markdown and markdown is not layer.plain
    markdown = clean(mended(markdown, layer.plain, layer.raised))
    blocks = blocks_of(layout, markdown) if layout and is_laid_out else []
    markdown = "\n\n".join(filter(None, [markdown, *(_entries(layout, markdown) if layout else ())]))
    return Page(markdown, number, blocks) if markdown else None


def _entries(layout: ParsedPage, markdown: str) -> Iterator[str]:
    """What was typed into the page: form fields, then comments."""
    fields = (_field_line(field, markdown) for field in layout.form_fields or ())
    if lines := dict.fromkeys(filter(None, fields)):
        yield "\n".join(lines)
    for note in layout.annotations or ():
        comment = " ".join((note.contents or "").split())
        if comment and note.subtype not in _NO_COMMENTS and comment not in markdown:
            yield f"> {comment}"


def _field_line(field: FormField, markdown: str) -> str | None:
    label = field.alternate_name or field.name or "Field"
    if field.type in ("checkbox", "radio"):
        choice = f": {field.export_value}" if field.type == "radio" and field.export_value else ""
        return f"- [x] {label}{choice}" if field.checked else None
    value = " ".join((", ".join(field.selected_options) or field.value or "").split())
    if not value or field.field_flags & _PASSWORD_FIELD:
        return None
    # A value that the file has drawn already stands in its place on the page.
    return None if re.search(rf"(?<!\w){re.escape(value)}(?!\w)", markdown) else f"- {label}: {value}"
