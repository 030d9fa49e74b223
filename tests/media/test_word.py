"""What a word processor shows: in docx, odt, doc and RTF."""

import struct

import pytest

from fixtures import office
from fixtures.documents import parsed, problem_code
from fixtures.packages import extended, linked, open_style, paragraph, rewritten, run, word_of
from tidemill.media.office.word import doc_symbols
from tidemill.media.text.numerals import numeral


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def whole(path):
    trial = parsed(path)
    assert trial.outcome.status == "done", trial.outcome.problem
    return trial.text


def lines(path):
    return [line.strip() for line in whole(path).splitlines() if line.strip()]


def row(*cells, settings=""):
    written = "".join(f"<w:tc>{paragraph(one)}</w:tc>" for one in cells)
    return f"<w:tr><w:trPr>{settings}</w:trPr>{written}</w:tr>"


def control(xml):
    return f"<w:sdt><w:sdtPr/><w:sdtContent>{xml}</w:sdtContent></w:sdt>"


def style(name, settings, kind="paragraph"):
    return f'<w:style w:type="{kind}" w:styleId="{name}">{settings}</w:style>'


def test_rows_in_controls_stay_in_their_table_and_deleted_rows_go(path):
    rows = row("Work", "Cost") + control(control(row("Rope", "12")) + control(row("Tar", "7")))
    rows += f"<w:customXml>{row('Nails', '3')}</w:customXml>" + row("Gone", "9", settings="<w:del/>")
    assert lines(word_of(path, f"<w:tbl>{rows}</w:tbl>"))[2:] == [
        "| Rope | 12 |",
        "| Tar | 7 |",
        "| Nails | 3 |",
    ]


def test_hidden_text_is_left_out_however_it_is_hidden(path):
    hidden = "<w:rPr><w:vanish/></w:rPr>"
    styles = (
        style("Aside", hidden, "character")
        + style("Base", hidden)
        + style("Note", '<w:basedOn w:val="Base"/>')
    )
    body = paragraph(
        run("Pay ") + run("at most ", "<w:vanish/>") + run("1400 ", '<w:rStyle w:val="Aside"/>') + run("900")
    )
    body += paragraph(run("Draft") + run("Signed", '<w:vanish w:val="0"/>'), '<w:pStyle w:val="Note"/>')
    assert lines(word_of(path, body, styles)) == ["Pay 900", "Signed"]


def test_hidden_text_is_left_out_of_other_formats(path):
    hidden = open_style("T", "text", 'text:display="none"')
    body = '<text:p>Pay <text:span text:style-name="T">1400 </text:span>900</text:p>'
    body += '<text:section text:display="none"><text:p>Draft</text:p></text:section>'
    assert whole(office.open_document(path, "text", body, hidden)) == "Pay 900"
    assert whole(office.old_word(path, "Pay 1400 900", runs=[(4, 9, b"\x3c\x08\x01")])) == "Pay 900"
    path.write_bytes(rb"{\rtf1 Pay {\v at {\b m\'f6st} }\v 1400 \v0 900\par}")
    assert whole(path) == "Pay 900"


def test_struck_text_is_marked_in_the_body_and_the_margins(path):
    days = paragraph(run("30", "<w:strike/>") + run("45 days"))
    header = f'<w:hdr xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">{days}</w:hdr>'
    assert lines(linked(word_of(path, days), "header", "word/top.xml", header)) == ["~~30~~45 days"] * 2


def test_a_character_style_raises_text_and_changes_its_font(path):
    styles = style("Up", '<w:rPr><w:vertAlign w:val="superscript"/></w:rPr>', "character")
    styles += style("Tick", '<w:rPr><w:rFonts w:ascii="Wingdings 2"/></w:rPr>', "character")
    body = paragraph(run("R", '<w:rStyle w:val="Tick"/>') + run(" 10") + run("6", '<w:rStyle w:val="Up"/>'))
    assert whole(word_of(path, body, styles)) == "☒ 10<sup>6</sup>"


def test_the_code_of_a_field_is_not_its_text(path):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end")
    )
    inner = begin + separate + run("female") + end
    assert (
        whole(word_of(path, paragraph(run("Dear ") + begin + inner + separate + run("Ms") + end)))
        == "Dear Ms"
    )


def test_text_that_the_converter_drops_follows_the_body(path):
    body = paragraph("Flood") + f"<w:novel>{paragraph('Slack water')}</w:novel>" + paragraph("Ebb")
    assert lines(word_of(path, body)) == ["Flood", "Ebb", "Slack water"]
    body = "<draw:frame><draw:text-box><text:p>On the page</text:p></draw:text-box></draw:frame>"
    body += "<text:p>Ebb</text:p>"
    assert lines(office.open_document(path, "text", body)) == ["Ebb", "On the page"]


def test_a_part_whose_xml_breaks_off_is_named(path):
    word_of(path, paragraph("Flood") + paragraph("Ebb"))
    trial = parsed(rewritten(path, lambda _, data: data.partition(b"Ebb")[0]))
    assert problem_code(trial) == "partial" and "word/document.xml" in trial.outcome.problem.message
    assert trial.text == "Flood"


