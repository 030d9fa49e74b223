"""Opens PDF files: their page count, their damage and their passwords."""

import base64
import io
import logging
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from tidemill.errors import InputError
from tidemill.media.base import MAX_PAGES, MIB, cut_short, damaged, too_large

# It warns of each XFA form, which is read as a member.
logging.getLogger("pypdfium2").setLevel(logging.ERROR)

_TAIL_BYTES = 65536
_DEFLATED = re.compile(
    rb"/Filter ?\[?(/ASCII85Decode ?)?/FlateDecode[^<>]*>>stream\r\n(.*?)\r\nendstream", re.DOTALL
)


@contextmanager
def opened(path: Path) -> Iterator[pdfium.PdfDocument]:
    """PDFium's errors, also those from the block, leave as `InputError`."""
    try:
        with closing(pdfium.PdfDocument(path)) as document:
            document.init_forms()
            yield document
    except pdfium.PdfiumError as error:
        raise _refusal(path, error.err_code) from None


def page_count(path: Path) -> int:
    with opened(path) as document:
        count = len(document)
    if count > MAX_PAGES:
        raise too_large(f"{MAX_PAGES:,} pages")
    return count


def is_cut_short(path: Path) -> bool:
    """A whole PDF ends by pointing to its index. Padding may follow that, but no object."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        _, pointer, rest = file.read().rpartition(b"startxref")
    return not pointer or b" obj" in rest


def check_streams(document: pdfium.PdfDocument, number: int) -> None:
    """Raises `PdfiumError` if a page's content cannot be unpacked, which PDFium shows as a blank page."""
    with closing(pdfium.PdfDocument.new()) as alone:
        alone.import_pages(document, [number - 1])
        copy = io.BytesIO()
        alone.save(copy)
    for is_ascii, stream in _DEFLATED.findall(copy.getvalue()):
        try:
            packed = base64.a85decode(stream.strip(), adobe=True) if is_ascii else stream
            zlib.decompressobj().decompress(packed, MIB)
        except (ValueError, zlib.error) as error:
            raise pdfium.PdfiumError(str(error)) from None


def unlocked(path: Path, passwords: Iterable[str]) -> bytes | None:
    """A copy without encryption, or None if none of the passwords opens the file."""
    for password in passwords:
        try:
            with closing(pdfium.PdfDocument(path, password=password)) as document:
                copy = io.BytesIO()
                document.save(copy, flags=raw.FPDF_REMOVE_SECURITY)
        except pdfium.PdfiumError:
            continue
        # PDFium draws the copy's id at random, which would make it new content each time.
        body, mark, trailer = copy.getvalue().rpartition(b"/ID[")
        return body + mark + re.sub(rb"\A(?:<\w*>){2}", lambda ids: re.sub(rb"\w", b"0", ids[0]), trailer)
    return None


def _refusal(path: Path, code: int | None) -> InputError:
    if code == raw.FPDF_ERR_PASSWORD:
        return InputError(
            "locked", "This PDF needs a password. Give the right one with --password, or remove it."
        )
    if code == raw.FPDF_ERR_SECURITY:
        return InputError("locked", "This PDF is locked by a certificate or DRM. Ingest an unprotected copy.")
    return cut_short("PDF") if is_cut_short(path) else damaged("PDF")
