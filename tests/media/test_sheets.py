"""Spreadsheets: xlsx, xlsb, xls and ods."""

import struct
import tracemalloc
from datetime import date

import openpyxl
import pytest
import xlsxwriter
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from fixtures import office
from fixtures.documents import left_for_ocr, parsed, problem_code, scan_of
from fixtures.packages import linked, open_style, rewritten
from tidemill.datatypes.media_info import Part
from tidemill.media.office import content, package, reader
from tidemill.media.office.number_formats import formatter
from tidemill.media.office.sheets import formulas
from tidemill.media.pixels import pixels
from tidemill.media.sniff import sniff
from tidemill.media.text import delimited


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def lines(path):
    trial = parsed(path)
    assert trial.outcome.status == "done", trial.outcome.problem
    return [line for line in trial.text.splitlines() if line.strip("|- ")]


def saved(path, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path)
    return path


def written(path, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
    return path


def open_sheet(path, *rows, styles=""):
    body = "".join(f"<table:table-row {settings}>{cells}</table:table-row>" for settings, cells in rows)
    return office.open_document(path, "spreadsheet", f"<table:table>{body}</table:table>", styles)


def cell(text, settings=""):
    return f"<table:table-cell {settings}><text:p>{text}</text:p></table:table-cell>"


@pytest.mark.parametrize(
    ("code", "value", "shown"),
    [
        ("General", 0.1 + 0.2, "0.3"),
        ("General", 1234567890123456.0, "1234567890123460"),
        ("0.00", 2.675, "2.68"),
        ("0.00", -0.001, "0.00"),
        ("#,##0", -1234567.5, "-1,234,568"),
        ("#,##0.00;[Red](#,##0.00)", -1234.5, "(1,234.50)"),
        ('_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', 0, "$-"),
        ("#,##0.00\\ [$€-407]", 12, "12.00 €"),
        ("0.0%", 0.1255, "12.6%"),
        ('0.0,,"M"', 2_450_000, "2.5M"),
        ("00000", 123, "00123"),
        ("(000) 000-0000", 5551234567, "(555) 123-4567"),
        ("#.##", 0.5, ".5"),
        ("0.00E+00", 99999, "1.00E+05"),
        ("##0.0E+0", 0.01234, "12.3E-3"),
        ("# ?/?", 2.75, "2 3/4"),
        ("?/16", 0.5, "8/16"),
        ('[>=1000]0,"k";0', 12400, "12k"),
        ('General" kg"', -3.5, "-3.5 kg"),
        ('"Yes";;"No"', 0, "No"),
        ("dd/mm/yy", 45658.5, "2025-01-01"),
        ("m/d/yy h:mm", 45658.75, "2025-01-01 18:00:00"),
        ("h:mm AM/PM", 0.3125, "07:30:00"),
        ("[h]:mm", 1.5, "36:00:00"),
        ("mm:ss.00", 83.25 / 86400, "00:01:23.25"),
        ("#,##0.00 USD", 5, "5.00 USD"),
        ('[=1]"one";[=2]"two"', 3, "3"),
        ("yyyy-mm-dd", -7.5, "-7.5"),
        ("yyyy-mm-dd", 1e300, "1e+300"),
    ],
)
def test_numbers_are_written_as_their_format_shows_them(code, value, shown):
    assert formatter(code)(value) == shown


def test_dates_may_count_from_1904(path):
    with xlsxwriter.Workbook(path, {"date_1904": True, "default_date_format": "d mmm"}) as book:
        book.add_worksheet().write(0, 0, date(2025, 3, 4))
    assert lines(path) == ["| 2025-03-04 |"]


@pytest.mark.parametrize("make", [saved, written])
def test_formulas_without_a_saved_value_are_computed(path, make):
    rows = [
        [4, 12.5, "=A1*B1"],
        ['=IF(C1>9,"dear","cheap")', "=A1>5", "=SUM(A1:C1)"],
        ["=TODAY()", "=A3+1", "=1/0"],
    ]
    assert lines(make(path, rows)) == [
        "| 4 | 12.5 | 50 |",
        "| dear | FALSE | 66.5 |",
        "| =TODAY() | =A3+1 | #DIV/0! |",
    ]


def test_a_saved_value_is_not_computed_again(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_formula(0, 0, "=1+1", None, 7)
    assert lines(path) == ["| 7 |"]


@pytest.mark.parametrize("limit", ["MAX_COMPUTED_BYTES", "MAX_WORK"])
def test_a_workbook_too_large_to_compute_gives_its_formulas(path, monkeypatch, limit):
    monkeypatch.setattr(formulas, limit, 100)
    assert lines(saved(path, [[4, "=SUM(A1:A200)"]])) == ["| 4 | =SUM(A1:A200) |"]
    rewritten(path, lambda _, data: data.replace(b"<f>SUM(A1:A200)</f>", b'<f t="shared" si="0"/>'))
    assert "no saved value" in parsed(path).outcome.problem.message


def styled_xlsx(path):
    def change(sheet):
        sheet["A1"].font = sheet["B1"].font = Font(strike=True)
        sheet["C1"].font = Font(name="Wingdings")
        sheet.oddHeader.center.text, sheet.oddHeader.center.size = "Mill && Co", 14
        sheet.oddFooter.left.text, sheet.oddFooter.right.text = "Tariff &P", "Page &P of &N"
        sheet.parent.create_sheet("Old").append(["Skua"])
        sheet.parent["Old"].sheet_state = "veryHidden"

    saved(path, [["Tar", 84, "ü", CellRichText(TextBlock(InlineFont(strike=True), "30"), "45")]], change)


def styled_xls(path):
    book = xlwt.Workbook()
    sheet, struck = book.add_sheet("Sheet"), xlwt.easyxf("font: struck_out on")
    for x, value in enumerate([("Tar", struck), (84, struck), ("ü", xlwt.easyxf("font: name Wingdings"))]):
        sheet.write(0, x, *value)
    sheet.write_rich_text(0, 3, [("30", struck.font), ("45", xlwt.Font())])
    sheet.header_str, sheet.footer_str = b"&C&14 Mill && Co", b"&LTariff &P&RPage &P of &N"
    old = book.add_sheet("Old")
    old.write(0, 0, "Skua")
    old.visibility = 2
    book.save(path)


@pytest.mark.parametrize("make", [styled_xlsx, styled_xls])
def test_strikes_ticks_margins_and_hidden_sheets(path, make):
    make(path)
    row = "| ~~Tar~~ | ~~84~~ | ✓ | ~~30~~45 |"
    assert lines(path) == ["## Sheet", row, "Mill & Co", "Tariff", "## Old", "| Skua |"]


def test_an_ods_cell_has_its_own_look_and_its_spans(path):
    struck = 'style:text-line-through-style="solid"'
    styles = open_style("S", "table-cell", struck) + open_style("T", "text", struck)
    styles += open_style("W", "table-cell", 'style:font-name="Wingdings"')
    cells = cell("Tar", 'table:style-name="S"') + cell(
        "û", 'table:style-name="W" table:number-columns-repeated="2"'
    )
    cells += cell('<text:span text:style-name="T">30</text:span>45')
    cells += '<table:table-cell office:value-type="percentage" office:value="0.07"/>'
    assert lines(open_sheet(path, ("", cells), styles=styles)) == ["| ~~Tar~~ | ✗ | ✗ | ~~30~~45 | 7% |"]


def test_a_binary_workbook_is_read_as_any_other(path):
    def record(kind, *fields):
        body = b"".join(
            struct.pack("<I", len(one)) + one.encode("utf-16-le") if isinstance(one, str) else one
            for one in fields
        )
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(body)]) + body

    book = "xl/workbook.bin"
    office.zip_of(path, {"[Content_Types].xml": "<Types/>"})
    linked(path, "officeDocument", book, record(156, struct.pack("<II", 2, 1), "it", "Tides"), source="")
    cells = (
        record(7, bytes(12))
        + record(5, struct.pack("<IId", 1, 1, 0.5))
        + record(2, struct.pack("<III", 2, 0, 30))
    )
    linked(
        path, "worksheet", "xl/1.bin", record(0, bytes(17)) + cells + record(479, bytes(2), "&CTariff"), book
    )
    linked(path, "sharedStrings", "xl/2.bin", record(19, b"\0", "Ebb"), book, "strings")
    styles = record(617) + record(47, bytes(16)) + record(47, struct.pack("<HH12x", 0, 9))
    linked(path, "styles", "xl/3.bin", styles, book, "styles")
    assert lines(path) == ["| Ebb | 50% | 7 |", "Tariff"]


