import zipfile

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.comments import Comment

from fixtures import office
from fixtures.documents import left_for_ocr, parsed, problem_code, scan_of
from fixtures.packages import rewritten
from tidemill.datatypes.media_info import Part
from tidemill.media.office import reader
from tidemill.media.pixels import pixels
from tidemill.media.sniff import sniff

LINE = "La marée remplit le bassin"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.mark.parametrize("format", office.MAKERS)
def test_each_format_is_known_by_its_bytes_and_read(path, format):
    office.MAKERS[format](path, LINE)
    assert sniff(path, "wrong.pdf" if format != "eml" else "file").format == format
    trial = parsed(path)
    assert trial.outcome.status == "done"
    assert trial.text.count(LINE) == 1


@pytest.mark.parametrize("make", [office.slides, office.open_slides])
def test_slides_are_pages_even_without_titles(path, make):
    segments = parsed(make(path, "Flood", "", "Ebb")).segments
    assert [(segment.page, segment.text) for segment in segments] == [(1, "Flood"), (3, "Ebb")]


def test_sheets_are_pages(path):
    first, second = parsed(office.workbook(path, "Flood", "Ebb")).segments
    assert (first.page, second.page) == (1, 2)
    assert "| Ebb | 12 |" in second.text and "Ebb" not in first.text


def test_comments_and_rows_that_a_filter_hides_are_read(path):
    book = openpyxl.Workbook()
    for row in ("day", "Monday", "Tuesday"):
        book.active.append([row])
    book.active.row_dimensions[2].hidden = True
    book.active["A3"].comment = Comment("Neap tide", "")
    book.save(path)
    text = parsed(path).text
    assert "Monday" in text and text.endswith("Neap tide")


def test_word_structure_headers_and_comments(path):
    document = docx.Document()
    document.add_heading("Gates", 1)
    document.add_comment(document.add_paragraph("Shut them", "List Bullet").runs, "Both of them")
    document.sections[0].header.paragraphs[0].text = "Mill & Co"
    document.save(str(path))
    assert parsed(path).text == "# Gates\n\n- Shut them\n\nBoth of them\n\nMill & Co"


def test_wrapped_scans_go_to_ocr_and_icons_do_not(path):
    scans = scan_of("One"), scan_of("Two")
    office.word(path, "", scans[0], scan_of("", (40, 40)), scans[1])
    parts = left_for_ocr(parsed(path))
    assert parts == [Part(picture=1), Part(picture=3)]
    shown = [pixels(path, sniff(path, "file"), part).convert("L").tobytes() for part in parts]
    assert shown == [scan.tobytes() for scan in scans]


def test_a_picture_belongs_to_its_slide(path):
    assert left_for_ocr(parsed(office.slides(path, "Flood", scan_of("Ebb")))) == [Part(page=2, picture=1)]


def test_an_encrypted_file_says_that_it_is_locked(path):
    office.ole(path, {"EncryptionInfo": bytes(100), "EncryptedPackage": bytes(100)})
    assert problem_code(parsed(path)) == "locked"


def test_other_compound_and_zipped_files_are_skipped(path):
    assert parsed(office.ole(path, {"Catalog": bytes(100)})).outcome.status == "skipped"
    assert parsed(office.zip_of(path.with_name("tool.jar"), {"a.txt": "a"})).outcome.status == "skipped"


