"""HTML to Markdown. Nothing that a page refers to is fetched, and no script is run."""

import binascii
import re
from contextlib import suppress
from dataclasses import replace
from html import unescape
from itertools import groupby
from typing import Any
from unicodedata import normalize

from html_to_markdown import ConversionOptions, PreprocessingOptions, WarningKind, convert
from html_to_markdown.exceptions import ConversionError

from tidemill.media.base import Page, Reading, damaged, too_large
from tidemill.media.embedded_pictures import Picture, worth_reading
from tidemill.media.text import html_shown, merged_cells, script_marks
from tidemill.media.text.encoding import clean
from tidemill.media.text.merged_cells import Grid, Merge

# The converter takes up to some 650 bytes of memory for a tag.
MAX_TAGS = 1_500_000
_DEEPEST = 1024
# As in a browser.
_WIDEST_CELL = 1000
_TITLE = re.compile(r"<title[^<>]*>([^<]*)", re.IGNORECASE)
_INLINE_PICTURE = re.compile(
    r"""(?:src|href)=["']data:image/(?:bmp|gif|jpe?g|png|tiff|webp);base64,([^"'<>]+)"""
)
_MERGE = re.compile(r"""(?:col|row)span\s*=\s*["']?(?!1\b)\d""", re.IGNORECASE)
_HEAD_CHARACTERS = 262_144
_OPTIONS = ConversionOptions(
    # Its clean-up drops forms, and some sites put the whole page in one.
    preprocessing=PreprocessingOptions(enabled=False),
    hidden_content="reachable",
    inline_data_media="alt_text_only",
    compact_tables=True,
    extract_metadata=False,
    max_depth=_DEEPEST,
)


def read(source: str) -> Reading:
    if source.count("<") > MAX_TAGS:
        raise too_large(f"{MAX_TAGS:,} HTML tags")
    marked = script_marks.in_html(html_shown.written_out(clean(source)), script_marks.script_classes(source))
    try:
        result = convert(marked, replace(_OPTIONS, include_document_structure=bool(_MERGE.search(source))))
    except ConversionError:
        raise damaged("web page") from None
    markdown = html_shown.resolved(script_marks.resolved(result.content or "")).strip()
    # A soft hyphen is not shown, and would cut its word in two for search.
    markdown = markdown.replace("\xad", "")
    markdown = merged_cells.mended(markdown, (_grid(table.grid) for table in result.tables))
    title = _title(source)
    if title and normalize("NFC", title) not in normalize("NFC", markdown):
        markdown = f"# {title}\n\n{markdown}"
    too_deep = any(warning.kind == WarningKind.DEPTH_LIMIT_EXCEEDED for warning in result.warnings)
    unread = (
        f"Elements are nested past the limit of {_DEEPEST:,} levels. Save the page as PDF and ingest that."
    )
    for_ocr, scans = worth_reading(pictures(source), markdown)
    return Reading([Page(markdown)], for_ocr, unread if too_deep else None, scans)


def pictures(source: str) -> list[Picture]:
    """Those that the page holds itself."""
    return decoded_pictures(_INLINE_PICTURE.findall(source))


def decoded_pictures(in_base64: list[str]) -> list[Picture]:
    found = []
    for encoded in dict.fromkeys(in_base64):
        with suppress(ValueError):
            found.append(Picture(None, binascii.a2b_base64(encoded)))
    return found


def _grid(table: Any) -> Grid:
    """The library's column numbers leave out the cells that reach down from above."""
    # For each column, the first row in which it is free.
    free: list[int] = []
    merges: list[Merge] = []
    cells, height = table.cells, table.rows
    for y, row in groupby(cells, lambda cell: cell.row):
        x = 0
        for cell in row:
            while x < len(free) and free[x] > y:
                x += 1
            merge = Merge(y, x, min(cell.row_span, height - y), min(cell.col_span, _WIDEST_CELL))
            free[x : x + merge.width] = [y + merge.height] * merge.width
            merges += [merge] * (merge.height * merge.width > 1)
            x += merge.width
    head = min((cell.row for cell in cells if cell.content and not cell.is_header), default=0)
    return Grid(height, len(free), merges, head)


def _title(source: str) -> str:
    """The library gives it only together with all other metadata, as front matter."""
    found = _TITLE.search(source, 0, _HEAD_CHARACTERS)
    return (
        " ".join(unescape(found[1]).replace("\xad", "").split())
        if found and "<svg" not in source[: found.start()]
        else ""
    )
