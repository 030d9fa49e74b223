"""Bytes to text that any database takes."""

import re

import chardet

from tidemill.media.reading import READ_TO_THE_CUT

_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_UNSTORABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# chardet's confidence in a few words of prose is above this. In columns of numbers it has nothing to go by.
_LEAST_CONFIDENCE = 0.015
_REMEDY = "Save the file as UTF-8."


def _detect(data: bytes) -> chardet.DetectionDict:
    return chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) or 1)


def encoding_of(data: bytes) -> str | None:
    """None for bytes that are no text."""
    return _detect(data)["encoding"]


def decode(data: bytes) -> str:
    return read(data)[0]


def read(data: bytes) -> tuple[str, str | None]:
    """The text, and why some of it may be wrong."""
    found = _detect(data)
    encoding = found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        cause = f"{_place(error)} is not {encoding.upper()} as the rest is. {_REMEDY}"
        is_cut = error.end == len(error.object) and error.reason != "invalid start byte"
        return data.decode(encoding, "replace"), READ_TO_THE_CUT if is_cut else cause
    if encoding.lower().startswith(("utf", "ascii")):
        return text, None
    from ftfy import fix_encoding

    is_unsure = found["confidence"] < _LEAST_CONFIDENCE and text != data.decode("cp1252", "replace")
    doubt = f"This is not sound UTF-8, and was read as {encoding}, which is only a guess. {_REMEDY}"
    # One stray byte is enough for UTF-8 to be taken for another encoding.
    return fix_encoding(text), doubt if is_unsure else None


def _place(error: UnicodeDecodeError) -> str:
    line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
    return f"Byte 0x{error.object[error.start]:02X} in line {line:,} of this file"


def clean(text: str) -> str:
    """With Unix line ends, no terminal colours, and a space for each control character or lone surrogate."""
    text = _TERMINAL_COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSTORABLE.sub(" ", text).lstrip("\n").rstrip()
