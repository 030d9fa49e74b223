"""Excel workbooks. The layout is that of ECMA-376, part 1, chapter 18."""

import re
from collections.abc import Iterator

from tidemill.media.base import Page, damaged
from tidemill.media.office import number_formats, ooxml, runs
from tidemill.media.office.content import Content
from tidemill.media.office.package import Element, Package, R, is_on, name_of, whole_number
from tidemill.media.office.runs import Look
from tidemill.media.office.sheets import cells, xlsb
from tidemill.media.office.sheets.cells import CellStyle, Text, column_of
from tidemill.media.office.sheets.formulas import Formulas
from tidemill.media.office.sheets.grid import Grid
from tidemill.media.office.symbols import box
from tidemill.media.text.merged_cells import Merge

_ESCAPE = re.compile(r"_x([\dA-Fa-f]{4})_")
_RANGE = re.compile(r"([A-Z]+)(\d{1,7}):([A-Z]+)(\d{1,7})")
_HEIGHTS = {"superscript": 1, "subscript": -1}
_BOXES = ("Checkbox", "CheckBox", "Radio")
_UNSTYLED = CellStyle()
_UNCOMPUTED = (
    "Some formulas have no saved value and could not be computed. "
    "Open the workbook in a spreadsheet program and save it."
)


def read(package: Package, content: Content) -> list[Page]:
    """Hidden sheets, rows and columns are data like any other."""
    main = package.main_part("xl/workbook.xml")
    book = (
        xlsb.Workbook(package, content, main) if main.endswith(".bin") else _Workbook(package, content, main)
    )
    parts = ooxml.Parts(package, content, has_chart_data=True)
    pages: list[Page] = []
    for number, (name, link) in enumerate(book.sheets, 1):
        if link not in package.links(main):
            continue
        part, grid = package.links(main)[link].part, Grid(content)
        labels = _place_controls(package, part, grid)
        margins = book.fill(grid, name, part) if content.wants_text else []
        comments = package.linked(part, "comments")
        notes = [runs.plain(text) for one in comments for text in book.comments(one)]
        parts.seen.update(comments)
        notes += [one for one in parts.rest(part, number, with_pictures=True) if one not in labels] + margins
        pages += grid.pages(name if len(book.sheets) > 1 else None, number, list(dict.fromkeys(notes)))
    last = len(book.sheets) or 1
    return [*pages, *(Page(text, last) for text in parts.rest(main, last, True) + parts.files(last) if text)]


def _place_controls(package: Package, sheet: str, grid: Grid) -> set[str]:
    """Puts each check box and radio button in the cell that its middle lies in. Gives their labels."""

    def boxes(kind: str, tag: str) -> list[Element]:
        roots = (package.tree(part) for part in package.linked(sheet, kind))
        found = (one for root in roots if root is not None for one in root.iter(tag))
        return [one for one in found if (one.get("ObjectType") or one.get("objectType")) in _BOXES]

    shapes, labels = boxes("vmlDrawing", "{*}ClientData"), set()
    ticks = [one.findtext("{*}Checked", "").strip() == "1" for one in shapes]
    # LibreOffice states them only in parts of their own, which it links in the order of the shapes.
    if shapes and not any(ticks) and len(stated := boxes("ctrlProp", "{*}formControlPr")) == len(shapes):
        ticks = [one.get("checked") == "Checked" for one in stated]
    for data, is_ticked in zip(shapes, ticks, strict=True):
        shape = next(data.iterancestors(), data)
        anchor = [max(whole_number(one), 0) for one in data.findtext("{*}Anchor", "").split(",")]
        if len(anchor) == 8 and "visibility:hidden" not in shape.get("style", "").replace(" ", ""):
            label = " ".join("".join(one.itertext()) for one in shape.iterfind("{*}textbox"))
            # Each edge is a row, and so many pixels into it. Most rows have 20.
            row = (20 * (anchor[2] + anchor[6]) + min(anchor[3], 19) + min(anchor[7], 19)) // 40
            grid.lay_over(row, anchor[0], f"{box(is_ticked)} {label}")
            labels.add(runs.plain(label))
    return labels


