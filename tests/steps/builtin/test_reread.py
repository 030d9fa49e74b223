"""A document model's reading takes the first one's place, once, and states no number of its own."""

import io

import pytest
from PIL import Image

from fixtures.documents import drawn_pdf, paste, write
from fixtures.ocr import HARBOUR, MILL, page, sheet, unknown_script
from fixtures.ocr import write as write_on
from harness.chat_server import CUT_OFF, ChatServer, images_of, text_of
from harness.nightly import opened
from tidemill.datatypes.media_info import WHOLE, Part
from tidemill.datatypes.passages import passages, placed_segments
from tidemill.datatypes.results import Output, Placed, Segment
from tidemill.generation.messages import Answer, Usage
from tidemill.media.layout.document import prose, whole_text
from tidemill.media.layout.markdown import markdown_of
from tidemill.steps.builtin.reread import Crop, Reread
from tidemill.steps.corrections import Amendment, amended, text_at
from tidemill.steps.rereading.answers import blocks_of, formula_of
from tidemill.steps.rereading.areas import hard_areas

PLACE = "<loc_10><loc_20><loc_400><loc_60>"
PRINTED = "Invoice 4471 for the harbour ropes"
WRITTEN = "Paid in full at the quay, with thanks from the whole of the crew and from the harbour master"


@pytest.fixture
def server(embedded):
    with ChatServer() as server:
        server.register(embedded.home, model="granite-docling", inputs=["text", "image"])
        yield server


def ingest(nightly, path):
    (row,) = nightly.job(path, steps=["reread", "chunk"], models={"reread": "staged"}).results()
    return row


def annotated_invoice(path):
    """A line that OCR reads, over several that it cannot."""
    script = unknown_script()
    image = write_on(sheet(max(script.width, 900), script.height + 120), PRINTED, (60, 40))
    image.paste(script, (0, 120))
    if path.suffix == ".pdf":
        return drawn_pdf(path, lambda canvas: paste(canvas, image, (0, 0, *image.size)), pagesize=image.size)
    image.save(path)
    return path


def doctags(*texts):
    return f"<doctag>{''.join(f'<text>{PLACE}{text}</text>' for text in texts)}</doctag>"


@pytest.mark.parametrize("name", ["invoice.png", "invoice.pdf"])
def test_an_illegible_page_is_read_and_no_longer_partial(embedded, server, tmp_path, name):
    path, server.reply = annotated_invoice(tmp_path / name), doctags(PRINTED, WRITTEN)
    with opened(embedded) as nightly:
        (before,) = nightly.job(path, steps=["ocr"]).results()
        assert (before.error.code, before.text) == ("partial", PRINTED)
        row = ingest(nightly, path)
        assert (row.status, row.text) == ("done", f"{PRINTED}\n\n{WRITTEN}")
        assert (
            [one.text for one in row.segments] == [one["text"] for one in row.entries("chunk")] == [row.text]
        )
        assert nightly.mill.result(path).status == "done"
        assert [hit.source for hit in nightly.mill.search("quay")] == [str(path)]
    (request,) = server.requests
    assert text_of(request) == "Convert this page to docling."
    assert Image.open(io.BytesIO(images_of(request)[0])).width > 800


@pytest.mark.parametrize(
    ("reply", "text", "said"),
    [
        (doctags(PRINTED, f"{WRITTEN}: 950"), f"{PRINTED}\n\n{WRITTEN}: [?]", "OCR did not confirm"),
        (doctags(PRINTED.replace("4471", "4477"), WRITTEN), PRINTED, "changed a number"),
        (doctags("4471", WRITTEN), PRINTED, "changed a line"),
        (doctags(PRINTED), PRINTED, "no more than OCR"),
        (doctags(PRINTED, "FJ" * 200), PRINTED, "repeated itself"),
        (CUT_OFF, PRINTED, "cut off"),
    ],
    ids=["new number", "other number", "lost line", "nothing new", "loop", "cut off"],
)
def test_a_page_that_is_not_really_read_stays_partial(embedded, server, tmp_path, reply, text, said):
    server.reply = reply
    with opened(embedded) as nightly:
        row = ingest(nightly, annotated_invoice(tmp_path / "invoice.png"))
    assert (row.error.code, row.text) == ("partial", text)
    assert said in row.error.message


def test_plain_pages_cost_no_call(embedded, server, tmp_path):
    page().save(tmp_path / "page.png")
    typed = drawn_pdf(tmp_path / "typed.pdf", lambda canvas: write(canvas, HARBOUR))
    with opened(embedded) as nightly:
        assert [ingest(nightly, path).status for path in (tmp_path / "page.png", typed)] == ["done"] * 2
    assert server.requests == []


def typed_formula():
    """As `parse` gives a fraction: in scraps."""
    blocks = [
        {"kind": "paragraph", "text": HARBOUR, "box": (72, 100, 520, 140)},
        {"kind": "formula", "text": "E = mv<sup>2</sup>", "box": (250, 160, 320, 170)},
        {"kind": "paragraph", "text": "12", "box": (295, 174, 305, 183)},
        {"kind": "list_item", "text": "(3)", "box": (330, 164, 345, 174)},
        {"kind": "paragraph", "text": "where", "box": (250, 188, 280, 197)},
        {"kind": "paragraph", "text": MILL, "box": (72, 210, 520, 250)},
    ]
    data = {"blocks": [one | {"page": 2} for one in blocks]}
    return Placed(Part(1, 2), Output([Segment("First.", 1), Segment(markdown_of(blocks), 2)], data=data))


