"""OpenDocument spreadsheets. A cell holds its text as it is shown."""

import re
from bisect import bisect
from copy import deepcopy

from tidemill.media.base import Page, damaged
from tidemill.media.office import odf, runs
from tidemill.media.office.content import Content
from tidemill.media.office.number_formats import general
from tidemill.media.office.odf import DRAW, OFFICE, PARAGRAPHS, STYLE, TABLE, TEXT
from tidemill.media.office.package import Element, Package, whole_number
from tidemill.media.office.runs import PLAIN, Look
from tidemill.media.office.sheets.grid import MAX_COLUMNS, Grid
from tidemill.media.text.merged_cells import Merge

_ROW, _COLUMN, _CELL, _SHEET = (TABLE + name for name in ("table-row", "table-column", "table-cell", "table"))
_STYLE, _REPEATED, _USUAL_STYLE = (
    TABLE + one for one in ("style-name", "number-columns-repeated", "default-cell-style-name")
)
_WIDTH, _HEIGHT = TABLE + "number-columns-spanned", TABLE + "number-rows-spanned"
_DEFINITIONS = (OFFICE + "font-face-decls", OFFICE + "automatic-styles", OFFICE + "forms")
_MOST_ROWS = 1 << 24


def read(package: Package, content: Content) -> list[Page]:
    document = odf.Document(package, content, is_sheet=True)
    sheets: dict[Element, _Sheet] = {}
    for element in package.stream("content.xml", *_DEFINITIONS, _ROW, _COLUMN, TABLE + "shapes"):
        if element.tag in _DEFINITIONS:
            document.learn(deepcopy(element))
        elif (table := next(element.iterancestors(_SHEET), None)) is not None:
            if table not in sheets:
                sheets[table] = _Sheet(table, len(sheets) + 1, document, content)
            sheets[table].add(element)
    if not sheets and package.problem():
        raise damaged("workbook")
    pages = [page for sheet in sheets.values() for page in sheet.pages(is_named=len(sheets) > 1)]
    last = len(sheets) or 1
    return [*pages, *(Page(text, last) for text in document.files(last) if text)]


class _Sheet:
    def __init__(self, table: Element, number: int, document: odf.Document, content: Content) -> None:
        self._name, self._number = table.get(TABLE + "name"), number
        self._document = document
        masters = (one.get(STYLE + "master-page-name") for one in document.chain("table", table.get(_STYLE)))
        self._master = next(filter(None, masters), "")
        self._grid, self._row = Grid(content), 0
        self._notes: list[str] = []
        # Where each run of columns ends, and the style of its cells.
        self._ends: list[int] = []
        self._styles: list[str | None] = []

    def pages(self, is_named: bool) -> list[Page]:
        notes = list(dict.fromkeys(self._notes + self._document.margins(self._master)))
        return self._grid.pages(self._name if is_named else None, self._number, notes)

    def add(self, element: Element) -> None:
        if element.tag == _COLUMN:
            self._ends.append(sum(self._ends[-1:]) + max(whole_number(element.get(_REPEATED)), 1))
            self._styles.append(element.get(_USUAL_STYLE))
        elif element.tag == _ROW:
            cells = self._cells(element)
            count = min(max(whole_number(element.get(TABLE + "number-rows-repeated")), 1), _MOST_ROWS)
            for at in range(count) if cells else ():
                self._grid.add(self._row + at, cells)
            self._row += count
        else:
            self._notes += map(self._document.answer, element.iter(DRAW + "control"))
            self._shapes(element)

    def _cells(self, row: Element) -> dict[int, str]:
        found, column = {}, 0
        usual = row.get(_USUAL_STYLE)
        for cell in row:
            settings = dict(cell.items())
            count = max(whole_number(settings[_REPEATED]), 1) if _REPEATED in settings else 1
            style = settings.get(_STYLE) or usual
            if not style and (at := bisect(self._ends, column)) < len(self._styles):
                style = self._styles[at]
            text = self._text(cell, self._document.look("table-cell", style) or PLAIN)
            if text and cell.tag == _CELL:
                for at in range(column, min(column + count, MAX_COLUMNS)):
                    found[at] = text
                if _WIDTH in settings or _HEIGHT in settings:
                    height, width = (whole_number(settings.get(name), 1) for name in (_HEIGHT, _WIDTH))
                    self._grid.merges.append(Merge(self._row, column, height, width))
            column += count
        return found

    def _text(self, cell: Element, look: Look) -> str:
        if (
            len(cell) == 1
            and look == PLAIN
            and not len(only := cell[0])
            and only.tag == PARAGRAPHS[0]
            and only.text
        ):
            return runs.escaped(only.text).strip()
        self._notes += self._document.take_comments(cell) if len(cell) else ()
        lines: list[str] = []
        answers = []
        for child in cell:
            if child.tag in PARAGRAPHS or child.tag == TEXT + "list":
                lines += (runs.inline(self._document.spell_out(one, look)) for one in child.iter(*PARAGRAPHS))
            elif answer := self._document.answer(child):
                answers.append(runs.escaped(answer))
            else:
                self._shapes(child)
        text = "<br>".join(filter(None, lines)) or ("" if lines else runs.inline([(self._value(cell), look)]))
        return " ".join(filter(None, [text, *answers]))

    def _value(self, cell: Element) -> str:
        """For a cell that a program wrote without its text."""
        kind = cell.get(OFFICE + "value-type")
        if value := cell.get(f"{OFFICE}{kind}-value"):
            times = re.fullmatch(r"PT(\d+)H(\d+)M(\d+)(?:\.\d+)?S", value) if kind == "time" else None
            return ":".join(times.groups()) if times else value.upper() if kind == "boolean" else value
        try:
            number = float(cell.get(OFFICE + "value", ""))
        except ValueError:
            return cell.get(TABLE + "formula", "").removeprefix("of:") if kind != "string" else ""
        unit = f" {cell.get(OFFICE + 'currency', '')}".rstrip()
        return f"{general(100 * number)}%" if kind == "percentage" else general(number) + unit

    def _shapes(self, holder: Element) -> None:
        self._notes += [text for _, text in self._document.placed(holder, self._number)]
        self._notes += self._document.texts(holder)
