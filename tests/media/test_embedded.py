"""Files and drawings inside Office documents: each is read in place, is a member, or is reported."""

import struct
import zlib

import docx
import olefile
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.enum.shapes import PROG_ID

from fixtures import office
from fixtures.documents import left_for_ocr, parsed, problem_code, scan_of
from fixtures.packages import enhanced_metafile, extended, linked, packager, paragraph, parts_of, word_of
from tidemill.datatypes.media_info import Part
from tidemill.media.containers import holds_members, members
from tidemill.media.pixels import pixels
from tidemill.media.sniff import sniff

ROW = "| Rope | 12 |"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def lines(path):
    trial = parsed(path)
    assert trial.outcome.status == "done", trial.outcome.problem
    return [line for line in trial.text.splitlines() if line.strip("|- ")]


def held(path):
    shape = sniff(path, "file")
    return {name: b"".join(chunks) for name, chunks in members(path, shape)} if holds_members(shape) else {}


def with_object(path, data, program="Package", preview=b"", wrap="{}"):
    shape = f'<v:shape><v:imagedata r:id="preview"/></v:shape><o:OLEObject ProgID="{program}" r:id="it"/>'
    body = wrap.format(paragraph(f"<w:r><w:object>{shape}</w:object></w:r>"))
    word_of(path, paragraph("Flood") + body + paragraph("Ebb"))
    linked(path, "image", "word/media/preview.emf", preview or enhanced_metafile(), id="preview")
    return linked(path, "oleObject", "word/embeddings/object1.bin", data)


def workbook(path):
    return office.workbook(path, "Rope").read_bytes()


def wrapped(path, streams):
    return office.ole(path, streams).read_bytes()


def old_workbook_stream(path):
    with olefile.OleFileIO(str(office.old_workbook(path, "Rope"))) as storage:
        return storage.openstream("Workbook").read()[:2048]


@pytest.mark.parametrize(
    ("make", "line"),
    [
        (workbook, ROW),
        (lambda path: office.old_workbook(path, "Rope").read_bytes(), "| Rope |"),
        (lambda path: office.slides(path, "Rope").read_bytes(), "Rope"),
        (lambda path: wrapped(path, {"package_stream": office.open_text(path, "Rope").read_bytes()}), "Rope"),
    ],
    ids=["xlsx", "xls", "pptx", "odt in an object"],
)
def test_an_embedded_document_is_read_in_its_place_and_not_its_preview(path, make, line):
    with_object(path, make(path), preview=enhanced_metafile(("Rope", 0, 0)))
    assert lines(path) == ["Flood", line, "Ebb"] and not held(path)


def test_an_embedded_table_in_a_cell_keeps_the_row_whole(path):
    with_object(
        path,
        workbook(path),
        wrap=f"<w:tbl><w:tr><w:tc>{paragraph('Stock')}</w:tc><w:tc>{{}}</w:tc></w:tr></w:tbl>",
    )
    assert lines(path)[1] == "| Stock | Rope / 12 |"


@pytest.mark.parametrize(
    ("streams", "name", "data"),
    [
        ({"\1Ole10Native": packager("log.txt", b"Neap")}, "log.txt", b"Neap"),
        ({"CONTENTS": b"%PDF-1.4"}, "object1.pdf", b"%PDF-1.4"),
    ],
)
def test_any_other_embedded_file_is_a_member(path, streams, name, data):
    with_object(path, wrapped(path, streams))
    assert lines(path) == ["Flood", f"Embedded file: {name}", "Ebb"] and held(path) == {name: data}


def test_an_object_of_another_program_gives_its_preview_or_is_reported(path):
    data = wrapped(path, {"VisioDocument": bytes(9)})
    assert lines(with_object(path, data, "Visio", enhanced_metafile(("Sluice", 0, 0)))) == [
        "Flood",
        "Sluice",
        "Ebb",
    ]
    for program, preview in (("Visio", b""), ("Equation.3", enhanced_metafile(("2x", 0, 0)))):
        trial = parsed(with_object(path, data, program, preview))
        assert problem_code(trial) == "partial" and program in trial.outcome.problem.message
        assert trial.text == "Flood\n\nEbb"


def test_a_damaged_embedded_document_costs_only_itself(path):
    parts = parts_of(office.workbook(path, "Rope")) | {"xl/workbook.xml": "<a/>"}
    trial = parsed(with_object(path, office.zip_of(path, parts).read_bytes()))
    assert trial.text == "Flood\n\nEbb" and "'object1.bin' is not read" in trial.outcome.problem.message


def test_documents_within_documents_end_at_a_depth(path):
    data = workbook(path)
    for _ in range(4):
        data = with_object(path, data).read_bytes()
    trial = parsed(path)
    assert trial.text.count("Flood") == 4 and "more than 3 documents" in trial.outcome.problem.message


def test_a_file_that_nothing_shows_follows_the_text(path):
    inner = workbook(path)
    assert lines(extended(office.word(path, "Flood"), {"word/embeddings/a.xlsx": inner})) == ["Flood", ROW]