def test_watermarks_and_word_art_are_read(path):
    art = paragraph('<w:r><w:pict><v:shape><v:textpath string="DRAFT"/></v:shape></w:pict></w:r>')
    assert lines(word_of(path, paragraph("Ebb") + art)) == ["Ebb", "DRAFT"]
    path.write_bytes(rb"{\rtf1 {\shp{\*\shpinst{\sp{\sn gtextUNICODE}{\sv DRAFT}}}}Ebb\par}")
    assert lines(path) == ["DRAFT", "Ebb"]


def definition(*levels):
    """Each level is a style of number and a wording."""
    written = "".join(
        f'<w:lvl w:ilvl="{at}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for at, (kind, text) in enumerate(levels)
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    lists = (
        f'<w:num w:numId="{name}"><w:abstractNumId w:val="0"/>{override}</w:num>'
        for name, override in ((1, ""), (2, ""), (3, restart))
    )
    return f'<w:abstractNum w:abstractNumId="0">{written}</w:abstractNum>{"".join(lists)}'


def numbered(level, name=1):
    return f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{name}"/></w:numPr>'


def test_headings_take_their_level_of_numbering_from_their_style(path):
    styles = style("Part", f'<w:pPr>{numbered(0)}<w:outlineLvl w:val="0"/></w:pPr>')
    styles += style(
        "Sub",
        '<w:basedOn w:val="Part"/><w:pPr><w:numPr><w:ilvl w:val="1"/></w:numPr>'
        '<w:outlineLvl w:val="1"/></w:pPr>',
    )
    body = "".join(
        paragraph("Rent", f'<w:pStyle w:val="{name}"/>') for name in ("Part", "Sub", "Sub", "Part", "Sub")
    )
    word_of(path, body, styles, definition(("upperRoman", "%1"), ("decimalZero", "%1.%2")))
    assert lines(path) == ["# I Rent", "## I.01 Rent", "## I.02 Rent", "# II Rent", "## II.01 Rent"]


def test_lists_of_one_definition_count_on_until_one_restarts(path):
    items = [(0, 1), (1, 1), (0, 2), (1, 2), (0, 3), (0, 3)]
    body = "".join(paragraph("x", numbered(*item)) for item in items)
    word_of(path, body, numbering=definition(("decimal", "%1."), ("russianLower", "%1.%2)")))
    assert lines(path) == ["1. x", "- 1.а) x", "2. x", "- 2.а) x", "7. x", "8. x"]


def test_a_style_of_number_that_is_not_known_is_reported(path):
    trial = parsed(word_of(path, paragraph("x", numbered(0)), numbering=definition(("bahtText", "%1."))))
    assert trial.text == "1. x" and "bahtText" in trial.outcome.problem.message


def test_an_odt_list_is_numbered_in_its_own_script(path):
    level = '<text:list-level-style-number text:level="1" style:num-format="一, 二, 三, ..." '
    level += 'style:num-prefix="第" style:num-suffix="条"/>'
    styles = f'<text:list-style style:name="L">{level}</text:list-style>'
    items = "<text:list-item><text:p>租金</text:p></text:list-item>" * 11
    body = f'<text:list text:style-name="L">{items}</text:list>'
    assert lines(office.open_document(path, "text", body, styles))[::10] == [
        "- 第一条 租金",
        "- 第十一条 租金",
    ]


@pytest.mark.parametrize(
    ("style", "numerals"),
    [
        (
            "chineseCountingThousand",
            {10: "十", 21: "二十一", 105: "一百零五", 110: "一百一十", 1001: "一千零一"},
        ),
        ("japaneseCounting", {11: "十一", 105: "百五", 2000: "二千"}),
        ("chineseLegalSimplified", {12: "壹拾贰"}),
        ("lowerLetter", {26: "z", 28: "bb"}),
        ("ordinal", {1: "1st", 12: "12th", 23: "23rd"}),
        ("ordinalText", {2: "Second", 20: "Twentieth", 45: "Forty-fifth"}),
        ("hebrew1", {11: "יא", 15: "טו"}),
        ("α, β, γ, ...", {4: "δ"}),
        ("001, 002, 003, ...", {12: "012"}),
    ],
)
def test_numerals(style, numerals):
    assert {number: numeral(number, style) for number in numerals} == numerals


def test_the_answers_of_an_odt_form_stand_beside_their_labels(path):
    form = (
        "<office:forms><form:form>"
        '<form:checkbox form:id="a" form:label="Insured" form:current-state="checked"/>'
        '<form:checkbox form:id="b" form:label="Moored"/><form:text form:id="c" form:current-value="Ann"/>'
        "</form:form></office:forms>"
    )
    body = "".join(f'<text:p>Boat:<draw:control draw:control="{name}"/></text:p>' for name in "abc")
    assert lines(office.open_document(path, "text", form + body)) == [
        "Boat: ☒ Insured",
        "Boat: ☐ Moored",
        "Boat: Ann",
    ]


def test_an_encrypted_odt_is_locked(path):
    extended(
        office.open_text(path, "x"), {"META-INF/manifest.xml": "<manifest><encryption-data/></manifest>"}
    )
    assert problem_code(parsed(path)) == "locked"


ARCHIVED = (
    "MIME-Version: 1.0\nContent-Type: multipart/related; boundary=b\n\n--b\n"
    "Content-Type: text/html; charset=utf-8\n"
    "Content-Transfer-Encoding: quoted-printable\n\n<p>Mar=C3=A9e</p>\n--b--\n"
)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.html", "<html><title>Export</title><p>Marée</p></html>"),
        ("a.mht", ARCHIVED),
        ("a.txt", "Marée"),
        ("a.rtf", r"{\rtf1\ansi Mar\'e9e\par}"),
        ("a.docx", None),
    ],
)
def test_a_file_that_word_merges_in_is_read_in_its_place(path, name, data):
    data = data or office.word(path, "Marée").read_bytes()
    word_of(path, f'{paragraph("Flood")}<w:altChunk r:id="it"/>{paragraph("Ebb")}')
    assert lines(linked(path, "aFChunk", f"word/{name}", data)) == ["Flood", "Marée", "Ebb"]


