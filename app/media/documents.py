"""Reads a document of any format but PDF. Each reader is imported when it is first needed."""

from pathlib import Path

from msgspec.structs import replace

from tidemill.datatypes.media_info import MediaInfo
from tidemill.media.archives.formats import is_archive_format
from tidemill.media.base import Page, Reading
from tidemill.media.document_formats import MAIL_FORMATS, OFFICE_FORMATS
from tidemill.media.text import encoding
from tidemill.media.text.sections import sections


def read(path: Path, shape: MediaInfo) -> Reading:
    """Its pages are cleaned and none is empty. Long ones are cut into sections."""
    reading = _read(path, shape)
    cut = ((one, page.number) for page in reading.pages for one in sections(encoding.clean(page.markdown)))
    scans = set(reading.scans)
    for_ocr = [part if part in scans else replace(part, illustration=True) for part in reading.for_ocr]
    return reading._replace(pages=[Page(section, number) for section, number in cut], for_ocr=for_ocr)


def _read(path: Path, shape: MediaInfo) -> Reading:
    if shape.format in OFFICE_FORMATS:
        from tidemill.media.office import reader as office

        return office.read(path, shape.format)
    if shape.format in MAIL_FORMATS:
        from tidemill.media.text import mail

        return mail.read(path, shape.format)
    if is_archive_format(shape.format):
        return Reading([])
    if shape.format == "csv":
        from tidemill.media.text import delimited

        return delimited.read(path)
    data = path.read_bytes()
    source, unread = encoding.read(data, encoding.declared(data) if shape.format in ("html", "svg") else None)
    reading = _from_text(source, shape.format)
    return reading._replace(unread=reading.unread or unread)


def _from_text(source: str, format: str) -> Reading:
    if format == "html":
        from tidemill.media.text import html

        return html.read(source)
    if format == "ipynb":
        from tidemill.media.text import notebook

        return notebook.read(source)
    if format == "svg":
        from tidemill.media.text import svg

        return svg.read(source)
    return Reading([Page(source)])