class _Workbook:
    def __init__(self, package: Package, content: Content, main: str) -> None:
        root = package.tree(main)
        if root is None or name_of(root) != "workbook":
            raise damaged("workbook")
        # The name of each, and the id of the link to it.
        self.sheets = [
            (one.get("name", ""), one.get(R + "id", "")) for one in root.iterfind("{*}sheets/{*}sheet")
        ]
        self._package, self._content = package, content
        self._formulas = Formulas(package)
        # XlsxWriter saves 0 for every formula, and asks for all to be computed on opening.
        self._doubts_zero = any(is_on(one.get("fullCalcOnLoad")) for one in root.iter("{*}calcPr"))
        from_1904 = any(is_on(one.get("date1904")) for one in root.iterfind("{*}workbookPr"))
        styles, strings = package.sibling(main, "styles"), package.sibling(main, "sharedStrings")
        self._styles = _styles(package.tree(styles) if styles in package else None, from_1904)
        self._strings: list[Text] = []
        for item in package.stream(strings, "{*}si") if strings in package and content.wants_text else ():
            self._strings.append(text := _text(item))
            content.count_text(len(_joined(text)) // 2 + 16)

    def comments(self, part: str) -> Iterator[str]:
        """Excel repeats each thread here, under a notice for older versions."""
        if (root := self._package.tree(part)) is not None:
            threads = {at for at, one in enumerate(root.iter("{*}author")) if (one.text or "")[:3] == "tc="}
            for comment in root.iter("{*}comment"):
                if whole_number(comment.get("authorId")) not in threads:
                    yield from (_joined(_text(text)) for text in comment.iterchildren("{*}text"))

    def fill(self, grid: Grid, name: str, part: str) -> list[str]:
        """Gives the sheet's printed headers and footers."""
        margins, number = [], -1
        tags = ("{*}row", "{*}mergeCell", "{*}hyperlink", "{*}headerFooter")
        for element in self._package.stream(part, *tags):
            kind = name_of(element)
            if kind == "row":
                number = min(max(whole_number(element.get("r")) - 1, number + 1), 1 << 40)
                grid.add(number, self._cells(element, name, number))
            elif kind == "headerFooter":
                margins += [text for one in element for text in cells.margin(_unescaped(one.text or ""))]
            elif kind == "mergeCell" and (area := _RANGE.fullmatch(element.get("ref", ""))):
                left, top, right, bottom = column_of(area[1]), int(area[2]), column_of(area[3]), int(area[4])
                grid.merges.append(Merge(top - 1, left, bottom - top + 1, right - left + 1))
        return margins

    def _cells(self, row: Element, sheet: str, number: int) -> dict[int, str]:
        found: dict[int, str] = {}
        column = -1
        styles, strings = self._styles, self._strings
        namespace = str(row.tag)[:-3]
        value_tag, formula_tag, inline_tag = (namespace + name for name in ("v", "f", "is"))
        for cell in row:
            get = cell.get
            place = get("r")
            column = column_of(place.rstrip("0123456789")) if place else column + 1
            value: Text | None = None
            formula = None
            for child in cell:
                tag = child.tag
                if tag == value_tag:
                    value = child.text
                elif tag == formula_tag:
                    formula = child.text or ""
                elif tag == inline_tag:
                    value = _text(child)
            if value is None and formula is None:
                continue
            style, kind = styles.get(get("s", "0"), _UNSTYLED), get("t", "n")
            is_unsaved = formula is not None and (not value or value == "0")
            if is_unsaved and (self._doubts_zero or (not value and kind != "str")):
                text = self._computed(style, formula or "", sheet, number, column)
            elif kind in ("n", "s") and isinstance(value, str):
                try:
                    text = style.number(float(value)) if kind == "n" else style.text(strings[int(value)])
                except ValueError:
                    text = style.text(value)
                except IndexError:
                    text = ""
                    self._content.lacks("Some cells' text is missing. Replace the file with a whole copy.")
            elif kind == "b":
                text = style.truth(value in ("1", "true"))
            elif kind == "d":
                text = style.text(str(value).replace("T", " ").removesuffix("Z").removesuffix(" 00:00:00"))
            else:
                text = style.text(
                    _unescaped(value) if kind == "str" and isinstance(value, str) else value or ""
                )
            if text:
                found[column] = text
        return found

    def _computed(self, style: CellStyle, formula: str, sheet: str, row: int, column: int) -> str:
        value = self._formulas.value(sheet, row, column)
        if value is None:
            # A formula that is filled down is written out only in its first cell.
            self._content.lacks(None if formula else _UNCOMPUTED)
            return runs.escaped(f"={formula}") if formula else ""
        if isinstance(value, bool):
            return style.truth(value)
        return style.text(value) if isinstance(value, str) else style.number(value)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text) if "_x" in text else text


def _text(item: Element) -> Text:
    """Without the reading aids of Japanese."""
    if len(item) == 1 and not len(only := item[0]):
        return _unescaped(only.text or "")
    pieces = [
        (_unescaped(text.text or ""), None if (font := run.find("{*}rPr")) is None else _look(font))
        for run in item.iterchildren("{*}t", "{*}r")
        for text in run.iter("{*}t")
    ]
    return pieces if any(look for _, look in pieces) else _joined(pieces)


def _joined(text: Text) -> str:
    return text if isinstance(text, str) else "".join(piece for piece, _ in text)


def _look(font: Element) -> Look:
    settings = {name_of(one): one.get("val", "1") for one in font}
    name = settings.get("name") or settings.get("rFont")
    return runs.look(is_on(settings.get("strike")), _HEIGHTS.get(settings.get("vertAlign", ""), 0), name)


def _styles(root: Element | None, from_1904: bool) -> dict[str, CellStyle]:
    if root is None:
        return {}
    codes = number_formats.BUILT_IN | {
        whole_number(one.get("numFmtId")): one.get("formatCode", "")
        for one in root.iterfind("{*}numFmts/{*}numFmt")
    }
    looks = dict(enumerate(map(_look, root.iterfind("{*}fonts/{*}font"))))
    return {
        str(at): CellStyle(
            codes.get(whole_number(one.get("numFmtId")), ""),
            looks.get(whole_number(one.get("fontId")), runs.PLAIN),
            from_1904,
            is_box=len(one) > 0 and one.find(".//{*}xfComplement") is not None,
        )
        for at, one in enumerate(root.iterfind("{*}cellXfs/{*}xf"))
    }
