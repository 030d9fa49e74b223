import os
import re

import pytest
from PIL import Image, ImageOps
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.platypus import Table

from fixtures.documents import (
    HEIGHT,
    WIDTH,
    drawn_pdf,
    glyph_pdf,
    left_for_ocr,
    outline,
    parsed,
    paste,
    problem_code,
    scan_of,
    scanned_pdf,
    text_pdf,
    write,
)
from tidemill.datatypes.media_info import Part
from tidemill.media import document_pixels
from tidemill.media.layout import pages
from tidemill.media.pdf import document as pdf
from tidemill.media.pixels import pixels
from tidemill.media.sniff import sniff

LINE = "High tide fills the pond behind the mill"
PROSE = "The gates shut by themselves when the tide turns, and the pond stays full. " * 30


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def rendered(path, part, shorter=None):
    return pixels(path, sniff(path, path.name), part, shorter=shorter)


def ink(image):
    return ImageOps.invert(image.convert("L")).point(lambda level: level > 100).getbbox()


def test_a_long_file_is_read_in_ranges_and_past_page_1000(path):
    trial = parsed(text_pdf(path, [f"Entry {number}" for number in range(1, 1052)]))
    assert len(trial.outputs["parse"]) == 22
    assert [(s.page, s.text.strip("# ")) for s in trial.segments] == [
        (n, f"Entry {n}") for n in range(1, 1052)
    ]


def test_a_file_under_an_odd_name_is_read(tmp_path):
    def page(canvas):
        canvas.setFont("Helvetica-Bold", 24)
        canvas.drawString(72, 790, "Gates")
        write(canvas, PROSE)

    path = drawn_pdf(tmp_path / "file", page).rename(tmp_path / os.fsdecode(b"caf\xe9.docx"))
    assert parsed(path).text.startswith("# Gates")


def test_a_page_of_too_many_lines_is_read_row_by_row(path, monkeypatch):
    monkeypatch.setattr(pages, "_MOST_LINES", 1)
    assert parsed(text_pdf(path, [f"{LINE}\nand turns the wheel"])).text == f"{LINE}\nand turns the wheel"


def test_headings_columns_lists_and_tables_become_markdown(path):
    def page(canvas):
        canvas.setFont("Helvetica-Bold", 24)
        canvas.drawString(72, 790, "The tide mill")
        write(canvas, "The right column comes second. " * 14, 320, columns=36)
        write(canvas, "The left column comes first. " * 14, 72, columns=36)
        write(canvas, "1. Shut the gates\n2. Wait for the ebb\n3. Open the sluice", y=500)
        rows = [["Day", "Tide", "Sacks"], ["Monday", "6:40", "12"], ["Tuesday", "7:30", "14"]]
        table = Table(rows, 120, style=[("GRID", (0, 0), (-1, -1), 1, "black")])
        table.wrapOn(canvas, WIDTH, HEIGHT)
        table.drawOn(canvas, 72, 300)

    text = parsed(drawn_pdf(path, page)).text
    assert text.startswith("# The tide mill")
    assert text.rindex("first") < text.index("right")
    assert "\n2. Wait for the ebb\n" in text
    assert "| Monday | 6:40 | 12 |" in text


def test_ocr_is_decided_page_by_page(path):
    trial = parsed(
        drawn_pdf(
            path,
            lambda canvas: write(canvas, LINE),
            lambda canvas: paste(canvas, scan_of(LINE)),
            lambda canvas: None,
            lambda canvas: outline(canvas, LINE),
        )
    )
    assert trial.outcome.problem.code == "partial"
    assert "on pages 2, 4 is scanned, drawn or garbled. Add ocr" in trial.outcome.problem.message
    assert [segment.page for segment in trial.segments] == [1]
    assert left_for_ocr(trial) == [Part(page=2), Part(page=4)]


