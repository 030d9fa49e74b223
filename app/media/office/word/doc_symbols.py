"""The symbols and check boxes of a binary Word file, which anydoc would drop or take for letters."""

import re
import struct
from collections.abc import Iterator

from tidemill.media.office.symbols import box, characters_of

FONT, SYMBOL, FIELD_DATA = b"\x4f\x4a", b"\x09\x6a", b"\x03\x6a"
CHECK_BOX = re.compile("\x13 *FORMCHECKBOX *(\x01)[^\x13\x15]{0,9}\x15")

_FONT_NAME = 40
# Where a form field's settings begin in its data, and the result that means its default.
_SETTINGS, _DEFAULT = 72, 25
# Rare characters that Windows's one-byte code pages agree on. Those of East Asia and Thai have two of them.
_SPARE = "{}¦¬¶†‡‰‹›©®™"
_OTHER_CODE_PAGES = (0x04, 0x11, 0x12, 0x1E)


def fonts(table: bytes) -> dict[int, dict[int, str]]:
    """By their numbers, those that hold symbols."""
    names = (
        entry[_FONT_NAME:].decode("utf-16-le", "replace").partition("\0")[0] for entry in _entries(table)
    )
    return {number: characters for number, name in enumerate(names) if (characters := characters_of(name))}


def _entries(table: bytes) -> Iterator[bytes]:
    at = 4
    while at < len(table):
        yield table[at : (at := at + table[at] + 1)]


def check_box(data: bytes, at: int) -> str:
    settings, _, _, name_length = struct.unpack_from("<4H", data, at + _SETTINGS)
    if (result := settings >> 2 & 0x1F) == _DEFAULT:
        (result,) = struct.unpack_from("<H", data, at + _SETTINGS + 10 + 2 * name_length)
    return box(result == 1)


class Writer:
    """Text of one byte to a character has no room for a symbol. One that the text lacks stands in for it."""

    def __init__(self, stream: bytearray, text: str) -> None:
        self._stream = stream
        # The document's language, which is kept elsewhere if it is East Asian.
        spare = _SPARE[:2] if stream[0x3C if stream[0x0B] & 0x40 else 6] in _OTHER_CODE_PAGES else _SPARE
        self._spare = [one for one in spare if one not in text]
        self._given: dict[str, str] = {}
        self.is_whole = True

    @property
    def stand_ins(self) -> dict[int, str]:
        """For `str.translate`."""
        return {ord(one): symbol for symbol, one in self._given.items()}

    def write(self, at: int, width: int, symbol: str) -> None:
        if symbol.isascii() or (width == 2 and ord(symbol) < 0x10000):
            self._stream[at : at + width] = ord(symbol).to_bytes(width, "little")
        elif symbol in self._given or self._spare:
            one = self._given[symbol] = self._given.get(symbol) or self._spare.pop()
            self._stream[at : at + width] = one.encode("cp1252" if width == 1 else "utf-16-le")
        else:
            self.is_whole = False