@pytest.mark.parametrize("format", ["docx", "xls", "epub", "rtf", "eml"])
def test_a_truncated_file_says_so(path, format):
    whole = office.MAKERS[format](path, LINE * 20).read_bytes()
    path.write_bytes(whole[: len(whole) * 3 // 4])
    outcome = parsed(path).outcome
    assert outcome.status == "failed" and "truncated" in outcome.problem.message


def test_a_damaged_slide_is_named_and_the_others_are_kept(path):
    rewritten(office.slides(path, "Flood", "Slack", "Ebb"), lambda name, data: data, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"Slack", b"Black"))
    trial = parsed(path)
    assert problem_code(trial) == "partial" and "slide2.xml" in trial.outcome.problem.message
    assert [(segment.page, segment.text) for segment in trial.segments] == [(1, "Flood"), (3, "Ebb")]


def test_a_file_that_unpacks_past_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_OFFICE_BYTES", 1 << 20)
    rewritten(office.open_text(path, LINE), lambda name, data: data + b" " * (1 << 20))
    problem = parsed(path).outcome.problem
    assert problem.code == "too_large" and "1 MiB" in problem.message


def test_an_external_entity_is_not_resolved(path):
    secret = path.with_name("secret.txt")
    secret.write_text("combination")
    declaration = f'<!DOCTYPE a [<!ENTITY key SYSTEM "{secret.as_uri()}">]>'.encode()
    office.open_text(path, "Tide &key;")
    rewritten(path, lambda name, data: declaration + data if name == "content.xml" else data)
    text = parsed(path).text
    assert "Tide" in text and "combination" not in text


def form_field(settings):
    return (
        f'<w:fldChar w:fldCharType="begin"><w:ffData>{settings}</w:ffData></w:fldChar></w:r>'
        '<w:r><w:instrText>FORMFIELD</w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/>'
    )


RUNS_OF_MARKUP = {
    "10-15": "<w:t>10</w:t><w:noBreakHyphen/><w:t>15</w:t>",
    "≤5 μg": '<w:sym w:font="Symbol" w:char="F0A3"/><w:t xml:space="preserve">5 </w:t>'
    '<w:sym w:char="F06D" w:font="Symbol"/><w:t>g</w:t>',
    "μ±∑": '<w:rPr><w:rFonts w:ascii="Symbol"/></w:rPr><w:t>m\uf0b1\uf0e5</w:t>',
    "東京へ": "<w:ruby><w:rt><w:r><w:t>とうきょう</w:t></w:r></w:rt>"
    "<w:rubyBase><w:r><w:t>東京</w:t></w:r></w:rubyBase></w:ruby><w:t>へ</w:t>",
    "☒": form_field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'),
    "☐": form_field('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'),
    "Yes": form_field(
        '<w:ddList><w:result w:val="1"/><w:listEntry w:val="No"/><w:listEntry w:val="Yes"/></w:ddList>'
    ),
    "7 8": '<w:t>7</w:t><w:ptab w:alignment="right"/><w:t>8</w:t>',
}


@pytest.mark.parametrize("in_header", [False, True])
def test_characters_that_word_holds_as_markup_are_read(path, in_header):
    document = docx.Document()
    for run in RUNS_OF_MARKUP.values():
        paragraph = (document.sections[0].header if in_header else document).add_paragraph()
        paragraph._p.extend(parse_xml(f"<w:p {nsdecls('w')}><w:r>{run}</w:r></w:p>"))
    document.save(str(path))
    assert parsed(path).text.split("\n\n") == list(RUNS_OF_MARKUP)


def test_the_comments_and_text_boxes_of_an_ods_are_read(path):
    additions = (
        b"<office:annotation><text:p>Neap</text:p></office:annotation>"
        b'<draw:frame xmlns:draw="urn:oasis:names:tc:opendocument:xmlns:drawing:1.0">'
        b"<draw:text-box><text:p>Spring</text:p></draw:text-box></draw:frame></table:table-cell>"
    )
    office.MAKERS["ods"](path, "Flood")
    text = parsed(rewritten(path, lambda _, data: data.replace(b"</table:table-cell>", additions, 1))).text
    assert text.endswith("\n\nNeap\n\nSpring") and text.count("Neap") == text.count("Spring") == 1


def test_the_comments_of_an_rtf_follow_its_body(path):
    path.write_bytes(rb"{\rtf1 Flood{\*\atnauthor Bo}\chatn{\*\annotation{\*\atndate 0}Neap} tide\par}")
    assert parsed(path).text == "Flood[^1] tide\n\n[^1]: Neap"
