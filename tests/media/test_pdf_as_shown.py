"""A PDF's text is what its page shows."""

import pytest
from PIL import Image
from reportlab.pdfbase import pdfdoc
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont, stringWidth

from fixtures.documents import drawn_pdf, left_for_ocr, parsed, paste, problem_code, scan_of, write
from tidemill.datatypes.media_info import Part

LINE = "High tide fills the pond behind the mill"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def text_of(path, *pages):
    return parsed(drawn_pdf(path, *pages)).text


def box(canvas, colour, *place):
    canvas.saveState()
    canvas.setFillColor(colour)
    canvas.rect(*place, stroke=0, fill=1)
    canvas.restoreState()


@pytest.mark.parametrize("cover", ["paint", "picture"])
def test_an_amount_that_was_covered_and_retyped_stays_away(path, cover):
    x = 72 + stringWidth("Due: ", "Helvetica", 12)

    def page(canvas):
        canvas.drawString(72, 700, "Due: 2,915.00")
        if cover == "paint":
            box(canvas, "white", x - 1, 696, 60, 16)
        else:
            paste(canvas, Image.new("L", (60, 16), 255), (x - 1, 696, 60, 16))
        canvas.drawString(x, 700, "1,480.00")

    assert text_of(path, page) == "Due: 1,480.00"


@pytest.mark.parametrize("way", ["white", "black on black", "invisible", "clipped", "off the page"])
def test_text_that_leaves_no_ink_is_left_out(path, way):
    def page(canvas):
        write(canvas, LINE)
        if way == "white":
            canvas.setFillColor("white")
        elif way == "black on black":
            box(canvas, "black", 60, 390, 200, 30)
        elif way == "clipped":
            window = canvas.beginPath()
            window.rect(0, 0, 50, 50)
            canvas.clipPath(window, stroke=0)
        write(
            canvas, "Secret words", 700 if way == "off the page" else 72, 400, mode=3 * (way == "invisible")
        )

    assert text_of(path, page) == LINE


@pytest.mark.parametrize("way", ["white on black", "white on a picture", "under a tint"])
def test_text_that_only_seems_hidden_is_kept(path, way):
    def page(canvas):
        if way == "white on black":
            box(canvas, "black", 60, 390, 300, 30)
        elif way == "white on a picture":
            paste(canvas, Image.new("L", (300, 30), 40), (60, 390, 300, 30))
        canvas.setFillColor("black" if way == "under a tint" else "white")
        write(canvas, LINE, 72, 400)
        if way == "under a tint":
            canvas.setFillColor("yellow", alpha=0.3)
            canvas.rect(60, 390, 300, 30, stroke=0, fill=1)

    assert text_of(path, page) == LINE


def test_an_ocr_layer_that_does_not_lie_on_the_print_gives_way_to_ocr(path):
    def page(canvas):
        paste(canvas, scan_of(LINE))
        write(canvas, "Words of another page", y=300, mode=3)

    trial = parsed(drawn_pdf(path, page))
    assert (trial.text, left_for_ocr(trial)) == ("", [Part(page=1)])


def test_a_scan_under_a_watermark_is_still_a_scan(path):
    def page(canvas):
        paste(canvas, scan_of(LINE))
        canvas.rotate(45)
        canvas.setFontSize(80)
        canvas.drawString(250, 50, "Office copy")

    trial = parsed(drawn_pdf(path, page))
    assert (trial.text, left_for_ocr(trial)) == ("Office copy", [Part(page=1, picture=1)])
    assert problem_code(trial) == "partial"


def test_a_picture_of_one_line_goes_to_ocr_and_keeps_its_place(path):
    def page(canvas):
        write(canvas, "Pay into this account:", y=700)
        paste(canvas, Image.new("L", (600, 40), 200), (72, 660, 240, 16))
        write(canvas, "Thank you.", y=620)

    [placed] = parsed(drawn_pdf(path, page)).outputs["parse"]
    assert placed.output.parts == [Part(page=1, picture=1, illustration=True)]
    assert [block.get("picture") for block in placed.output.data["blocks"]] == [None, 1, None]


def test_struck_words_are_marked_but_underlined_ones_are_not(path):
    def width(text):
        return stringWidth(text, "Helvetica", 12)

    def page(canvas):
        canvas.drawString(72, 700, "Pay within 3045 days")
        canvas.line(72 + width("Pay within "), 703.5, 72 + width("Pay within 30"), 703.5)
        canvas.line(72 + width("Pay within 30"), 698, 72 + width("Pay within 3045"), 698)

    assert text_of(path, page) == "Pay within ~~30~~ 45 days"


