"""Excel workbooks. Text stays text, and what outgrows a cell or a sheet goes on in another."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from tidemill.exports.cells import Cell, cells
from tidemill.exports.records import Layout, Record

SHEET_ROWS = 1 << 20
# In UTF-16 units.
_CELL_LENGTH = 32_767
_EXACT_DIGITS = 15


def write_xlsx(records: Iterable[Record], file: BinaryIO, layout: Layout) -> None:
    from xlsxwriter import Workbook

    with tempfile.TemporaryDirectory() as folder:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        lines = cells(records, layout)
        names = next(lines)
        main = _Sheets(book, "chunks" if layout.chunks else "rows", names)
        main.open_next()
        rest = _Sheets(book, "continued", ["sheet", "row", "column", "text"])
        for line in lines:
            pieces = [list(_pieces(cell)) for cell in line]
            place = main.append([first for first, *_ in pieces])
            for name, (_, *more) in zip(names, pieces, strict=True):
                for piece in more:
                    rest.append([*place, name, piece])
        book.close()


def _pieces(cell: Cell) -> Iterator[Cell]:
    while isinstance(cell, str) and len(cell) > _CELL_LENGTH // 2:
        units = cell[:_CELL_LENGTH].encode("utf-16-le")
        head = units[: 2 * _CELL_LENGTH].decode("utf-16-le", errors="ignore")
        if head == cell:
            break
        yield head
        cell = cell[len(head) :]
    yield cell


class _Sheets:
    """One table, over as many sheets as it needs."""

    def __init__(self, book: Any, name: str, header: Sequence[Cell]) -> None:
        self._book, self._name, self._header = book, name, header
        self._sheet: Any = None
        self._count, self._row = 0, SHEET_ROWS

    def open_next(self) -> None:
        self._count, self._row = self._count + 1, 0
        self._sheet = self._book.add_worksheet(
            f"{self._name} {self._count}" if self._count > 1 else self._name
        )
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_column(0, len(self._header) - 1, 20)
        self.append(self._header)

    def append(self, line: Sequence[Cell]) -> tuple[str, int]:
        """Returns its sheet and its row, as Excel counts them."""
        if self._row == SHEET_ROWS:
            self.open_next()
        for column, cell in enumerate(line):
            if cell is not None and cell != "":
                self._write(column, cell)
        self._row += 1
        return self._sheet.name, self._row

    def _write(self, column: int, cell: str | float) -> None:
        at = self._row, column
        if isinstance(cell, bool):
            self._sheet.write_boolean(*at, cell)
        elif not isinstance(cell, str) and _is_kept_exactly(cell):
            self._sheet.write_number(*at, cell)
        elif (text := str(cell)).startswith("<r>"):
            # XlsxWriter would take it for its own markup, and leave it unescaped.
            self._sheet.write_rich_string(*at, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(*at, text)


def _is_kept_exactly(number: float) -> bool:
    return abs(number) < 10**_EXACT_DIGITS if isinstance(number, int) else math.isfinite(number)