@pytest.mark.parametrize("body", [lambda c: paste(c, scan_of(LINE)), lambda c: outline(c, LINE)])
def test_a_stamp_is_kept_and_the_page_under_it_is_shown_to_ocr_without_it(path, body):
    trial = parsed(drawn_pdf(path, lambda canvas: (body(canvas), write(canvas, "Received 3 May", y=20))))
    assert trial.text == "Received 3 May"
    assert left_for_ocr(trial) == [Part(page=1, picture=1)]
    _, top, _, bottom = ink(rendered(path, Part(page=1, picture=1)))
    assert 20 < bottom - top < 80


@pytest.mark.parametrize("layer", ["invisible", "beneath"])
def test_a_scan_with_an_ocr_layer_is_not_read_again(path, layer):
    def page(canvas):
        write(canvas, LINE, mode=3 if layer == "invisible" else 0)
        paste(canvas, scan_of(LINE))

    trial = parsed(drawn_pdf(path, page))
    assert (trial.text, left_for_ocr(trial)) == (LINE, [])


def test_charts_go_to_ocr_but_logos_and_backdrops_do_not(path):
    def page(canvas):
        paste(canvas, Image.new("L", (600, 850), 240))
        write(canvas, PROSE)
        paste(canvas, Image.new("L", (90, 90)), (500, 780, 40, 40))
        canvas.beginForm("chart")
        paste(canvas, scan_of("Sacks", (600, 300)), (0, 0, 100, 50))
        canvas.endForm()
        canvas.transform(3, 0, 0, 3, 72, 72)
        canvas.doForm("chart")

    assert left_for_ocr(parsed(drawn_pdf(path, page))) == [Part(page=1, picture=1)]
    chart = rendered(path, Part(page=1, picture=1))
    assert chart.size == (600, 300)
    assert ink(chart) == pytest.approx(ink(scan_of("Sacks", (600, 300))), abs=2)


def test_a_scan_in_strips_is_one_picture(path):
    def page(canvas):
        for strip in range(40):
            paste(canvas, Image.new("L", (1200, 40), 200 + strip), (0, 20 * strip, WIDTH, 20))
        write(canvas, "Copy", y=820)

    assert left_for_ocr(parsed(drawn_pdf(path, page))) == [Part(page=1, picture=1)]


@pytest.mark.parametrize("meaning", [None, "".join(chr(0xE000 + ord(letter)) for letter in LINE)])
def test_a_garbage_text_layer_is_dropped_for_ocr(path, meaning):
    trial = parsed(glyph_pdf(path, LINE, meaning=meaning))
    assert (trial.text, left_for_ocr(trial)) == ("", [Part(page=1)])


def test_letters_from_a_wrong_map_are_garbage(path):
    shifted = "".join(chr(ord(letter.upper()) + 3) if letter.isalpha() else letter for letter in PROSE)
    assert left_for_ocr(parsed(text_pdf(path, [shifted]))) == [Part(page=1)]


def test_a_page_that_is_half_garbage_goes_to_ocr_whole(path):
    trial = parsed(glyph_pdf(path, LINE, heading="A report on the gates and on the wheel of the old mill"))
    assert (trial.text, left_for_ocr(trial)) == ("", [Part(page=1)])


@pytest.mark.parametrize("text", ["12 | 14 | 16", "Gates . . . . . . . . . . . . 7", "HTTP 404 XML PDF", "7"])
def test_text_with_few_words_is_no_garbage(path, text):
    trial = parsed(text_pdf(path, [text]))
    assert re.findall(r"\w+", trial.text) == re.findall(r"\w+", text)


def test_right_to_left_text_comes_in_reading_order(path):
    hebrew = "טחנת גאות ושפל"
    assert parsed(glyph_pdf(path, "abcd efgh ijkl", meaning=hebrew[::-1])).text == hebrew


def test_chinese(path):
    registerFont(UnicodeCIDFont("STSong-Light"))

    def page(canvas):
        canvas.setFont("STSong-Light", 12)
        canvas.drawString(72, 700, "潮汐磨坊在涨潮时蓄水。")

    assert parsed(drawn_pdf(path, page)).text == "潮汐磨坊在涨潮时蓄水。"