def test_the_words_of_a_stamp_are_read(path):
    def page(canvas):
        write(canvas, LINE)
        canvas.beginForm("stamp", 0, 0, 200, 30)
        canvas.drawString(5, 10, "Approved on Monday")
        canvas.endForm()
        look = pdfdoc.PDFDictionary({"N": pdfdoc.PDFObjectReference(canvas._doc.getXObjectName("stamp"))})
        stamp = {"Subtype": pdfdoc.PDFName("Stamp"), "Rect": pdfdoc.PDFArray([72, 400, 272, 430]), "AP": look}
        canvas._addAnnotation(pdfdoc.PDFDictionary(stamp))

    assert text_of(path, page) == f"{LINE}\n\nApproved on Monday"


def test_a_form_s_answers_and_ticks_stand_beside_their_labels(path):
    def page(canvas):
        write(canvas, "Answer Yes or No.", y=760)
        canvas.drawString(72, 700, "Earlier claims")
        canvas.acroForm.textfield(name="f1", value="No", x=200, y=694, height=20)
        canvas.acroForm.textfield(name="pin", value="4471", x=400, y=100, fieldFlags="password")
        for at, label in enumerate(["Rye", "Oats", "Barley"]):
            canvas.drawString(95, 600 - 20 * at, label)
            canvas.acroForm.checkbox(name=f"b{at}", checked=at == 1, x=72, y=598 - 20 * at, size=12)

    lines = text_of(path, page).split("\n\n")
    assert lines == ["Answer Yes or No.", "Earlier claims: No", "[ ] Rye", "[x] Oats", "[ ] Barley"]


def test_drawn_boxes_show_whether_they_are_crossed(path):
    def page(canvas):
        for x, label in ((72, "Owner"), (160, "Tenant")):
            canvas.rect(x, 699, 10, 10)
            canvas.drawString(x + 15, 700, label)
        canvas.lines([(160, 699, 170, 709), (160, 709, 170, 699)])

    assert text_of(path, page) == "☐ Owner ☒ Tenant"


def test_an_accent_that_is_drawn_over_its_letter_joins_it(path):
    def page(canvas):
        canvas.drawString(72, 700, "M")
        canvas.drawString(83.5, 700, "¨")
        canvas.drawString(82, 700, "uhle")

    assert text_of(path, page) == "Mühle"


def test_japanese_in_columns_is_read_down_and_from_the_right(path):
    registerFont(UnicodeCIDFont("HeiseiMin-W3"))
    columns = ["潮が満ちると水門が閉まり、", "水車が静かに回り始めます。"]

    def page(canvas):
        canvas.setFont("HeiseiMin-W3", 14)
        for across, column in enumerate(columns):
            for down, character in enumerate(column):
                canvas.drawString(400 - 22 * across, 700 - 14 * down, character)

    assert text_of(path, page) == "".join(columns)


def test_clipped_japanese_is_read_where_its_font_is_not_installed(path):
    registerFont(UnicodeCIDFont("HeiseiMin-W3"))

    def page(canvas):
        (cell := canvas.beginPath()).ellipse(20, 600, 400, 200)
        canvas.clipPath(cell, stroke=0)
        canvas.setFont("HeiseiMin-W3", 14)
        canvas.drawString(100, 700, "水車が静かに回り始めます。")

    assert text_of(path, page) == "水車が静かに回り始めます。"


@pytest.mark.parametrize("words", ["If n is a set of a kind", "a b of it in 1 or 2"])
def test_short_words_keep_spaces_that_the_file_does_not_type(path, words):
    def page(canvas):
        x = 72
        for word in words.split():
            canvas.drawString(x, 700, word)
            x += stringWidth(word, "Helvetica", 12) + 2.7

    assert text_of(path, page) == words


def test_bold_that_is_printed_twice_is_read_once(path):
    def page(canvas):
        for shift in (0, 0.2):
            for at, line in enumerate(["one", "two", "three", "four", "five", "six", "seven"]):
                canvas.drawString(72 + shift, 700 - 14 * at, line)

    assert text_of(path, page).split() == ["one", "two", "three", "four", "five", "six", "seven"]


def test_only_the_painted_part_of_a_number_goes(path):
    def page(canvas):
        canvas.drawString(72, 700, "12345678")
        box(canvas, "black", 70, 696, 2 + stringWidth("1234", "Helvetica", 12), 16)

    assert text_of(path, page) == "5678"


@pytest.mark.parametrize("over", ["a level watermark", "half an OCR layer"])
def test_print_that_the_page_s_text_does_not_explain_goes_to_ocr(path, over):
    def page(canvas):
        paste(canvas, scan_of(f"{LINE}. " * 12))
        if over == "half an OCR layer":
            write(canvas, f"{LINE}. " * 2, 48, 757, mode=3)
        for row in range(12 * (over == "a level watermark")):
            canvas.setFontSize(30)
            canvas.drawString(40, 60 * row + 20, "Office copy, not to be passed on")

    assert left_for_ocr(parsed(drawn_pdf(path, page)))
