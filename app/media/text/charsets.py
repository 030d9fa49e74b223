"""The codec that a charset's name stands for in mail and on the web."""

import codecs
import encodings
from functools import partial

import webencodings

# Programs write the wider set under the narrower one's name.
_WIDER = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext"}
# Windows adds rows of circled digits and of names' kanji to these. Python has them only in cp932.
_JIS = ("iso2022_jp_ext", "euc_jp")
_WINDOWS_ROWS = "tidemill-windows-rows"
_CODE_PAGES = {
    1200: "utf-16le",
    20127: "ascii",
    20866: "koi8-r",
    21866: "koi8-u",
    52936: "hz",
    54936: "gb18030",
    50225: "iso-2022-kr",
    51949: "euc-kr",
    65000: "utf-7",
    65001: "utf-8",
    38598: "iso-8859-8",
    **dict.fromkeys((50220, 50221, 50222), "iso-2022-jp"),
    **dict.fromkeys((20932, 51932), "euc-jp"),
    **{28590 + part: f"iso-8859-{part}" for part in range(1, 16)},
}


def codec_of(label: str | None) -> str | None:
    """None if it is unknown, or ASCII, which programs name when they do not know."""
    if not label or "ascii" in label.lower():
        return None
    known = webencodings.lookup(label)
    name = known.codec_info.name if known and known.name != "replacement" else label
    found = encodings.search_function(name.lower()) if name.isprintable() else None
    return _WIDER.get(found.name, found.name) if found and found._is_text_encoding else None


def of_code_page(number: int | None) -> str | None:
    return codec_of(_CODE_PAGES.get(number or 0, f"cp{number}"))


def decoded(data: bytes, codec: str, errors: str = "strict") -> str:
    """`errors` is "strict" or "replace"."""
    return data.decode(codec, f"{_WINDOWS_ROWS}-{errors}" if codec in _JIS else errors)


def _from_windows_rows(errors: str, error: UnicodeError) -> tuple[str | bytes, int]:
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.start + 2]
    try:
        # Half-width katakana as Shift JIS has them.
        if error.encoding != "euc_jp" and pair[0] >= 0x80:
            return pair[:1].decode("cp932"), error.start + 1
        row, cell = ((byte & 0x7F) - 0x21 for byte in pair)
        lead, trail = divmod(row * 94 + cell, 188)
        shifted = bytes([lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41)])
        if 0 <= row < 94 and 0 <= cell < 94 and (pair[0] ^ pair[1]) < 0x80:
            return shifted.decode("cp932"), error.start + 2
    except ValueError:
        pass
    return codecs.lookup_error(errors)(error)


for _errors in ("strict", "replace"):
    codecs.register_error(f"{_WINDOWS_ROWS}-{_errors}", partial(_from_windows_rows, _errors))
