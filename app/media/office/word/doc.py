"""Makes up for what the reader passes over in a binary Word file. The layout is that of [MS-DOC]."""

import io
import re
import struct
from bisect import bisect_left
from collections.abc import Container, Iterator
from itertools import pairwise, zip_longest

import olefile

from tidemill.media.office.compound import Script, edited, with_stand_ins
from tidemill.media.office.content import Content
from tidemill.media.office.source import Source
from tidemill.media.office.word import doc_symbols
from tidemill.media.text.script_marks import LOWERED, RAISED

_STREAM = "WordDocument"
# Offsets in the file information block.
_FLAGS, _STORY_LENGTHS, _FORMATTING_TABLE, _PIECE_TABLE = 0x0A, 0x4C, 0xFA, 0x1A2
_FONT_TABLE = 0x112
_USES_TABLE_ONE, _ENCRYPTED, _ONE_BYTE_TEXT = 0x200, 0x100, 1 << 30
_WORD_97 = 0xC1
_PAGE_BYTES = 512
_DELETED, _STRUCK_OUT = b"\x00\x08", b"\x37\x08"
_SCRIPTS = {b"\x48\x2a\x01": RAISED, b"\x48\x2a\x02": LOWERED}
# Hidden, and the opposite of what the style says. Such text becomes optional hyphens, which are not shown.
_HIDDEN, _UNSEEN = (b"\x3c\x08\x01", b"\x3c\x08\x81"), 0x1F
# By the top three bits of a property's code. At 6, the first byte gives the length.
_OPERAND_BYTES = (1, 1, 2, 4, 2, 2, 0, 3)
_FIELD_CODE = re.compile("\x13[^\x13\x14\x15]*[\x14\x15]")


def load(data: bytes, content: Content) -> Source:
    """With tracked deletions struck out, no hidden text, and the text of headers, comments and text boxes."""

    stand_ins: dict[int, str] = {}

    def mend(main: bytearray) -> tuple[list[str], list[Script]]:
        version, flags = struct.unpack_from("<H", main, 2)[0], struct.unpack_from("<H", main, _FLAGS)[0]
        if version < _WORD_97 or flags & _ENCRYPTED:
            return [], []
        storage = olefile.OleFileIO(io.BytesIO(data))
        table = storage.openstream("1Table" if flags & _USES_TABLE_ONE else "0Table").read()
        whole = bytes(main)
        properties = list(_properties(whole, table))
        stand_ins.update(_spell_out(main, table, storage, properties, content))
        for _, at, width in _formatted(whole, table, properties, _HIDDEN):
            # Marks of paragraphs, cells and fields stay.
            if int.from_bytes(whole[at : at + width], "little") >= ord(" "):
                main[at : at + width] = _UNSEEN.to_bytes(width, "little")
        for at, _ in properties:
            if whole.startswith(_DELETED, at):
                main[at : at + 2] = _STRUCK_OUT
        scripts = [
            Script(at, width, _SCRIPTS[key])
            for key, at, width in _formatted(whole, table, properties, _SCRIPTS)
        ]
        return _margins(bytes(main), table), scripts

    mended, found = edited(data, _STREAM, mend)
    margins, scripts = found or ([], [])
    twin = with_stand_ins(mended, _STREAM, scripts)
    return Source(mended, margins=margins, twin=twin, stand_ins=stand_ins)


def _spell_out(
    main: bytearray,
    table: bytes,
    storage: olefile.OleFileIO,
    properties: list[tuple[int, range]],
    content: Content,
) -> dict[int, str]:
    """Writes symbols and check boxes as characters. Gives those that only stand in for them."""
    whole = bytes(main)
    text = _text(whole, table, 0, len(whole))
    writer, fonts = doc_symbols.Writer(main, text), doc_symbols.fonts(_slice(whole, table, _FONT_TABLE))
    in_fonts = {doc_symbols.FONT + struct.pack("<H", number): one for number, one in fonts.items()}
    for key, at, width in _formatted(whole, table, properties, in_fonts, 4):
        if symbol := in_fonts[key].get(int.from_bytes(whole[at : at + width], "little")):
            writer.write(at, width, symbol)
    inserted = {whole[at : at + 6] for at, _ in properties if whole.startswith(doc_symbols.SYMBOL, at)}
    for key, at, width in _formatted(whole, table, properties, inserted, 6):
        font, code = struct.unpack("<2xHH", key)
        symbol = fonts.get(font, {}).get(code, chr(code))
        writer.write(at, width, symbol if symbol.isprintable() else " ")
    if "FORMCHECKBOX" in text and storage.exists("Data"):
        data = storage.openstream("Data").read()
        offsets = {
            run.start: at + 2 for at, run in properties if whole.startswith(doc_symbols.FIELD_DATA, at)
        }
        for _, places in _pieces(whole, table):
            for field in doc_symbols.CHECK_BOX.finditer(_units(whole, places)):
                if offset := offsets.get(places[field.start(1)]):
                    symbols = doc_symbols.check_box(data, *struct.unpack_from("<I", whole, offset))
                    for place, one in zip_longest(
                        places[slice(*field.span())], symbols, fillvalue=chr(_UNSEEN)
                    ):
                        writer.write(int(place), places.step, one)
    content.lacks(None if writer.is_whole else "Some symbols are not read. Save the document as docx.")
    return writer.stand_ins


