"""Recognises documents and archives."""

import re
from pathlib import Path

from tidemill.datatypes.media_info import MediaInfo
from tidemill.errors import SkippedInput
from tidemill.media import placeholders
from tidemill.media.archives.formats import COMPRESSED, FLAT_OFFICE, PACKED, is_tar
from tidemill.media.audio import formats as sound_formats
from tidemill.media.base import MAX_OFFICE_BYTES, MAX_PDF_BYTES, MAX_TEXT_BYTES, check_size
from tidemill.media.images import formats as image_formats
from tidemill.media.text import html_files, mail_formats

OFFICE_FORMATS = frozenset({"doc", "docx", "epub", "odp", "ods", "odt", "ppt", "pptx", "rtf", "xls", "xlsx"})
MAIL_FORMATS = frozenset({"eml", "msg", "tnef"})

_TEXT_SUFFIXES = {
    **dict.fromkeys((".txt", ".text", ".md", ".markdown", ".rst", ".log"), "text"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".eml", ".emlx"), "eml"),
    ".ipynb": "ipynb",
}
SUFFIXES = frozenset(
    {
        *(".doc", ".docm", ".docx", ".dotx", ".epub", ".msg", ".odp", ".ods", ".odt", ".pdf", ".ppsx"),
        *(".ppt", ".pptm", ".pptx", ".rtf", ".tar", ".tgz", ".7z", ".xls", ".xlsb", ".xlsm", ".xlsx", ".zip"),
    }
)
# Text under one of these names may be an error page or a stub, not the file that was meant.
# Old programs do save plain text under the three exceptions.
_BINARY_SUFFIXES = (SUFFIXES | image_formats.SUFFIXES | sound_formats.SUFFIXES) - {".doc", ".xls", ".msg"}
_BYTE_LIMITS = {
    "pdf": MAX_PDF_BYTES,
    **dict.fromkeys(OFFICE_FORMATS, MAX_OFFICE_BYTES),
    **dict.fromkeys(("text", "csv", "html", "ipynb", "svg", FLAT_OFFICE, *MAIL_FORMATS), MAX_TEXT_BYTES),
}

_APPLE_DOUBLE = b"\x00\x05\x16\x07"
# Control bytes that text does not use. Tabs, line and page ends, bells and escapes are not among them.
_CONTROLS = bytes([*range(7), *range(14, 26), *range(28, 32)])
_SIGNATURE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:(?P<pdf>%PDF-)|(?P<rtf>\{\\rtf)"
    rb"|(?P<html>(?:<\?xml[^>]*>\s*)?(?:<!--(?:(?!-->).)*-->\s*)*(?i:<!doctype\s+html|<html[\s>]))"
    rb"|(?:<\?[^>]*>\s*|<!--(?:(?!-->).)*-->\s*|<!DOCTYPE svg[^>\[]*(?:\[[^\]]*\])?>\s*)*+"
    rb"<(?:(?P<svg>svg[\s>])"
    rb"|(?P<flat_office>(?:office:document|pkg:package|w:wordDocument)\s"
    rb"|(?:ss:)?Workbook\s[^>]*office:spreadsheet))"
    rb'|(?P<ipynb>\{\s*"cells":\s*\[\s*\{\s*"(?:attachments|cell_type)"|\{\s*"nbformat":)'
    rb"|(?P<mbox>From \S+ +\w{3} \w{3} [ \d]\d [^\n]*\n[\w-]+:))",
    re.DOTALL,
)
_SURELY_WHOLE_BYTES = 4096


def sniff(path: Path, head: bytes, suffix: str) -> MediaInfo | None:
    format = _format(path, head, suffix)
    if format is None:
        return None
    if format in ("html", "text") and suffix in _BINARY_SUFFIXES:
        placeholders.check(head, format, suffix)
    size = len(head) if len(head) < _SURELY_WHOLE_BYTES else path.stat().st_size
    check_size(size, _BYTE_LIMITS.get(format, size))
    if format == "pdf":
        from tidemill.media.pdf import attachments
        from tidemill.media.pdf import document as pdf

        pages, has_members = pdf.page_count(path), attachments.may_hold_files(path)
        return MediaInfo("document", format, pages=pages, size=size, has_members=has_members)
    has_members = format == "html" and html_files.holds_files(
        head if size == len(head) else path.read_bytes()
    )
    return MediaInfo("document", format, size=size, has_members=has_members)


def with_inner_suffix(shape: MediaInfo, name: str) -> MediaInfo:
    """A compressed file's member is known by content alone, so what its name tells goes into the format."""
    suffix = Path(Path(name.lower()).stem).suffix
    is_known = suffix in _TEXT_SUFFIXES or suffix in _BINARY_SUFFIXES
    return MediaInfo(shape.kind, COMPRESSED + suffix * is_known, size=shape.size)


def can_render(shape: MediaInfo) -> bool:
    """Whether it has pages to look at."""
    return shape.format == "pdf"


def _format(path: Path, head: bytes, suffix: str) -> str | None:
    if head.startswith(_APPLE_DOUBLE):
        raise SkippedInput("unsupported", "This file only holds what macOS notes about another file.")
    if is_tar(head):
        return "tar"
    if head.startswith(mail_formats.TNEF):
        return "tnef"
    if signature := _SIGNATURE.match(head):
        return signature.lastgroup
    is_text = _is_text(head, suffix)
    if (suffix == ".pdf" or not is_text) and not head.startswith(PACKED) and b"%PDF-" in head[:1024]:
        return "pdf"
    if head.startswith(PACKED):
        from tidemill.media.archives.packages import packed_format

        if format := packed_format(path, head, suffix):
            return format
    if mail_formats.is_mime(head):
        return "eml"
    if not is_text:
        return None
    # Web applications export a bare table under Excel's extension.
    if suffix == ".xls" and b"<table" in head.lower():
        return "html"
    return _TEXT_SUFFIXES.get(suffix, "text")


def _is_text(head: bytes, suffix: str) -> bool:
    is_named = suffix in _TEXT_SUFFIXES
    # A name that says "text" excuses a stray control byte. Of random bytes, a tenth are such.
    if len(head) - len(head.translate(None, _CONTROLS)) <= (2 + len(head) // 50 if is_named else 0):
        return True
    from tidemill.media.text.encoding import detect

    # Arrays of small numbers look like UTF-16 too, so without such a name chardet must be certain.
    encoding, confidence = detect(head)
    return encoding is not None and (is_named or confidence == 1)