def test_what_lies_over_a_sheet_is_read_with_it(path):
    scan = scan_of("Ebb")
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("One")
        sheet.write_row(0, 0, ["Flares", "a|b\nc"])
        sheet.insert_checkbox(0, 2, True)
        sheet.write_comment(0, 0, "Renew")
        sheet.insert_textbox(3, 3, "Neap")
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=One!$A$1:$A$1"})
        chart.set_title({"name": "Stock"})
        book.add_chartsheet("Two").set_chart(chart)
        book.add_worksheet("Three").insert_image(0, 0, "scan.png", {"image_data": office.png(scan)})
    trial = parsed(path)
    first, second = (segment.text for segment in trial.segments)
    assert first.endswith("| Flares | a\\|b<br>c | ☒ |\n\nRenew\n\nNeap") and second == "## Two\n\nStock"
    assert left_for_ocr(trial) == [(part := Part(page=3, picture=1))]
    assert pixels(path, sniff(path, "file"), part).size == scan.size


def test_a_check_box_stands_in_the_cell_that_it_lies_over(path):
    box = (
        '<shape><textbox><div>{}</div></textbox><ClientData ObjectType="Checkbox">'
        "<Anchor>1, 0, {}, 18, 2, 0, {}, 2</Anchor>{}</ClientData></shape>"
    ).format
    drawing = f"<xml>{box('Stowed', 0, 2, '<Checked>1</Checked>')}{box('Lit', 1, 3, '')}</xml>"
    saved(path, [["Gear"], ["Flares"], ["Lamp"]])
    linked(path, "vmlDrawing", "xl/boxes.vml", drawing, "xl/worksheets/sheet1.xml")
    assert lines(path)[1:] == ["| Flares | ☒ Stowed |", "| Lamp | ☐ Lit |"]
    rewritten(path, lambda _, data: data.replace(b"<Checked>1</Checked>", b""))
    for name, state in (("a", "Unchecked"), ("b", "Checked")):
        settings = f'<formControlPr objectType="CheckBox" checked="{state}"/>'
        linked(path, "ctrlProp", f"xl/{name}.xml", settings, "xl/worksheets/sheet1.xml", name)
    assert lines(path)[1:] == ["| Flares | ☐ Stowed |", "| Lamp | ☒ Lit |"]


