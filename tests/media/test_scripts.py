"""Raised and lowered text, in every format that has it."""

import struct
from itertools import accumulate, pairwise

import docx
import pptx
import pytest
import xlsxwriter
import xlwt
from docx.oxml import OxmlElement
from docx.oxml.ns import qn

from fixtures import office
from fixtures.documents import parsed
from tidemill.search.snippets import snippet
from tidemill.steps.extraction.printed_values import Printed
from tidemill.store.words import words

PLAIN, UP, DOWN = range(3)
RUNS = [("106 is not 10", PLAIN), ("-6", UP), (", x", PLAIN), ("Q", UP), (" or H", PLAIN), ("2", DOWN)]
RUNS += [("O on the 1", PLAIN), ("st", UP), (" day", PLAIN)]
WRITTEN = "106 is not 10<sup>-6</sup>, x<sup>Q</sup> or H<sub>2</sub>O on the 1st day"
TEXT = "".join(text for text, _ in RUNS)


def marked_up(*forms):
    return "".join(("%s", *forms)[place] % text for text, place in RUNS)


def word(path):
    document = docx.Document()
    paragraph = document.add_paragraph()
    # The paragraph's end mark is raised, as it is after typing a power last.
    mark, raised = OxmlElement("w:rPr"), OxmlElement("w:vertAlign", {qn("w:val"): "superscript"})
    mark.append(raised)
    paragraph._p.get_or_add_pPr().append(mark)
    for text, place in RUNS:
        run = paragraph.add_run(text)
        if place:
            setattr(run.font, "superscript" if place == UP else "subscript", True)
    document.save(path)


def slides(path):
    deck = pptx.Presentation()
    box = deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_textbox(0, 0, 1, 1)
    for text, place in RUNS:
        run = box.text_frame.paragraphs[0].add_run()
        run.text = text
        run.font._element.set("baseline", ("0", "30000", "-25000")[place])
    deck.save(path)


def workbook(path):
    with xlsxwriter.Workbook(path) as book:
        parts = [part for text, place in RUNS for part in (book.add_format({"font_script": place}), text)]
        book.add_worksheet().write_rich_string(0, 0, *parts)


def old_workbook(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Tides")
    # The table of strings runs into a second record ahead of the one that matters.
    sheet.write(0, 0, "潮" * 4200)
    fonts = [xlwt.easyfont(f"escapement {place}") for place in ("none", "superscript", "subscript")]
    sheet.write_rich_text(1, 0, [(text, fonts[place]) for text, place in RUNS])
    sheet.row(1).hidden = True
    book.save(path)


def old_word(path):
    spans = pairwise(accumulate((len(text) for text, _ in RUNS), initial=0))
    runs = [
        (*span, bytes([0x48, 0x2A, place])) for span, (_, place) in zip(spans, RUNS, strict=True) if place
    ]
    office.old_word(path, TEXT, runs=runs)


def old_slides(path):
    centred = struct.pack("<IHIH", len(TEXT) + 1, 0, 1 << 11, 1)
    runs = (struct.pack("<IIHh", len(text), 5 << 17, 18, (0, 30, -25)[place]) for text, place in RUNS)
    office.old_slides(path, TEXT, office.record(4001, centred, *runs))


def open_text(path):
    style = (
        '<style:style style:name="{0}"><style:text-properties style:text-position="{0} 58%"/></style:style>'
    )
    spans = (f'<text:span text:style-name="{name}">%s</text:span>' for name in ("super", "sub"))
    body = f"<text:p>{marked_up(*spans)}</text:p>"
    office.open_document(path, "text", body, style.format("super") + style.format("sub"))


TAGS = marked_up("<sup>%s</sup>", '<sub class="small">%s</sub>')
CLASSES = marked_up('<span class="a up">%s</span>', '<span style="vertical-align: sub">%s</span>')
CSS = "p { margin: 0 } span.up, .note { font-size: 70%; vertical-align: super }"
MAKERS = {
    "doc": old_word,
    "docx": word,
    "epub": lambda path: office.ebook(path, TAGS),
    "epub with styles": lambda path: office.ebook(path, CLASSES, CSS),
    "html": lambda path: office.web_page(path, TAGS),
    "html with styles": lambda path: office.web_page(path, f"<style>{CSS}</style><span>{CLASSES}</span>"),
    "odt": open_text,
    "ppt": old_slides,
    "pptx": slides,
    "rtf": lambda path: path.write_text(
        r"{\rtf1\ansi " + marked_up(r"{\super\fs16 %s}", r"\sub %s\nosupersub ") + r"\par}"
    ),
    "xls": old_workbook,
    "xlsx": workbook,
}


@pytest.mark.parametrize("format", MAKERS)
def test_powers_and_subscripts_stand_apart_from_their_base(tmp_path, format):
    MAKERS[format](path := tmp_path / "file")
    assert WRITTEN in [line.strip("| ") for line in parsed(path).text.splitlines()]


def test_a_file_whose_sectors_run_in_a_circle_is_refused(tmp_path):
    old_slides(path := tmp_path / "file")
    data = bytearray(path.read_bytes())
    # The last of the small sectors leads back to the first.
    table = 512 * (1 + struct.unpack_from("<I", data, 0x3C)[0])
    struct.pack_into("<I", data, data.index(b"\xfe\xff\xff\xff", table), 0)
    path.write_bytes(data)
    assert parsed(path).outcome.status == "failed"


def test_formulas_and_noted_words_can_be_searched_for():
    text = "H<sub>2</sub>O per km<sup>2</sup> at the mill<sup>3</sup>: 10<sup>6</sup>"
    assert words(text) == ["h2o", "per", "km2", "at", "the", "mill", "3", "10", "6"]
    assert snippet(text, {"h2o"}) == "H2O per km^2 at the mill^3: 10^6"
    assert all(map(Printed(text).has_phrase, ["H2O", "H₂O", "per km²", "km<sup>2</sup>"]))
    assert not Printed(text).has_number(106)
    assert words(r"Type \<sup>2\</sup>") == ["type", "sup", "2", "sup"]
