"""Whole documents: tables, headings, furniture, and what goes on over pages."""

import shutil

import pytest
from reportlab.platypus import Table

from fixtures.documents import drawn_pdf, parsed, paste, scan_of, write
from tidemill.errors import UsageError
from tidemill.models.layout.files import BUNDLED_FILE
from tidemill.steps.route import build_route
from tidemill.steps.two_passes import passages_read
from tidemill.testing import run_steps

PROSE = "The gates shut by themselves when the tide turns, and the pond stays full until the ebb. "
GRID = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
FLOORS = [("LINEABOVE", (0, 0), (-1, 1), 0.5, "black"), ("LINEBELOW", (0, -1), (-1, -1), 0.5, "black")]
ZEBRA = [("ROWBACKGROUNDS", (0, 0), (-1, -1), ["#dddddd", None])]
FIGURES = [("ALIGN", (1, 0), (-1, -1), "RIGHT"), ("VALIGN", (0, 0), (-1, -1), "TOP")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def table(canvas, rows, style=(), widths=90, top=700):
    drawn = Table(rows, widths, style=[*style, *FIGURES])
    drawn.drawOn(canvas, 72, top - drawn.wrapOn(canvas, 500, 700)[1])


def lines_of(rows):
    head, *body = (f"| {' | '.join(row)} |".replace("\n", " ") for row in rows)
    return "\n".join([head, "| --- " * len(rows[0]) + "|", *body])


def blocks_of(trial):
    return [block for placed in trial.outputs["parse"] for block in placed.output.data["blocks"]]


@pytest.mark.parametrize("style", [GRID, FLOORS, ZEBRA, []], ids=["grid", "floors", "zebra", "none"])
def test_a_sparse_table_with_wrapped_cells_is_read_alike_whatever_its_rules(path, style):
    rows = [
        ["Work", "Hours", "Rate", "Cost"],
        ["Rigging", "", "", "1,850"],
        ["Caulking the hull\nand the deck", "3", "90", "270"],
        ["Varnish", "2.5", "80", "200"],
        ["Sundries", "", "", "45"],
    ]
    assert parsed(drawn_pdf(path, lambda canvas: table(canvas, rows, style))).text == lines_of(rows)


def test_turned_headers_head_their_columns(path):
    def page(canvas):
        table(canvas, [["Mill", "", ""], ["Upper", "11", "12"], ["Lower", "21", "22"]], GRID, top=650)
        canvas.grid([72, 162, 252, 342], [650, 710])
        canvas.rotate(90)
        canvas.drawString(655, -210, "Rye")
        canvas.drawString(655, -300, "Oats")

    text = parsed(drawn_pdf(path, page)).text
    assert text.splitlines()[0].endswith("| Rye | Oats |") and text.endswith("| Lower | 21 | 22 |")


def test_a_watermark_does_not_disturb_a_table(path):
    rows = [["Boat", "Fee"], *([f"Boat {at}", f"{at}.00"] for at in range(12))]

    def page(canvas):
        table(canvas, rows, GRID)
        canvas.rotate(40)
        canvas.setFontSize(60)
        canvas.drawString(380, 330, "DRAFT")

    assert parsed(drawn_pdf(path, page)).text == f"{lines_of(rows)}\n\nDRAFT"


def test_a_table_that_goes_on_over_a_page_keeps_its_head(path):
    head, body = ["Boat", "Fee"], [[f"Boat {at}", f"{at}.00"] for at in range(8)]
    pages = (lambda c: table(c, [head, *body[:4]], GRID, top=200), lambda c: table(c, body[4:], GRID))
    assert parsed(drawn_pdf(path, *pages)).text == "\n\n".join(
        lines_of([head, *o]) for o in (body[:4], body[4:])
    )


def test_code_is_no_table(path):
    def page(canvas):
        write(canvas, PROSE * 4)
        canvas.setFont("Courier", 10)
        for at, (x, code, remark) in enumerate([(72, "if full:", "# high"), (96, "shut()", "# gates")] * 2):
            canvas.drawString(x, 600 - 12 * at, code)
            canvas.drawString(192, 600 - 12 * at, remark)

    listing = "if full:            # high\n    shut()          # gates\n"
    assert parsed(drawn_pdf(path, page)).text.endswith(f"```\n{listing * 2}```")


def book(path):
    """A sentence runs from the first page to the second, past a footnote, a footer and a running head."""
    bodies = [
        PROSE * 3 + "When the miller came down to the yard he found that the great wheel had stopped and the",
        "sluice was choked with weed. " + PROSE * 3,
        PROSE * 4,
    ]

    def page(canvas, number):
        canvas.setFont("Helvetica", 9)
        canvas.drawString(72, 800, "Annals of the Tide Mill")
        canvas.drawString(290, 40, f"Page {number} of 3")
        if number == 1:
            canvas.drawString(72, 90, "1 The yard was paved in the same year.")
        write(canvas, bodies[number - 1], columns=72)

    return drawn_pdf(path, *(lambda canvas, number=number: page(canvas, number) for number in (1, 2, 3)))


def test_furniture_and_footnotes_interrupt_no_sentence(path):
    [trial] = run_steps([book(path)], ["parse", "chunk"])
    assert "had stopped and the sluice was choked with weed.\n\n1 The yard was paved" in trial.text
    assert trial.text.count("Annals of the Tide Mill") == 1 and "Page" not in trial.text
    furniture = [(one["page"], one["text"]) for one in blocks_of(trial) if one["kind"] == "furniture"]
    assert furniture[-2:] == [(3, "Annals of the Tide Mill"), (3, "Page 3 of 3")]
    chunks = " ".join(one.text for placed in trial.outputs["chunk"] for one in placed.output.segments)
    assert "the sluice was choked" in chunks and "Annals" not in chunks


def test_each_block_s_span_is_its_text_in_its_page(path):
    trial = parsed(book(path))
    pages = {segment.page: segment.text for segment in trial.segments}
    assert all(pages[one["page"]][slice(*one["span"])] == one["text"] for one in blocks_of(trial))


def test_what_tells_two_pages_apart_is_no_furniture(path):
    def page(canvas, number):
        canvas.drawString(72, 800, f"Invoice {number}")
        write(canvas, PROSE * 3)

    text = parsed(drawn_pdf(path, lambda c: page(c, 4471), lambda c: page(c, 4472))).text
    assert "Invoice 4471" in text and "Invoice 4472" in text


def test_line_numbers_stay_out_of_sentences(path):
    def page(canvas):
        for at in range(12):
            canvas.drawRightString(64, 700 - 24 * at, str(at + 1))
            canvas.drawString(
                72, 700 - 24 * at, "and the water in the pond behind the old mill went on rising"
            )

    assert parsed(drawn_pdf(path, page)).text.count("rising and the water") == 11


@pytest.mark.parametrize("has_outline", [False, True])
def test_one_type_of_heading_has_one_level_on_every_page(path, has_outline):
    def page(canvas, headings):
        for at, (text, size) in enumerate(headings):
            canvas.setFont("Helvetica-Bold", size)
            canvas.drawString(72, 740 - 140 * at, text)
            write(canvas, PROSE * 3, y=715 - 140 * at)
            if has_outline and text != "Weed":
                canvas.bookmarkPage(text)
                canvas.addOutlineEntry(text, text, level=int(size < 18))

    pages = [("Tides", 18), ("Springs", 14)], [("Neaps", 14), ("Weed", 14)]
    text = parsed(drawn_pdf(path, *(lambda canvas, own=own: page(canvas, own) for own in pages))).text
    headings = [line for line in text.splitlines() if line.startswith("#")]
    assert headings == ["# Tides", "## Springs", "## Neaps", "## Weed"]


def test_the_words_of_a_chart_are_a_figure_s_and_head_nothing(path):
    def page(canvas):
        write(canvas, PROSE * 4)
        for at, height in enumerate([40, 90, 130, 70, 110]):
            canvas.setFillColor("blue")
            canvas.rect(120 + 50 * at, 420, 30, height, stroke=0, fill=1)
            canvas.setFillColor("black")
            canvas.setFont("Helvetica-Bold", 9)
            canvas.drawString(124 + 50 * at, 408, str(2020 + at))
        canvas.drawString(190, 555, "Sacks Of Rye")
        write(canvas, "Figure 1: The harvest.", y=370)

    blocks = blocks_of(parsed(drawn_pdf(path, page)))
    assert [block["kind"] for block in blocks] == ["paragraph", "figure", "caption"]
    assert blocks[1]["text"] == "Sacks Of Rye\n2020 2021 2022 2023 2024"


def test_a_picture_s_text_stands_where_the_picture_does_and_a_scan_has_blocks(path):
    def page(canvas):
        write(canvas, "Pay into this account:", y=700)
        paste(canvas, scan_of("Harbour Trust 6016", (600, 300)), (72, 500, 300, 150))
        write(canvas, "Thank you.", y=450)

    [trial] = run_steps([drawn_pdf(path, page)], ["parse", "ocr"])
    assert trial.text == "Pay into this account:\n\nHarbour Trust 6016\n\nThank you."
    [block] = trial.outputs["ocr"][0].output.data["blocks"]
    assert block["box"] == pytest.approx((100, 153, 365, 185), abs=10)


def test_the_layout_model_can_be_replaced(path, tmp_path):
    (folder := tmp_path / "model").mkdir()
    with pytest.raises(UsageError, match="is no layout model"):
        build_route(["parse"], {"parse": str(folder)})
    shutil.copy(BUNDLED_FILE, folder / "my_layout.onnx")
    rows = [["Boat", "Fee"], ["Tern", "1.00"], ["Skua", "2.00"]]
    drawn_pdf(path, lambda canvas: table(canvas, rows, GRID))
    assert run_steps([path], ["parse"], models={"parse": str(folder)})[0].text == lines_of(rows)
    (folder / "my_layout.onnx").write_bytes(b"not a model")
    assert build_route(["parse"], {"parse": str(folder)}) != build_route(["parse"])


def test_a_sideways_table_under_an_upright_running_head(path):
    rows = [["Boat", "Berth", "Fee"], *([f"Boat {at}", f"B{at}", f"{at}.00"] for at in range(6))]

    def page(canvas):
        canvas.drawString(250, 780, "Annals")
        canvas.translate(100, 100)
        canvas.rotate(90)
        table(canvas, rows, FLOORS, top=-100)

    assert lines_of(rows) in parsed(drawn_pdf(path, page)).text


def test_the_passages_that_later_steps_count_in_are_those_of_the_text(path):
    trial = parsed(book(path))
    assert "\n\n".join(one.text for one in passages_read(trial.outputs, "entities")) == trial.text