def test_a_deck_gives_its_workbook_and_its_film_but_not_the_workbook_behind_a_chart(path, tmp_path):
    deck, data = pptx.Presentation(), CategoryChartData()
    data.categories = ["May"]
    data.add_series("Let", [7])
    (film := tmp_path / "wheel.mp4").write_bytes(b"film")
    first, second, third = (deck.slides.add_slide(deck.slide_layouts[6]).shapes for _ in range(3))
    first.add_ole_object(str(office.workbook(tmp_path / "inner", "Rope")), PROG_ID.XLSX, 0, 0)
    second.add_movie(str(film), 0, 0, 9, 9, mime_type="video/mp4")
    third.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data)
    deck.save(path)
    assert lines(path) == [ROW, "Embedded file: media1.mp4", "|  | Let |", "| May | 7 |"]
    assert held(path) == {"media1.mp4": b"film"}


def test_an_odt_gives_its_spreadsheet_and_its_file(path):
    sheet = parts_of(office.open_sheet(path, "Rope"))["content.xml"]
    file = wrapped(path, {"\1Ole10Native": packager("log.txt", b"Neap")})
    body = (
        '<text:p><draw:frame><draw:object xlink:href="./Object 1"/></draw:frame></text:p>'
        '<text:p><draw:frame><draw:object-ole xlink:href="./Object 2"/></draw:frame></text:p>'
        "<text:p>Ebb</text:p>"
    )
    extended(office.open_document(path, "text", body), {"Object 1/content.xml": sheet, "Object 2": file})
    assert lines(path) == ["| Rope |", "Embedded file: log.txt", "Ebb"] and held(path) == {"log.txt": b"Neap"}


def test_the_objects_of_binary_files_and_rtf_are_read(path):
    native = packager("log.txt", b"Neap")
    with olefile.OleFileIO(str(office.old_word(path, "Flood"))) as storage:
        streams = {name: storage.openstream(name).read() for (name,) in storage.listdir()}
    pool = {"_1": {"Workbook": old_workbook_stream(path)}, "_2": {"\1Ole10Native": native}}
    office.ole(path, streams | {"ObjectPool": pool})
    assert lines(path) == ["Flood", "| Rope |", "Embedded file: log.txt"] and held(path) == {
        "log.txt": b"Neap"
    }

    packed = office.record(
        0x1011, bytes(4), zlib.compress(wrapped(path, {"\1Ole10Native": native})), version=0x10
    )
    with olefile.OleFileIO(str(office.old_slides(path, "Flood"))) as storage:
        stream = storage.openstream("PowerPoint Document").read()
    office.ole(path, {"PowerPoint Document": stream + packed})
    assert lines(path) == ["Flood", "Embedded file: log.txt"] and held(path) == {"log.txt": b"Neap"}

    data = struct.pack("<3I8s8x", 0x501, 2, 8, b"Package") + native
    path.write_text(r"{\rtf1 Flood{\object\objemb{\*\objdata " + data.hex() + r"}}\par}")
    assert lines(path) == ["Flood", "Embedded file: log.txt"] and held(path) == {"log.txt": b"Neap"}


def with_drawing(path, name, data):
    word_of(path, paragraph('<w:r><w:drawing><a:blip r:embed="it"/></w:drawing></w:r>') + paragraph("Ebb"))
    return linked(path, "image", f"word/media/{name}", data)


WMF = b"\1\0\x09\0".ljust(18, b"\0") + b"".join(
    struct.pack("<IHH4shh", 8, 0x521, 4, text, y, x)
    for text, x, y in ((b"Rope", 0, 0), (b"1275", 90, 0), (b"Tar ", 0, 20))
)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        (
            "a.emf",
            enhanced_metafile(("Ro", 0, 5), ("pe", 20, 5), ("1275", 90, 5), ("Tar", 0, 20), ("Tar", 1, 21)),
        ),
        ("a.wmf", WMF),
        ("a.svg", "<svg><text>Rope <tspan>1275</tspan></text><text>Tar</text></svg>"),
    ],
    ids=["emf", "wmf", "svg"],
)
def test_a_drawing_gives_its_text(path, name, data):
    assert lines(with_drawing(path, name, data)) == ["Rope 1275", "Tar", "Ebb"]


def test_a_scan_inside_a_drawing_goes_to_ocr(path, tmp_path):
    (scan := scan_of("Neap")).convert("RGB").save(tmp_path / "scan.bmp")
    bitmap = (tmp_path / "scan.bmp").read_bytes()[14:]
    record = struct.pack("<II40x4I16x", 81, 80 + len(bitmap), 80, 40, 120, len(bitmap) - 40) + bitmap
    (part,) = left_for_ocr(parsed(with_drawing(path, "a.emf", enhanced_metafile() + record)))
    assert pixels(path, sniff(path, "file"), part).convert("L").tobytes() == scan.tobytes()


def test_a_picture_in_a_header_goes_to_ocr(path):
    document = docx.Document()
    document.add_paragraph("Ebb")
    document.sections[0].header.paragraphs[0].add_run().add_picture(office.png(scan_of("Mill")))
    document.save(str(path))
    assert left_for_ocr(parsed(path)) == [Part(picture=1)]


def test_a_picture_in_an_unknown_format_is_reported_unless_it_is_a_tables_preview(path):
    drawing = b"VCLMTF" + bytes(3000)
    assert "format that is not read" in parsed(with_drawing(path, "a.svm", drawing)).outcome.problem.message
    row = "<table:table-row><table:table-cell><text:p>Ebb</text:p></table:table-cell></table:table-row>"
    frame = f'<draw:frame><table:table>{row}</table:table><draw:image xlink:href="a.svm"/></draw:frame>'
    office.open_document(path, "presentation", f"<draw:page>{frame}</draw:page>")
    assert "Ebb" in lines(extended(path, {"a.svm": drawing}))[0]