def test_a_stray_cell_far_away_adds_one_row_and_one_column(path):
    expected = ["| day | sacks |  |", "| Monday | 12 |  |", "|  |  | stray |"]
    saved(path, [["day", "sacks"], ["Monday", 12]], lambda sheet: sheet.cell(300_000, 16_000, "stray"))
    assert lines(path) == expected and len(parsed(path).text) < 100
    gap = '<table:table-cell table:number-columns-repeated="16000"/>'
    rows = ("", cell("day") + cell("sacks")), ("", cell("Monday") + cell("12"))
    assert (
        lines(
            open_sheet(path, *rows, ('table:number-rows-repeated="300000"', gap), ("", gap + cell("stray")))
        )
        == expected
    )


ROWS = [["day", "sacks"], *([f"day {number}", number] for number in range(3000))]


@pytest.mark.parametrize(
    "make", [written, lambda path, rows: open_sheet(path, *(("", "".join(map(cell, row))) for row in rows))]
)
def test_a_sheet_is_never_held_as_a_tree_and_each_section_has_its_head(path, make, monkeypatch):
    monkeypatch.setattr(package, "MAX_NODES", 5000)
    monkeypatch.setattr(reader, "MAX_OFFICE_BYTES", 5000)
    segments = parsed(make(path, ROWS)).segments
    assert len(segments) > 5 and {segment.page for segment in segments} == {1}
    assert all(segment.text.startswith("| day | sacks |\n| --- | --- |\n") for segment in segments)
    assert [line for one in segments for line in one.text.splitlines()[2:]] == [
        f"| {a} | {b} |" for a, b in ROWS[1:]
    ]


def test_a_new_row_changes_few_sections(path):
    before = {segment.text for segment in parsed(written(path, ROWS)).segments}
    after = {segment.text for segment in parsed(written(path, [*ROWS[:9], ["new", 1], *ROWS[9:]])).segments}
    assert 1 <= len(after - before) <= 3


def test_a_csv_file_takes_little_more_memory_than_its_table(path):
    path.write_text("".join(f"{number},{'flour ' * 20}\n" for number in range(50_000)))
    tracemalloc.start()
    size = sum(len(page.markdown) for page in delimited.read(path).pages)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * size


def test_a_few_bytes_that_repeat_a_cell_without_end_are_refused(path, monkeypatch):
    monkeypatch.setattr(content, "MAX_CHARACTERS", 1 << 20)
    row = 'table:number-rows-repeated="1000000"', cell("x", 'table:number-columns-repeated="16000"')
    assert problem_code(parsed(open_sheet(path, row))) == "too_large"


def test_a_sheet_that_breaks_off_keeps_its_rows_and_is_named(path):
    trial = parsed(rewritten(saved(path, ROWS), lambda _, data: data.partition(b"day 2900")[0]))
    assert problem_code(trial) == "partial" and "sheet1.xml" in trial.outcome.problem.message
    assert "| day 2000 | 2000 |" in trial.text
