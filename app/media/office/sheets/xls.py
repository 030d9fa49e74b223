"""Binary Excel workbooks, through xlrd. The layout is that of [MS-XLS]."""

import io
import struct
from collections.abc import Iterator
from itertools import pairwise

import olefile
import xlrd

from tidemill.errors import InputError
from tidemill.media.base import Page, damaged, locked
from tidemill.media.office import embedded, number_formats, runs
from tidemill.media.office.content import Content
from tidemill.media.office.sheets import cells
from tidemill.media.office.sheets.cells import CellStyle
from tidemill.media.office.sheets.grid import Grid
from tidemill.media.office.symbols import box
from tidemill.media.text.merged_cells import Merge
from tidemill.system import activity

_START, _END, _HEADER, _FOOTER, _CONTINUATION, _OBJECT, _BOX_TEXT = 0x809, 0xA, 0x14, 0x15, 0x3C, 0x5D, 0x1B6
_DRAWING, _CHART_TEXT = 0xEC, 0x100D
_ANCHOR = b"\0\0\x10\xf0\x12\0\0\0"
_CHECK_BOX, _RADIO_BUTTON, _STATE, _OLD_STATE = 11, 12, 0x12, 0x0A
_EXCEL_97 = 80


def read(data: bytes, content: Content) -> list[Page]:
    """Takes a compound file, or the workbook's own stream."""
    try:
        if data.startswith(embedded.OLE):
            storage = olefile.OleFileIO(io.BytesIO(data))
            data = storage.openstream("Workbook" if storage.exists("Workbook") else "Book").read()
        book = xlrd.open_workbook(
            file_contents=data, logfile=io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True
        )
        return list(_pages(book, data, content))
    except InputError:
        raise
    # Both libraries let errors of many kinds through.
    except Exception as error:
        raise (locked if "encrypted" in str(error) else damaged)("workbook") from None


def _pages(book: xlrd.Book, data: bytes, content: Content) -> Iterator[Page]:
    looks = [
        runs.look(bool(font.struck_out), {1: 1, 2: -1}.get(font.escapement, 0), font.name)
        for font in book.font_list
    ]
    codes = {key: one.format_str for key, one in book.format_map.items()} | number_formats.BUILT_IN
    codes |= {key: one.format_str for key, one in book.format_map.items() if 41 <= key <= 44}
    styles = [
        CellStyle(
            codes.get(one.format_key) or "", looks[min(one.font_index, len(looks) - 1)], bool(book.datemode)
        )
        for one in book.xf_list
    ]
    for index in range(book.nsheets):
        sheet, grid = book.sheet_by_index(index), Grid(content)
        notes = list(_notes(data, book._sh_abs_posn[index], grid)) if book.biff_version >= _EXCEL_97 else []
        for y in range(sheet.nrows):
            activity.tick()
            row = {}
            for x, (kind, value) in enumerate(zip(sheet.row_types(y), sheet.row_values(y), strict=True)):
                if value == "":
                    continue
                style = styles[sheet.cell_xf_index(y, x)]
                if rich := sheet.rich_text_runlist_map.get((y, x)):
                    spans = pairwise([(0, None), *rich, (len(value), None)])
                    value = [
                        (value[a:b], None if font is None else looks[font]) for (a, font), (b, _) in spans
                    ]
                if kind == xlrd.XL_CELL_ERROR:
                    value = xlrd.error_text_from_code.get(value, "#N/A")
                if kind == xlrd.XL_CELL_BOOLEAN:
                    row[x] = style.truth(bool(value))
                elif text := style.text(value) if isinstance(value, str | list) else style.number(value):
                    row[x] = text
            grid.add(y, row)
        grid.merges = [Merge(y, x, bottom - y, right - x) for y, bottom, x, right in sheet.merged_cells]
        yield from grid.pages(sheet.name if book.nsheets > 1 else None, index + 1, list(dict.fromkeys(notes)))
        book.unload_sheet(index)


def _notes(data: bytes, at: int, grid: Grid) -> Iterator[str]:
    """A sheet's printed margins, comments, text boxes and chart titles. Its check boxes go into the grid."""
    depth = wanted = 0
    text, mark, cell = "", "", (0, 0)
    while at + 4 <= len(data):
        kind, size = struct.unpack_from("<HH", data, at)
        record = data[at + 4 : (at := at + 4 + size)]
        # A chart lies within its sheet, between a start and an end of its own.
        depth += (kind == _START) - (kind == _END)
        if not depth:
            return
        if kind in (_HEADER, _FOOTER):
            yield from cells.margin(_characters(record[2:]))
        elif kind == _CHART_TEXT:
            yield runs.plain(_characters(record[3:]))
        elif kind == _DRAWING and (anchor := record.partition(_ANCHOR)[2]):
            left, top, below_top, bottom, below_bottom = struct.unpack_from("<2xH2xHH4xHH", anchor)
            cell = (256 * (top + bottom) + below_top + below_bottom) // 512, left
        elif kind == _OBJECT:
            mark = box(_is_checked(record)) if record[4] in (_CHECK_BOX, _RADIO_BUTTON) else ""
            grid.lay_over(*cell, mark)
        elif kind == _BOX_TEXT:
            text, (wanted,) = "", struct.unpack_from("<H", record, 10)
        elif kind == _CONTINUATION and len(text) < wanted:
            text += _characters(record)
            if len(text.encode("utf-16-le")) >= 2 * wanted:
                wanted = 0
                grid.lay_over(*cell, text if mark else "")
                yield "" if mark else runs.plain(cells.comment(text))


def _is_checked(record: bytes) -> bool:
    """LibreOffice writes only the older of two fields."""
    at, fields = 0, {}
    while at + 6 <= len(record):
        kind, size, value = struct.unpack_from("<3H", record, at)
        fields[kind] = value
        at += 4 + size
    return bool(fields.get(_STATE, fields.get(_OLD_STATE)) == 1)


def _characters(data: bytes) -> str:
    """The first byte says whether they are wide."""
    return data[1:].decode("utf-16-le" if data[:1] == b"\1" else "latin-1", "replace")
