"""Bytes to text that any database takes."""

import codecs
import re

import chardet

from tidemill.media.base import READ_TO_THE_CUT
from tidemill.media.text import charsets

_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_UNSTORABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_REMEDY = "Save the file as UTF-8."
# Those of the web, and of Excel's "Macintosh" and "MS-DOS" CSV. Rarer ones would win files of Windows-1252.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "utf-32-be", "utf-32-le"),
    *(f"cp{page}" for page in (850, 866, 874, 932, 949, *range(1250, 1259))),
    *("iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext", "shift_jis_2004", "euc_jis_2004", "iso2022_kr"),
    *("euc_kr", "big5hkscs", "gb18030", "iso8859-2", "koi8-r", "koi8-u", "mac-roman", "tis-620"),
)
# The commonest wins a near tie, such as English with one accent or symbol gives.
_ODDS: dict[str | None, float] = {"Windows-1252": 1.02}
# chardet's confidence in a few words of prose is above this. In columns of numbers it has nothing to go by.
_LEAST_CONFIDENCE = 0.015
# Bytes that name their own encoding, whatever a label says.
_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_JAPANESE_SHIFT = re.compile(rb"\x1b\$[@B]")
_ANY_SHIFT = re.compile(r"\x1b\$[()*+]?[@-M]")
_DECLARED = re.compile(rb"""<(?:meta\b[^<>]*?charset|\?xml\b[^<>]*?encoding)\s*=\s*["']?([\w-]+)""", re.I)
_DECLARED_WITHIN = 4096


def detect(data: bytes) -> tuple[str | None, float]:
    """The likeliest encoding, or None for bytes that are no text, and the confidence in that."""
    ranked = chardet.detect_all(
        data, ignore_threshold=True, max_bytes=len(data) or 1, include_encodings=_ENCODINGS
    )
    best = max(ranked, key=lambda one: one["confidence"] * _ODDS.get(one["encoding"], 1))
    return best["encoding"], best["confidence"]


def decode(data: bytes) -> str:
    return read(data)[0]


def read(data: bytes, stated: str | None = None) -> tuple[str, str | None]:
    """The text, and why some of it may be wrong. `stated` is the encoding, if the format names one."""
    stated = _evident(data, stated)
    found, confidence = (stated, 1.0) if stated else detect(data)
    encoding = found or "utf-8"
    try:
        text = charsets.decoded(data, encoding)
    except UnicodeDecodeError as error:
        cause = f"{_place(error)} is not {encoding.upper()} as the rest is. {_REMEDY}"
        is_cut = error.end == len(error.object) and error.reason != "invalid start byte"
        return charsets.decoded(data, encoding, "replace"), READ_TO_THE_CUT if is_cut else cause
    if _ANY_SHIFT.search(text):
        return text, f"Part of this file is in an ISO 2022 encoding that is not read. {_REMEDY}"
    if stated or encoding.lower().startswith(("utf", "ascii")) or not _is_doubtful(data, text, confidence):
        return text, None
    return text, f"This is not sound UTF-8, and was read as {encoding}, which is only a guess. {_REMEDY}"


def declared(markup: bytes) -> str | None:
    """The encoding that HTML or XML names, if it fits. Editors save a page anew and leave the name."""
    label = _DECLARED.search(markup, 0, _DECLARED_WITHIN)
    codec = charsets.codec_of(label[1].decode()) if label else None
    is_apt = codec and not codec.startswith("utf") and not _fits(markup, "utf-8") and _fits(markup, codec)
    return codec if is_apt else None


def _evident(data: bytes, stated: str | None) -> str | None:
    if stated and not stated.startswith("utf-32") and (mark := next(filter(data.startswith, _MARKS), None)):
        return _MARKS[mark]
    if stated in (None, "cp1252", "utf-8") and _JAPANESE_SHIFT.search(data) and data.isascii():
        return charsets.codec_of("iso-2022-jp")
    # Programs name Latin-1 by default, and text in it is hardly ever sound UTF-8.
    return "utf-8" if stated == "cp1252" and _fits(data, "utf-8") else stated


def _fits(data: bytes, codec: str) -> bool:
    try:
        charsets.decoded(data, codec)
    except UnicodeDecodeError:
        return False
    return True


def _is_doubtful(data: bytes, text: str, confidence: float) -> bool:
    """One stray byte is enough for UTF-8 to be taken for another encoding, with any confidence."""
    as_utf8 = data.decode("utf-8", "replace")
    beyond_ascii = len(as_utf8) - len(as_utf8.encode("ascii", "ignore"))
    is_mostly_utf8 = 0 < 2 * as_utf8.count("\ufffd") <= beyond_ascii
    return is_mostly_utf8 or (confidence < _LEAST_CONFIDENCE and text != data.decode("cp1252", "replace"))


def _place(error: UnicodeDecodeError) -> str:
    line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
    return f"Byte 0x{error.object[error.start]:02X} in line {line:,} of this file"


def clean(text: str) -> str:
    """With Unix line ends, no terminal colours, and a space for each control character or lone surrogate."""
    text = _TERMINAL_COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSTORABLE.sub(" ", text).lstrip("\n").rstrip()