def test_an_activex_check_box_stands_beside_its_question(path):
    # Its style, its size, its value and its caption.
    mask = sum(1 << bit for bit in (6, 8, 22, 23))
    data = struct.pack("<4xQB3xII8x4s3s", mask, 4, 1 << 31 | 1, 1 << 31 | 3, b"1", b"Yes")
    stored = office.ole(path, {"contents": data}).read_bytes()
    word_of(
        path,
        paragraph(
            run("Insured? ") + '<w:r><w:object><w:control r:id="it"/></w:object></w:r>' + run("(sign)")
        ),
    )
    linked(path, "control", "word/box.xml", '<ocx classid="{8BD21D40-EC42-11CE-9E0D-00AA006002F3}"/>')
    assert (
        whole(linked(path, "activeXControlBinary", "word/box.bin", stored, "word/box.xml"))
        == "Insured? ☒ Yes (sign)"
    )


def test_odt_headings_count_on_through_lists_that_continue(path):
    level = '<text:list-level-style-number text:level="{0}" text:display-levels="{0}" style:num-format="1"/>'
    styles = f'<text:list-style style:name="L">{level.format(1)}{level.format(2)}</text:list-style>'
    start = '<text:list text:style-name="L" text:continue-numbering="true">'
    item = (start + "<text:list-item>{}</text:list-item></text:list>").format
    top, sub = (f'<text:h text:outline-level="{depth}">Rent</text:h>' for depth in (1, 2))
    body = "<text:p>x</text:p>".join([item(top), item(item(sub)), item(item(sub)), item(top)])
    found = lines(office.open_document(path, "text", body, styles))
    assert found[::2] == ["# 1 Rent", "## 1.1 Rent", "## 1.2 Rent", "# 2 Rent"]


def test_an_rtf_list_in_another_script_has_the_labels_that_were_saved(path):
    table = rb"{\*\listtable{\list{\listlevel\levelnfc39{\leveltext\'01\'00;}}\listid1}}"
    table += rb"{\*\listoverridetable{\listoverride\listid1\ls1}}"
    path.write_bytes(rb"{\rtf1" + table + rb"{\listtext \u19968?\tab}\pard\ls1 Rent\par}")
    assert whole(path) == "- 一 Rent"


def test_symbols_and_check_boxes_in_a_doc_and_in_rtf(path):
    runs = [(2, 3, b"\x09\x6a\0\0\x6d\xf0"), (5, 6, b"\x4f\x4a\1\0"), (25, 26, b"\x03\x6a" + bytes(4))]
    field = bytes(72) + struct.pack("<4H2xH", 25 << 2 | 1, 0, 0, 0, 1)
    text = "5 (g ü für \x13FORMCHECKBOX \1\x15 Yes"
    office.old_word(path, text, runs=runs, fonts=["Symbol", "Wingdings"], data=field)
    assert whole(path) == "5 μg ✓ für ☒ Yes"
    fonts = rb"{\rtf1\ansi{\fonttbl{\f0 Arial;}{\f1\fcharset2 Symbol;}{\f2\fnil{\*\panose 05}Wingdings;}}"
    box = rb"{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\fftype1\ffres25\ffdefres1}}}{\fldrslt}}"
    path.write_bytes(fonts + rb"\pard 5 {\f1 m}g \f2\'fc\f0  f\'fcr " + box + rb" Yes\par}")
    assert whole(path) == "5 μg ✓ für ☒ Yes"


def test_a_symbol_in_one_byte_text_takes_a_character_that_the_text_lacks():
    stream = bytearray(64) + "(™(".encode("cp1252")
    writer = doc_symbols.Writer(stream, "(™(")
    writer.write(64, 1, "μ")
    writer.write(66, 1, "☒")
    assert stream[64:].decode("cp1252").translate(writer.stand_ins) == "μ™☒"
