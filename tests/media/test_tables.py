"""Tables with merged cells."""

import struct
from itertools import pairwise

import docx
import openpyxl
import pytest
import xlwt
from reportlab.platypus import Table

from fixtures import office
from fixtures.documents import drawn_pdf, parsed

# Row, column, height, width and text.
CELLS = [(0, 0, 2, 1, "Mill"), (0, 1, 1, 2, "Sacks"), (1, 1, 1, 1, "Rye"), (1, 2, 1, 1, "Oats")]
CELLS += [(2, 0, 2, 1, "Upper"), (2, 1, 1, 1, "1"), (2, 2, 2, 1, "20"), (3, 1, 1, 1, "3")]
WRITTEN = "| Mill | Sacks / Rye | Sacks / Oats |\n| --- | --- | --- |\n| Upper | 1 | 20 |\n| Upper | 3 |  |"


def word(path):
    document = docx.Document()
    table = document.add_table(4, 3)
    for y, x, height, width, text in CELLS:
        table.cell(y, x).merge(table.cell(y + height - 1, x + width - 1)).text = text
    document.save(path)


def workbook(path):
    book = openpyxl.Workbook()
    for y, x, height, width, text in CELLS:
        book.active.cell(y + 1, x + 1, text)
        book.active.merge_cells(None, y + 1, x + 1, y + height, x + width)
    book.save(path)


