"""The text and the bitmaps in a drawing: EMF, WMF or SVG. The layouts are those of [MS-EMF] and [MS-WMF]."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tidemill.errors import InputError
from tidemill.media.office.package import MAX_PART_BYTES

_PLACEABLE = b"\xd7\xcd\xc6\x9a"
_EMF_TEXT, _EMF_SMALL_TEXT, _EMF_COMMENT, _EMF_MOVE = 84, 108, 70, 27
# Where each record that draws a bitmap says where its header and its pixels are.
_EMF_BITMAPS = {76: 84, 77: 84, 80: 48, 81: 48, 114: 84}
_GLYPHS, _NO_RECTANGLE, _NARROW = 0x10, 0x100, 0x200
_PLUS_STRING = 0x401C
_WMF_TEXT, _WMF_EXTENDED_TEXT, _WMF_FONT, _WMF_MOVE = 0x521, 0xA32, 0x2FB, 0x214
_WMF_BITMAPS = {0xF43: 28, 0xB41: 26, 0x940: 22}
_CODE_PAGES = {128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 177: 1255, 178: 1256}
_CODE_PAGES |= {186: 1257, 204: 1251, 222: 874, 238: 1250}


class _Text(NamedTuple):
    text: str
    x: float
    y: float
    # Zero if it is not known.
    width: float = 0


def read(data: bytes) -> tuple[str, list[bytes]] | None:
    """Its lines of text in the order of drawing, and its bitmaps as files. None if it is no drawing."""
    if data.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            data = zlib.decompressobj(31).decompress(data, MAX_PART_BYTES)
    found: list[_Text | bytes] = []
    # What was drawn ahead of damage stays.
    with suppress(struct.error, IndexError):
        if data[40:44] == b" EMF":
            found.extend(_enhanced(data))
        elif data.startswith((_PLACEABLE, b"\x01\0\x09\0", b"\x02\0\x09\0")):
            found.extend(_windows(data))
        elif b"<svg" in data[:4096]:
            return _scalable(data)
        else:
            return None
    texts = [one for one in found if isinstance(one, _Text)]
    return _lines(texts), [one for one in found if isinstance(one, bytes)]


def _scalable(data: bytes) -> tuple[str, list[bytes]] | None:
    from tidemill.media.text import encoding, html, svg

    source = encoding.decode(data)
    try:
        return svg.read(source).pages[0].markdown, [picture.data for picture in html.pictures(source)]
    except InputError:
        return None


def _lines(texts: list[_Text]) -> str:
    """A word may be drawn in pieces, and a shadow draws it twice."""
    pieces, last = [], _Text("", 0, 0)
    for one in texts:
        letter = last.width / max(len(last.text), 1)
        if one.text == last.text and abs(one.x - last.x) + abs(one.y - last.y) <= letter / 2:
            continue
        is_joined = last.width and abs(one.x - last.x - last.width) < letter / 4
        pieces += ["\n" if abs(one.y - last.y) > letter / 2 else "" if is_joined else " ", one.text]
        last = one
    return "\n".join(" ".join(line.split()) for line in "".join(pieces).split("\n") if line.strip())


def _enhanced(data: bytes) -> Iterator[_Text | bytes]:
    at, origin, has_text = 0, (0, 0), False
    # EMF+ has records of its own, which most files repeat as plain ones.
    plus: list[_Text] = []
    while at + 8 <= len(data):
        kind, size = struct.unpack_from("<II", data, at)
        record = data[at : (at := at + max(size, 8))]
        if kind == _EMF_MOVE:
            origin = struct.unpack_from("<ii", record, 8)
        elif kind == _EMF_TEXT:
            x, y, count, start, options, steps = struct.unpack_from("<iiIII16xI", record, 36)
            if count and not options & _GLYPHS:
                has_text = True
                width = sum(struct.unpack_from(f"<{count}i", record, steps)) if steps else 0
                yield _Text(_wide(record, start, count), x or origin[0], y or origin[1], width)
        elif kind == _EMF_SMALL_TEXT:
            x, y, count, options = struct.unpack_from("<iiII", record, 8)
            start = 36 if options & _NO_RECTANGLE else 52
            narrow = record[start : start + count].decode("latin-1")
            yield _Text(narrow if options & _NARROW else _wide(record, start, count), x, y)
        elif kind in _EMF_BITMAPS:
            header, header_size, pixels, pixels_size = struct.unpack_from("<4I", record, _EMF_BITMAPS[kind])
            if pixels_size:
                yield _bitmap(record[header : header + header_size], record[pixels : pixels + pixels_size])
        elif kind == _EMF_COMMENT and record[12:16] == b"EMF+":
            plus += _plus(record[16:])
    yield from [] if has_text else plus


def _plus(data: bytes) -> Iterator[_Text]:
    at = 0
    while at + 12 <= len(data):
        kind, size = struct.unpack_from("<H2xI", data, at)
        if kind == _PLUS_STRING:
            count, x, y = struct.unpack_from("<Iff", data, at + 20)
            yield _Text(_wide(data, at + 40, count), x, y)
        at += max(size, 12)


def _windows(data: bytes) -> Iterator[_Text | bytes]:
    at, origin, page = 18 + 22 * data.startswith(_PLACEABLE), (0, 0), 1252
    while at + 6 <= len(data):
        words, kind = struct.unpack_from("<IH", data, at)
        record = data[at : (at := at + max(2 * words, 6))]
        if kind == _WMF_FONT:
            page = _CODE_PAGES.get(record[19], page)
        elif kind == _WMF_MOVE:
            origin = struct.unpack_from("<hh", record, 6)[::-1]
        elif kind == _WMF_TEXT:
            (count,), (y, x) = struct.unpack_from("<H", record, 6), struct.unpack("<hh", record[-4:])
            yield _Text(record[8 : 8 + count].decode(f"cp{page}", "replace"), x, y)
        elif kind == _WMF_EXTENDED_TEXT:
            y, x, count, options = struct.unpack_from("<hhHH", record, 6)
            start = 22 if options & 6 else 14
            width = sum(step for (step,) in struct.iter_unpack("<h", record[start + count + count % 2 :]))
            text = record[start : start + count].decode(f"cp{page}", "replace")
            yield _Text(text, x or origin[0], y or origin[1], width)
        elif kind in _WMF_BITMAPS and len(bitmap := record[_WMF_BITMAPS[kind] :]) > 40:
            size, bits, method, colours = struct.unpack_from("<I10xHI12xI", bitmap)
            size += 4 * (colours or (1 << bits if bits <= 8 else 3 * (method == 3)))
            yield _bitmap(bitmap[:size], bitmap[size:])


def _wide(record: bytes, start: int, count: int) -> str:
    return record[start : start + 2 * count].decode("utf-16-le", "replace")


def _bitmap(header: bytes, pixels: bytes) -> bytes:
    """Methods 4 and 5 are a whole JPEG or PNG."""
    if header[16:17] in (b"\4", b"\5"):
        return pixels
    start = 14 + len(header)
    return struct.pack("<2sI4xI", b"BM", start + len(pixels), start) + header + pixels