def doubtful_scan():
    lines = [
        Segment(HARBOUR, box=(60, 60, 900, 90), confidence=0.99),
        Segment("Dellverd 12 cratos of", box=(60, 200, 500, 230), confidence=0.8),
        Segment("salted herring", box=(60, 240, 400, 270), confidence=0.99),
    ]
    blocks = [
        {"kind": "paragraph", "text": HARBOUR, "box": (60, 62, 900, 88)},
        {"kind": "paragraph", "text": "Dellverd 12 cratos of salted herring", "box": (60, 202, 500, 268)},
    ]
    data = {"width": 1000, "height": 1400, "rotation": 0, "blocks": blocks}
    return Placed(WHOLE, Output(lines, markdown_of(blocks), data=data))


def reread(first, answer):
    """The first reading and the second."""
    is_typed = first.part.page is not None
    ((part, area),) = hard_areas({"parse": [first] * is_typed, "ocr": [first] * (not is_typed)})
    output = Reread.parse(None, Crop(None, area), Answer(answer, "stop", Usage("staged")))
    assert output.unread is None
    return [first, Placed(part, output)]


def test_a_formula_takes_the_place_of_its_scraps_in_every_view():
    outputs = reread(typed_formula(), rf"<formula>{PLACE}E = \frac {{ m v ^ {{ 2 }} }} {{ 1 2 }}</formula>")
    second = "\n\n".join([HARBOUR, r"$$E = \frac { m v ^ { 2 } } { 12 }$$", "(3)", "where", MILL])
    assert whole_text(outputs) == f"First.\n\n{second}"
    for view in (prose, passages, placed_segments):
        assert [(one.page, one.text) for one in view(outputs)] == [(1, "First."), (2, second)]
    assert text_at(outputs, Part(2)) == second


def test_a_formula_that_runs_into_prose_is_not_sent():
    first = typed_formula()
    first.output.data["blocks"][-1]["box"] = (72, 178, 520, 250)
    assert list(hard_areas({"parse": [first], "ocr": []})) == []


def test_a_doubtful_block_is_mended_and_a_correction_still_wins():
    outputs = reread(doubtful_scan(), "Delivered 12 crates of salted herring")
    assert whole_text(outputs) == f"{HARBOUR}\n\nDelivered 12 crates of salted herring"
    assert [one.text for one in placed_segments(outputs)] == whole_text(outputs).split("\n\n")
    assert whole_text(amended(outputs, [Amendment(Part(1), "Mine")])) == "Mine"


@pytest.mark.parametrize(
    ("first", "answer", "why"),
    [
        (typed_formula, r"E = \frac{mv^2}{13}", "changed a number"),
        (typed_formula, r"E = \frac{mv^2}{12} + 2", "number that was not read"),
        (typed_formula, r"E = \frac{nv^2}{12}", "changed a letter"),
        (typed_formula, "", "no text"),
        (doubtful_scan, "Delivered 17 crates of salted herring", "number that was not read"),
        (doubtful_scan, "Delivered crates of salted herring", "left out"),
        (doubtful_scan, "I cannot read these 12 words.", "changed a line"),
        (doubtful_scan, f"Delivered 12 crates of salted herring. {MILL}", "more text"),
    ],
)
def test_an_unsupported_reading_changes_nothing(first, answer, why):
    outputs = reread(first(), answer)
    assert whole_text(outputs) == whole_text([first()])
    assert why in outputs[1].output.data["refused"]


def test_doctags_become_markdown():
    answer = (
        f"<doctag><page_header>{PLACE}Tides</page_header>\n"
        f"<section_header_level_1>{PLACE}Catch</section_header_level_1>\n"
        f"<unordered_list><list_item>{PLACE}cod</list_item>"
        f"<list_item>{PLACE}a < b</list_item></unordered_list>"
        f"<otsl>{PLACE}<ched>Fish<lcel><nl><fcel>cod<fcel>1|2<nl><caption>{PLACE}Table 1</caption></otsl>"
        f"<picture>{PLACE}<logo></picture><code>{PLACE}<_Python_>x = 1</code></doctag>"
    )
    assert markdown_of(blocks_of(answer)) == (
        "Tides\n\n## Catch\n\n- cod\n- a < b\n\nTable 1\n\n"
        "| Fish |  |\n| --- | --- |\n| cod | 1\\|2 |\n\n```\nx = 1\n```"
    )


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (f"{PLACE}One\n{PLACE}Two", "One\n\nTwo"),
        ("```markdown\n# One\n\nTwo\n```", "# One\n\nTwo"),
        (f"<doctag><picture>{PLACE}<other></picture></doctag>", ""),
    ],
)
def test_other_forms_of_answer(answer, text):
    assert markdown_of(blocks_of(answer)) == text


@pytest.mark.parametrize(
    "answer",
    [
        "$$x = 0.25$$",
        "<formula>x = 0.25</formula><formula>x</formula>",
        r"\[x = 0.25\]",
        "```latex\nx = 0 . 2 5\n```",
    ],
)
def test_a_formula_is_delimited_once(answer):
    assert formula_of(answer) == "$$x = 0.25$$"
