"""Word-processor files, spreadsheets, slides and e-books to Markdown, and the pictures in them."""

import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from tidemill.media.archives.packages import opened_zip
from tidemill.media.base import MAX_OFFICE_BYTES, MIB, Page, Reading, too_large
from tidemill.media.embedded_pictures import Picture, worth_reading
from tidemill.media.office import embedded, epub, odf, source
from tidemill.media.office.content import Content
from tidemill.media.office.package import Package
from tidemill.media.office.sheets import ods, xls, xlsx
from tidemill.media.office.slides import odp, ppt, pptx
from tidemill.media.office.word import doc, docx, odt, rtf

# Sheets are streamed.
MAX_SHEET_BYTES = 4096 * MIB
_ZIPPED: dict[str, Callable[[Package, Content], list[Page]]] = {
    "docx": docx.read,
    "epub": epub.read,
    "odc": odf.read_chart,
    "odp": odp.read,
    "ods": ods.read,
    "odt": odt.read,
    "pptx": pptx.read,
    "xlsx": xlsx.read,
}
_SOURCES = {"doc": doc, "ppt": ppt, "rtf": rtf}


def read(path: Path, format: str) -> Reading:
    content = Content(_read_inner)
    pages = _read(path, format, content)
    for_ocr, scans = worth_reading(content.pictures, "".join(page.markdown[:1000] for page in pages[:1000]))
    return Reading(pages, for_ocr, content.unread, scans)


def picture(path: Path, format: str, number: int) -> bytes:
    """An embedded picture's file."""
    status = path.stat()
    return _kept_pictures(path, format, (status.st_ino, status.st_ctime_ns))[number - 1].data


@lru_cache(maxsize=1)
def _kept_pictures(path: Path, format: str, version: object) -> list[Picture]:
    """Kept, or each page of a wrapped scan would parse the whole file again."""
    if format in ("html", "ipynb", "svg"):
        from tidemill.media.text import encoding as text
        from tidemill.media.text import html, notebook

        return (notebook.pictures if format == "ipynb" else html.pictures)(text.decode(path.read_bytes()))
    _read(path, format, content := Content(_read_inner, wants_text=False))
    return content.pictures


def _read(path: Path, format: str, content: Content) -> list[Page]:
    if format in _ZIPPED:
        return _read_package(path, format, content)
    data = path.read_bytes()
    if format == "xls":
        pages = xls.read(data, content)
    else:
        pages = source.read(_SOURCES[format].load(data, content), format, content)
    last = pages[-1].number if pages else None
    return [*pages, *(Page(content.object(one, last), last) for one in embedded.objects(data, format))]


def _read_package(path: Path, format: str, content: Content) -> list[Page]:
    with opened_zip(path) as archive:
        package = Package(archive)
        limit = MAX_SHEET_BYTES if format in ("ods", "xlsx") else MAX_OFFICE_BYTES
        if package.size > limit:
            raise too_large(f"{limit // MIB:,} MiB when unpacked")
        content.count_unpacked(package.size)
        pages = _ZIPPED[format](package, content)
        content.lacks(package.problem())
    return pages


def _read_inner(data: bytes, format: str, content: Content) -> list[Page]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        return _read(Path(file.name), format, content)
