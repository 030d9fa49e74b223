"""The files in a PDF: its attachments, a portfolio's documents and an XFA form."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from tidemill.errors import InputError, SkippedInput
from tidemill.media.base import MIB, check_expansion
from tidemill.media.pdf.document import opened
from tidemill.media.text import xfa
from tidemill.system import activity

File = tuple[str, bytes | InputError]

# A stream's own keys are never compressed or encrypted, and that of an embedded file has one of these.
_FILE_KEYS = re.compile(rb"/(?:EmbeddedFile|FileAttachment|Params|DL)\b")
_LONGEST_KEY = 16
_PLAYERS = (raw.FPDF_ANNOT_SOUND, raw.FPDF_ANNOT_MOVIE, raw.FPDF_ANNOT_SCREEN, raw.FPDF_ANNOT_RICHMEDIA)
# A portfolio puts the number of a file's folder ahead of its name.
_FOLDER = re.compile(r"\A<\d+>")


def may_hold_files(path: Path) -> bool:
    """It loads no page."""
    with opened(path) as document:
        return bool(document.count_attachments()) or _has_xfa(document) or _has_file_streams(path)


def files(path: Path) -> Iterator[File]:
    size, unpacked = path.stat().st_size, 0
    seen = set()
    with opened(path) as document:
        for name, data in _files(document):
            if isinstance(data, bytes):
                # One file may be both listed and pinned.
                if not data or (key := (name, hash(data))) in seen:
                    continue
                seen.add(key)
                check_expansion(size, unpacked := unpacked + len(data), len(seen))
            yield name, data


def _has_xfa(document: pdfium.PdfDocument) -> bool:
    return document.get_formtype() in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND)


def _has_file_streams(path: Path) -> bool:
    with path.open("rb") as file:
        block = b""
        while more := file.read(MIB):
            activity.tick()
            if _FILE_KEYS.search(block := block[-_LONGEST_KEY:] + more):
                return True
    return False


def _files(document: pdfium.PdfDocument) -> Iterator[File]:
    for index in range(document.count_attachments()):
        yield _file(document.get_attachment(index))
    has_fields = False
    for number, annotation in _annotations(document):
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        has_fields |= kind == raw.FPDF_ANNOT_WIDGET
        if kind in _PLAYERS:
            cause = "Sound or video that plays on a PDF's page is not read. Save it and ingest that."
            yield f"recording on page {number}", SkippedInput("unsupported", cause)
        elif attached := raw.FPDFAnnot_GetFileAttachment(annotation):
            yield _file(pdfium.PdfAttachment(attached, document))
    # A form that has fields on its pages too is read there.
    if _has_xfa(document) and (not has_fields or document.get_formtype() == raw.FORMTYPE_XFA_FULL):
        yield "form.txt", xfa.text_of(_xfa_packets(document))


def _annotations(document: pdfium.PdfDocument) -> Iterator[tuple[int, object]]:
    for index in range(len(document)):
        activity.tick()
        # What is wrong with a page is told when it is read.
        with suppress(pdfium.PdfiumError), closing(document[index]) as page:
            for at in range(raw.FPDFPage_GetAnnotCount(page)):
                annotation = raw.FPDFPage_GetAnnot(page, at)
                try:
                    yield index + 1, annotation
                finally:
                    raw.FPDFPage_CloseAnnot(annotation)


def _xfa_packets(document: pdfium.PdfDocument) -> Iterator[bytes]:
    for index in range(raw.FPDF_GetXFAPacketCount(document)):
        size = ctypes.c_ulong()
        raw.FPDF_GetXFAPacketContent(document, index, None, 0, size)
        packet = ctypes.create_string_buffer(size.value)
        raw.FPDF_GetXFAPacketContent(document, index, packet, len(packet), size)
        yield packet.raw


def _file(attachment: pdfium.PdfAttachment) -> File:
    name, size = "attachment", ctypes.c_ulong()
    with suppress(pdfium.PdfiumError):
        name = _FOLDER.sub("", attachment.get_name()) or name
    if not raw.FPDFAttachment_GetFile(attachment, None, 0, size):
        return name, InputError(
            "unsupported", "This attachment is a link, or damaged. Ingest the file itself."
        )
    return name, bytes(attachment.get_data()) if size.value else b""
