"""The binary parts of an Excel workbook. The layout is that of [MS-XLSB]."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from xlrd import error_text_from_code
from xlrd.sheet import unpack_RK

from tidemill.media.base import damaged
from tidemill.media.office import number_formats, runs
from tidemill.media.office.content import Content
from tidemill.media.office.package import Package
from tidemill.media.office.sheets import cells
from tidemill.media.office.sheets.cells import CellStyle
from tidemill.media.office.sheets.grid import MAX_COLUMNS, Grid
from tidemill.media.text.merged_cells import Merge
from tidemill.system import activity

_ROW, _STRING, _FONT, _FORMAT, _STYLE, _SETTINGS, _SHEET, _MERGE = 0, 19, 43, 44, 47, 153, 156, 176
_MARGINS, _CELL_STYLES, _COMMENT = 479, 617, 637
_SHORT_NUMBER, _SHARED, _RICH = 2, 7, 62
# Each as a constant, and as a formula's value.
_ERROR, _TRUTH, _NUMBER, _TEXT = (3, 11), (4, 10), (5, 9), (6, 8)
_STRUCK, _NO_TEXT = 8, 0xFFFFFFFF


class Workbook:
    def __init__(self, package: Package, content: Content, main: str) -> None:
        self._package = package
        self.sheets: list[tuple[str, str]] = []
        from_1904 = False
        with _damage():
            for kind, record in self._records(main):
                from_1904 |= kind == _SETTINGS and bool(record[0] & 1)
                if kind == _SHEET:
                    link, name = list(_strings(record, 8))[:2]
                    self.sheets.append((name, link))
            self._styles = [
                style
                for part in package.linked(main, "styles")
                for style in self._read_styles(part, from_1904)
            ]
            self._strings = [
                text for part in package.linked(main, "sharedStrings") for text in self._texts(part, _STRING)
            ]
        if not self.sheets:
            raise damaged("workbook")

    def comments(self, part: str) -> list[str]:
        with _damage():
            return [text for text in self._texts(part, _COMMENT) if cells.comment(text) == text]

    def fill(self, grid: Grid, name: str, part: str) -> list[str]:
        """Gives the sheet's printed headers and footers."""
        margins, number = [], 0
        row: dict[int, str] = {}
        with _damage():
            for kind, record in self._records(part):
                if kind == _ROW:
                    activity.tick()
                    grid.add(number, row)
                    number, row = max(number, *struct.unpack_from("<I", record)), {}
                elif _SHORT_NUMBER <= kind <= max(_ERROR) or kind == _RICH:
                    if text := self._cell(kind, record):
                        row[struct.unpack_from("<I", record)[0] % MAX_COLUMNS] = text
                elif kind == _MERGE:
                    top, bottom, left, right = struct.unpack_from("<4I", record)
                    grid.merges.append(Merge(top, left, bottom - top + 1, right - left + 1))
                elif kind == _MARGINS:
                    margins += [text for codes in _strings(record, 2) for text in cells.margin(codes)]
        grid.add(number, row)
        return margins

    def _cell(self, kind: int, record: bytes) -> str:
        at = int.from_bytes(record[4:7], "little")
        style = self._styles[at] if at < len(self._styles) else CellStyle()
        if kind == _SHORT_NUMBER:
            return style.number(unpack_RK(record[8:12]))
        if kind in _NUMBER:
            return style.number(*struct.unpack_from("<d", record, 8))
        if kind in _TRUTH:
            return style.truth(bool(record[8]))
        if kind in _ERROR:
            return style.text(error_text_from_code.get(record[8], "#N/A"))
        if kind == _SHARED:
            return style.text(self._strings[struct.unpack_from("<I", record, 8)[0]])
        return style.text(next(_strings(record, 8 if kind in _TEXT else 9), ""))

    def _read_styles(self, part: str, from_1904: bool) -> Iterator[CellStyle]:
        codes, are_cells = dict(number_formats.BUILT_IN), False
        looks: dict[int, runs.Look] = {}
        for kind, record in self._records(part):
            are_cells |= kind == _CELL_STYLES
            if kind == _FORMAT:
                codes[struct.unpack_from("<H", record)[0]] = next(_strings(record, 2), "")
            elif kind == _FONT:
                looks[len(looks)] = runs.look(bool(record[2] & _STRUCK), 0, next(_strings(record, 21), ""))
            elif kind == _STYLE and are_cells:
                code, font = struct.unpack_from("<HH", record, 2)
                yield CellStyle(codes.get(code, ""), looks.get(font, runs.PLAIN), from_1904)

    def _texts(self, part: str, wanted: int) -> Iterator[str]:
        return (next(_strings(record, 1), "") for kind, record in self._records(part) if kind == wanted)

    def _records(self, part: str) -> Iterator[tuple[int, bytes]]:
        """Each begins with its kind and its size, in seven bits to a byte."""
        data, at = self._package.read(part), 0
        while at < len(data):
            fields = [0, 0]
            for field in (0, 1):
                for shift in (0, 7, 14, 21):
                    fields[field] |= (data[at] & 0x7F) << shift
                    at += 1
                    if data[at - 1] < 0x80:
                        break
            yield fields[0], data[at : (at := at + fields[1])]


def _strings(record: bytes, at: int) -> Iterator[str]:
    while at + 4 <= len(record):
        (count,) = struct.unpack_from("<I", record, at)
        yield record[at + 4 : (at := at + 4 + 2 * (count % _NO_TEXT))].decode("utf-16-le", "replace")


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (IndexError, ValueError, struct.error):
        raise damaged("workbook") from None
