"""Word-processor files, spreadsheets, slides and e-books to Markdown, and the pictures in them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import anydoc

from tidemill.errors import InputError
from tidemill.media.base import READ_TO_THE_CUT, Page, Reading, damaged, locked, too_large
from tidemill.media.embedded_pictures import Picture, worth_reading
from tidemill.media.office import excel97, packages, slides97, word97
from tidemill.media.office.compound import marked_by_twin
from tidemill.media.office.packages import SLIDE_BREAK, Source
from tidemill.media.text import merged_cells, script_marks
from tidemill.media.text.merged_cells import Grid, Merge

_SPREADSHEETS = ("ods", "xls", "xlsx")
_ZIPPED = ("docx", "epub", "odp", "ods", "odt", "pptx", "xlsx")
_BINARY = {"doc": word97.load, "ppt": slides97.load, "xls": excel97.load}
_RASTERS = tuple(f"image/{name}" for name in ("bmp", "gif", "jpeg", "png", "tiff", "webp"))
_LIMITS = {
    "max_entry_bytes": "128 MiB for one unpacked part",
    "max_total_bytes": "512 MiB when unpacked",
    "max_xml_nodes": "2,000,000 XML nodes in one part (about 600,000 cells in a sheet)",
    "max_asset_total_bytes": "128 MiB of pictures",
}
_RTF_ESCAPE = re.compile(rb"\\[\\{}]")
# The reader would drop headers, footers and comments, and keep tracked deletions as if they stood.
_RTF_MARGIN = re.compile(rb"(?<!\\)\{\\(?:head|foot)er[lrf]?(?![a-z]) ?")
_RTF_COMMENT = re.compile(rb"(?<!\\)\{\\\*\\annotation(?![a-z]) ?")
_RTF_DELETED = re.compile(rb"(?<!\\)\\deleted(?![a-z])")


def read(path: Path, format: str) -> Reading:
    source = _source(path, format)
    document = _document(source) if source.has_pictures or source.has_merges else None
    markdown = _markdown(source)
    grids = _grids(document.blocks) if document and source.has_merges else ()
    markdown = merged_cells.mended(markdown, grids, are_sheets=format in _SPREADSHEETS)
    pictures = _pictures(document) if document and source.has_pictures else []
    for_ocr, scans = worth_reading(pictures, markdown.replace(SLIDE_BREAK, ""))
    if SLIDE_BREAK in markdown:
        pages = _numbered(markdown.split(SLIDE_BREAK)[1:])
    elif format in _SPREADSHEETS:
        pages = _numbered(re.split(r"\n\n(?=## )", markdown))
    else:
        pages = [Page(markdown)]
    last = pages.pop()
    # A lone number is the page's.
    margins = [text for text in dict.fromkeys(map(str.strip, source.margins)) if text and not text.isdigit()]
    pages.append(Page("\n\n".join([last.markdown.rstrip(), *margins]), last.number))
    return Reading(pages, for_ocr, source.unread, scans)


def picture(path: Path, format: str, number: int) -> bytes:
    """An embedded picture's file."""
    status = path.stat()
    return _kept_pictures(path, format, (status.st_ino, status.st_ctime_ns))[number - 1].data


@lru_cache(maxsize=1)
def _kept_pictures(path: Path, format: str, version: object) -> list[Picture]:
    """Kept, or each page of a wrapped scan would parse the whole file again."""
    if format == "html":
        from tidemill.media.text import encoding as text
        from tidemill.media.text import html

        return html.pictures(text.decode(path.read_bytes()))
    return _pictures(_document(_source(path, format)))


def _source(path: Path, format: str) -> Source:
    if format in _ZIPPED:
        return packages.load(path, format)
    data = path.read_bytes()
    if format in _BINARY:
        return _BINARY[format](data)
    braces = _RTF_ESCAPE.sub(b"", data)
    is_cut = braces.count(b"{") > braces.count(b"}") and b"\\bin" not in data
    if b"\\bin" not in data:
        data = _RTF_DELETED.sub(rb"\\strike", _RTF_MARGIN.sub(b"{", script_marks.in_rtf(data)))
        data = _RTF_COMMENT.sub(rb"{\\footnote ", data)
    return Source(
        data[data.index(b"{") :],
        has_pictures=b"\\pict" in data,
        has_merges=b"\\cellx" in data,
        unread=READ_TO_THE_CUT if is_cut else None,
    )


def _numbered(texts: list[str]) -> list[Page]:
    return [Page(text, number) for number, text in enumerate(texts, 1)]


def _markdown(source: Source) -> str:
    with _anydoc_errors():
        markdown = anydoc.to_markdown_bytes(source.data)
        if source.twin:
            markdown = marked_by_twin(markdown, anydoc.to_markdown_bytes(source.twin))
    for label, table in source.tables.items():
        markdown = markdown.replace(label, table)
    return script_marks.resolved(markdown)


def _document(source: Source) -> anydoc.Document:
    with _anydoc_errors():
        return anydoc.to_document(source.data)


def _grids(blocks: Sequence[anydoc.Block]) -> Iterator[Grid]:
    for table in (block.table for block in blocks if block.table):
        rows = table.grid
        cells = [
            (y, x, cell) for y, row in enumerate(rows) for x, slot in enumerate(row) if (cell := slot.cell)
        ]
        # A table of one cell is only a frame.
        if len(cells) == 1:
            yield from _grids(cells[0][2].blocks)
        merges = [
            Merge(y, x, one.row_span, one.col_span) for y, x, one in cells if one.row_span * one.col_span > 1
        ]
        yield Grid(len(rows), max(map(len, rows), default=0), merges, table.header_rows)


def _pictures(document: anydoc.Document) -> list[Picture]:
    slides: dict[int, int] = {}
    slide = 0
    for inline in (inline for block in document.blocks for inline in block.content or ()):
        slide += inline.text == SLIDE_BREAK
        if slide and inline.source and inline.source.asset_id is not None:
            slides.setdefault(inline.source.asset_id, slide)
    return [
        Picture(slides.get(asset.id), asset.data) for asset in document.assets if asset.media_type in _RASTERS
    ]


@contextmanager
def _anydoc_errors() -> Iterator[None]:
    try:
        yield
    except anydoc.EncryptedError:
        raise locked("document") from None
    except anydoc.ResourceLimitError as error:
        raise too_large(_LIMITS.get(error.limit, f"the document reader ({error.limit})")) from None
    except anydoc.UnsupportedError:
        raise InputError(
            "unsupported",
            "This document is damaged, or of too old a version. Save it again in a current format.",
        ) from None
    except anydoc.ConvertError:
        raise damaged("document") from None
