"""Bytes to text that any database takes."""

import re

import chardet

from tidemill.errors import InputError
from tidemill.media.reading import READ_TO_THE_CUT

_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_UNSTORABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Other encodings give sound UTF-8 by chance, but not this often.
_SOUND_PER_STRAY = 2
# Nor do those of one byte a letter give a lone accented letter or curly quote of UTF-8 inside a Latin word.
_TELLING_UTF8 = re.compile(rb"[a-z](?:\xc3[\x9f-\xbc]|\xe2\x80[\x93-\x9d])[a-z ,.]")
_REMEDY = "Correct or remove it, and save the file as UTF-8."


def encoding_of(data: bytes) -> str | None:
    """None for bytes that are no text."""
    return chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) or 1)[
        "encoding"
    ]


def decode(data: bytes) -> str:
    return data.decode(encoding_of(data) or "utf-8", "replace")


def read(data: bytes) -> tuple[str, str | None]:
    """The text, and why it lacks a character if it does. Raises `InputError` if it would be garbled."""
    encoding = encoding_of(data) or "utf-8"
    if not encoding.lower().startswith(("utf", "ascii")):
        _refuse_damaged_utf8(data, encoding)
    try:
        return data.decode(encoding), None
    except UnicodeDecodeError as error:
        cause = f"{_place(error)} is not {encoding.upper()} as the rest is. {_REMEDY}"
        is_cut = error.end == len(error.object) and error.reason != "invalid start byte"
        return data.decode(encoding, "replace"), READ_TO_THE_CUT if is_cut else cause


def _refuse_damaged_utf8(data: bytes, encoding: str) -> None:
    """Every detector rules UTF-8 out for one stray byte, and any other encoding garbles all the rest."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        kept = data.decode(errors="ignore")
        strays, sound = len(data) - len(kept.encode()), len(kept) - len(kept.encode("ascii", "ignore"))
        is_telling = _TELLING_UTF8.search(data) and len(data.decode(encoding, "replace")) == len(data)
        if sound > _SOUND_PER_STRAY * strays or is_telling:
            raise InputError(
                "corrupt", f"{_place(error)} is not UTF-8 as other text in it is. {_REMEDY}"
            ) from None


def _place(error: UnicodeDecodeError) -> str:
    line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
    return f"Byte 0x{error.object[error.start]:02X} in line {line:,} of this file"


def clean(text: str) -> str:
    """With Unix line ends, no terminal colours, and a space for each control character or lone surrogate."""
    text = _TERMINAL_COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSTORABLE.sub(" ", text).lstrip("\n").rstrip()