def _units(main: bytes, places: range) -> str:
    return "".join(chr(int.from_bytes(main[at : at + places.step], "little")) for at in places)


def _slice(main: bytes, table: bytes, pointer: int) -> bytes:
    start, length = struct.unpack_from("<II", main, pointer)
    return table[start : start + length]


def _properties(main: bytes, table: bytes) -> Iterator[tuple[int, range]]:
    """Where each property of characters is, and the bytes of the text that has it."""
    index = _slice(main, table, _FORMATTING_TABLE)
    count = (len(index) - 4) // 8
    for (number,) in set(struct.iter_unpack("<I", index[4 * count + 4 :])):
        page = (number & 0x3FFFFF) * _PAGE_BYTES
        runs = main[page + _PAGE_BYTES - 1]
        bounds = pairwise(struct.unpack_from(f"<{runs + 1}I", main, page))
        for offset, run in zip(main[page + 4 * runs + 4 : page + 5 * runs + 4], bounds, strict=True):
            at = page + 2 * offset + 1
            end = at + main[at - 1] if offset else at
            while at + 2 < end:
                yield at, range(*run)
                at += 2 + (_OPERAND_BYTES[main[at + 1] >> 5] or 1 + main[at + 2])


def _formatted(
    main: bytes, table: bytes, properties: list[tuple[int, range]], wanted: Container[bytes], size: int = 3
) -> Iterator[tuple[bytes, int, int]]:
    """The property, the place and the width of each character that has one of those wanted."""
    runs = [(run, key) for at, run in properties if (key := main[at : at + size]) in wanted]
    for _, places in _pieces(main, table) if runs else ():
        text = _units(main, places)
        # A field's code, such as a link's address, has the format of its text.
        codes = {at for code in _FIELD_CODE.finditer(text) for at in places[slice(*code.span())]}
        for run, key in runs:
            shared = places[bisect_left(places, run.start) : bisect_left(places, run.stop)]
            yield from ((key, at, places.step) for at in shared if at not in codes)


def _margins(main: bytes, table: bytes) -> list[str]:
    body, footnotes, headers, _, comments, endnotes, *boxes = struct.unpack_from("<8I", main, _STORY_LENGTHS)
    start = body + footnotes
    after_notes = start + headers + comments + endnotes
    text = _text(main, table, after_notes, after_notes + sum(boxes))
    text += _text(main, table, start, start + headers + comments)
    return [
        re.sub("[\x00-\x08\x14\x15\x1f]", "", line)
        for line in re.split("[\r\x07]", _FIELD_CODE.sub("", text))
    ]


def _pieces(main: bytes, table: bytes) -> Iterator[tuple[int, range]]:
    """The number of each piece's first character, and the places of its characters."""
    pieces = _slice(main, table, _PIECE_TABLE)
    at = 0
    while pieces[at] == 1:
        at += 3 + struct.unpack_from("<H", pieces, at + 1)[0]
    count = (len(pieces) - at - 9) // 12
    reached = 0
    for number, stop in enumerate(struct.unpack_from(f"<{count}I", pieces, at + 9)):
        (place,) = struct.unpack_from("<I", pieces, at + 9 + 4 * count + 8 * number + 2)
        width, origin = (1, place % _ONE_BYTE_TEXT // 2) if place & _ONE_BYTE_TEXT else (2, place)
        # No sound file has more characters than bytes.
        if reached < stop <= len(main):
            yield reached, range(origin, min(origin + width * (stop - reached), len(main)), width)
            reached = stop


def _text(main: bytes, table: bytes, first: int, end: int) -> str:
    wanted = (places[max(first - start, 0) : max(end - start, 0)] for start, places in _pieces(main, table))
    return "".join(
        main[places.start : places.stop].decode("cp1252" if places.step == 1 else "utf-16-le", "replace")
        for places in wanted
    )