@pytest.mark.parametrize("shown", [0, 90, 180, 270])
@pytest.mark.parametrize("drawn", [0, 90, 180, 270])
def test_rotated_pages_and_rotated_text(path, shown, drawn):
    def page(canvas):
        canvas.setPageRotation(shown)
        canvas.translate(300, 300)
        canvas.rotate(drawn)
        write(canvas, "First the pond fills up to the mark, and\nthen the wheel turns.", -100, 0)

    assert (
        parsed(drawn_pdf(path, page)).text == "First the pond fills up to the mark, and then the wheel turns."
    )


def test_form_fields_and_comments_are_read_once_and_drawn(path):
    def page(canvas):
        write(canvas, "Order")
        canvas.acroForm.textfield(name="grain", value="Rye flour", x=72, y=600, borderWidth=0)
        canvas.acroForm.checkbox(name="paid", checked=True, x=72, y=500)
        canvas.acroForm.checkbox(name="collected", x=72, y=400)
        canvas.textAnnotation("Grind it fine", Rect=(300, 700, 320, 720))

    text = parsed(drawn_pdf(path, page)).text
    assert text.count("Rye flour") == 1
    assert "[x] paid" in text and "[ ] collected" in text and "> Grind it fine" in text
    assert ink(rendered(path, Part(page=1)).crop((210, 580, 500, 660)))


def test_words_split_by_letter_spacing_are_joined(path):
    def page(canvas):
        canvas.drawString(72, 700, "THE SLUICE GATE", charSpace=3.5)

    assert parsed(drawn_pdf(path, page)).text.strip("# ") == "THE SLUICE GATE"


def test_an_owner_password_is_no_obstacle(path):
    assert parsed(text_pdf(path, [LINE], encrypt=StandardEncryption("", "owner", canCopy=0))).text == LINE


def test_a_user_password_fails_the_file_until_it_is_given(path):
    text_pdf(path, [LINE], encrypt=StandardEncryption("sluice", "owner", strength=128))
    assert problem_code(parsed(path)) == "locked"
    assert pdf.unlocked(path, ["wrong"]) is None
    copy = pdf.unlocked(path, ["wrong", "sluice"])
    assert copy == pdf.unlocked(path, ["sluice"])
    path.write_bytes(copy)
    assert parsed(path).text == LINE


def test_a_scan_is_rendered_pixel_for_pixel_or_smaller_on_request(path):
    scanned_pdf(path, [LINE])
    assert rendered(path, Part(page=1)).convert("L").tobytes() == scan_of(LINE).tobytes()
    assert min(rendered(path, Part(page=1), shorter=224).size) == 224


def test_a_poster_is_rendered_within_the_pixel_limit(path):
    drawn_pdf(path, lambda canvas: write(canvas, LINE), pagesize=(14400, 14400))
    width, height = rendered(path, Part(page=1)).size
    assert 0.99 < width * height / document_pixels.MAX_RENDERED_PIXELS < 1.01


def test_a_truncated_file_says_so(path):
    whole = text_pdf(path, [LINE] * 3).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert problem_code(parsed(path)) == "truncated"
    path.write_bytes(whole + b"99 0 obj\n<</Type/Pa")
    trial = parsed(path)
    assert problem_code(trial) == "partial" and "truncated" in trial.outcome.problem.message
    assert len(trial.segments) == 3


def test_a_damaged_page_is_named_and_the_others_are_kept(path):
    data = bytearray(text_pdf(path, [LINE] * 3).read_bytes())
    second = [found.end() for found in re.finditer(rb">>\s*stream\n", data)][1]
    data[second : second + 20] = b"A" * 20
    path.write_bytes(data)
    trial = parsed(path)
    assert problem_code(trial) == "partial" and "page 2 could not" in trial.outcome.problem.message
    assert [segment.page for segment in trial.segments] == [1, 3]


def test_too_many_pages_are_refused(path, monkeypatch):
    monkeypatch.setattr(pdf, "MAX_PAGES", 2)
    problem = parsed(text_pdf(path, [LINE] * 3)).outcome.problem
    assert problem.code == "too_large" and "2 pages" in problem.message