def old_workbook(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Tides")
    for y, x, height, width, text in CELLS:
        sheet.write_merge(y, y + height - 1, x, x + width - 1, text)
    book.save(path)


def old_slides(path):
    def shape(*records):
        return office.record(0xF004, *records, version=15)

    is_table = office.record(0xF122, struct.pack("<HI", 0x39F, 1), version=0x13)
    cells = (
        shape(office.record(0xF00F, struct.pack("<4i", x, y, x + width, y + height)), office.slide_text(text))
        for y, x, height, width, text in CELLS
    )
    office.old_slides(path, "", office.record(0xF003, shape(is_table), *cells, version=15))


def html_table(cells=CELLS):
    rows = [""] * (cells[-1][0] + 1)
    for y, _, height, width, text in cells:
        rows[y] += f'<td rowspan="{height}" colspan="{width}">{text}</td>'
    return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>"


MAKERS = {
    "docx": word,
    "epub": lambda path: office.ebook(path, html_table()),
    "html": lambda path: office.web_page(path, html_table()),
    "ppt": old_slides,
    "xls": old_workbook,
    "xlsx": workbook,
}


@pytest.mark.parametrize("format", MAKERS)
def test_each_column_has_all_its_headers_and_each_row_its_label(tmp_path, format):
    MAKERS[format](path := tmp_path / "file")
    assert parsed(path).text == WRITTEN


@pytest.mark.parametrize(
    ("rows", "written"),
    [
        (
            "<td colspan=2>Tides<tr><td>day<td>height<tr><td>Monday<td>4",
            ["Tides", "", "| day | height |", "| Monday | 4 |"],
        ),
        (
            "<td>Name<td colspan=2>Upper mill<tr><td>Town<td>Eling<td>Hants<tr><td>Built<td>1785<td>brick",
            ["| Name | Upper mill | Upper mill |", "| Town | Eling | Hants |", "| Built | 1785 | brick |"],
        ),
        (
            "<td colspan=2>High<td colspan=2>Low<tr><td>1<td>2<td>3<td>4<tr><td>5<td>6<td>7<td>8",
            ["| High | High | Low | Low |", "| 1 | 2 | 3 | 4 |", "| 5 | 6 | 7 | 8 |"],
        ),
        (
            "<th colspan=2>Name<th colspan=2>Home<tr><td>Ann<td>Lee<td>Quay<td>Eling<tr><td>B<td>C<td>D<td>E",
            ["| Name | Name | Home | Home |", "| Ann | Lee | Quay | Eling |", "| B | C | D | E |"],
        ),
        (
            "<th colspan=2>#1<tr><th>Town<td>Eling<tr><th>Walls<td>brick",
            ["\\#1", "", "|  |  |", "| Town | Eling |", "| Walls | brick |"],
        ),
    ],
    ids=["title", "form", "figures", "names", "pairs"],
)
def test_titles_and_data_do_not_become_headers(tmp_path, rows, written):
    text = parsed(office.web_page(tmp_path / "file", f"<table><tr>{rows}</table>")).text
    assert [line for line in text.splitlines() if "---" not in line] == written


@pytest.mark.parametrize(
    "rules",
    [
        [("GRID", (0, 0), (-1, -1))],
        [("LINEABOVE", (0, 0), (-1, 0)), ("LINEBELOW", (0, 1), (-1, 1)), ("LINEBELOW", (0, -1), (-1, -1))],
    ],
    ids=["grid", "three rules"],
)
def test_a_pdf_table_keeps_its_merged_headers(tmp_path, rules):
    rows = [["Mill", "Sacks", "", "Days", ""], ["", "Rye", "Oats", "Wet", "Dry"]]
    rows += [["Upper", 11, 12, 13, 14], ["", 15, 16, 17, 18], ["Lower", 21, 22, 23, 24]]
    merges = [((0, 0), (0, 1)), ((1, 0), (2, 0)), ((3, 0), (4, 0)), ((0, 2), (0, 3))]
    style = [("ALIGN", (1, 0), (-1, -1), "CENTER"), ("VALIGN", (0, 0), (-1, -1), "MIDDLE")]
    style += [*(("SPAN", *merge) for merge in merges), *((*rule, 0.5, "black") for rule in rules)]

    def page(canvas):
        table = Table(rows, 70, style=style)
        table.wrapOn(canvas, 400, 400)
        table.drawOn(canvas, 72, 600)
        canvas.line(78, 627, 130, 627)  # An underline in the merged label.
        canvas.drawString(72, 500, "The year was a good one.")

    trial = parsed(drawn_pdf(tmp_path / "file", page))
    table, _ = (trial.text[slice(*one["span"])] for one in trial.outputs["parse"][0].output.data["blocks"])
    assert table.splitlines() == [
        "| Mill | Sacks / Rye | Sacks / Oats | Days / Wet | Days / Dry |",
        "| --- | --- | --- | --- | --- |",
        "| Upper | 11 | 12 | 13 | 14 |",
        "| Upper | 15 | 16 | 17 | 18 |",
        "| Lower | 21 | 22 | 23 | 24 |",
    ]


@pytest.mark.parametrize(
    "body",
    [
        [["Tarred\nrope", "2", "EUR 5.00"], ["Nails", "9", "EUR 1.00"]],
        [["Tarred\nrope", "a few\ncoils", "dear"], ["Nails", "many", "cheap"], ["Tar", "a tub", "free"]],
        [["Mill Lane\nWoodbridge\nSuffolk", "Quay Side\nIpswich\nSuffolk", "By boat\nat noon"]],
    ],
    ids=["figures", "words", "addresses"],
)
def test_a_table_ruled_only_between_its_columns_keeps_its_rows(tmp_path, body):
    rows = [["Item", "Count", "Price"], *body]
    rules = [("BOX", (0, 0), (-1, -1)), ("LINEAFTER", (0, 0), (-1, -1)), ("LINEBELOW", (0, 0), (-1, 0))]

    def page(canvas):
        style = [("VALIGN", (0, 0), (-1, -1), "TOP"), *((*rule, 0.5, "black") for rule in rules)]
        table = Table(rows, 80, style=style)
        table.wrapOn(canvas, 400, 400)
        table.drawOn(canvas, 72, 600)

    text = parsed(drawn_pdf(tmp_path / "file", page)).text
    assert "\n".join(f"| {' | '.join(row)} |".replace("\n", " ") for row in body) in text


def test_the_close_rows_of_a_statement_without_rules_stay_apart(tmp_path):
    rows = [
        ["Date", "Payee", "Out", "In", "Balance"],
        ["2026-03-01", "Harbour Ropes Ltd", "12.5", "", "987.5"],
        ["2026-03-02", "Salary", "", "2000", "2987.5"],
        ["2026-03-03", "Rent", "800", "", "2187.5"],
        ["2026-03-04", "Corner Shop", "4.25", "", "2183.25"],
        ["2026-03-05", "Refund", "", "15", "2198.25"],
        ["2026-03-06", "Gas", "60", "", "2138.25"],
    ]

    def page(canvas):
        """As a spreadsheet prints it: words to the left of their cells, and figures to the right."""
        canvas.setFont("Helvetica", 10)
        for at, row in enumerate(rows):
            for cell, (left, right) in zip(row, pairwise([57, 115, 207, 235, 265, 311]), strict=True):
                if cell[:1].isdigit():
                    canvas.drawRightString(right - 1, 700 - 12.8 * at, cell)
                else:
                    canvas.drawString(left + 1, 700 - 12.8 * at, cell)

    head, _, *body = parsed(drawn_pdf(tmp_path / "file", page)).text.splitlines()
    assert [line.replace("|", "").split() for line in (head, *body)] == [
        " ".join(row).split() for row in rows
    ]


def test_an_amount_that_is_merged_beside_a_label_stands_once(tmp_path):
    rows = "<th>Order<th>Postage<th>Item<tr><td rowspan=2>17<td rowspan=2>12.50<td>rope<tr><td>tar"
    text = parsed(office.web_page(tmp_path / "file", f"<table><tr>{rows}</table>")).text
    assert text.endswith("| 17 | 12.50 | rope |\n| 17 |  | tar |")


def test_the_first_of_a_list_with_no_remark_is_no_title(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Ann"], ["Bo", "left"], ["Cy"]):
        book.active.append(row)
    book.save(path := tmp_path / "file")
    assert parsed(path).text.endswith("| Ann |  |\n| Bo | left |\n| Cy |  |")


def test_headers_above_figures_are_joined_though_one_is_not_merged(tmp_path):
    rows = "<td colspan=2>Where<td>How many<tr><td>mill<td>town<td>sacks" + "<tr><td>a<td>b<td>12" * 2
    text = parsed(office.web_page(tmp_path / "file", f"<table><tr>{rows}</table>")).text
    assert text.startswith("| Where / mill | Where / town | How many / sacks |")


def test_a_title_above_a_sheets_headers_leaves_them_its_headers(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Tides"], [], ["day", "height"], ["Monday", 4]):
        book.active.append(row)
    book.save(path := tmp_path / "file")
    assert parsed(path).text == "Tides\n\n| day | height |\n| --- | --- |\n| Monday | 4 |"
