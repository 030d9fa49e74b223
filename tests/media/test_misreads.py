"""Files that once came out wrong or short, with no error."""

import base64
import io
import random

import pytest
from PIL import Image

from fixtures import office
from fixtures.documents import (
    HEIGHT,
    drawn_pdf,
    glyph_pdf,
    left_for_ocr,
    parsed,
    paste,
    problem_code,
    scan_of,
    write,
)
from tidemill.datatypes.media_info import Part
from tidemill.media.pixels import pixels
from tidemill.media.sniff import sniff
from tidemill.testing import run_steps

NOTES = "The miller came on Monday to mend the wheel, and asked for two sacks of barley as his pay."


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def holding(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def test_a_scan_under_a_stamp_is_named_in_a_job_without_ocr(path):
    def title_slide(canvas):
        paste(canvas, scan_of(""))
        canvas.setFontSize(48)
        canvas.drawString(60, 400, "The year at the mill")

    trial = parsed(
        drawn_pdf(
            path, title_slide, lambda canvas: (paste(canvas, scan_of(NOTES)), write(canvas, "Received"))
        )
    )
    assert problem_code(trial) == "partial"
    assert "on page 2 is scanned" in trial.outcome.problem.message
    assert "Received" in trial.text


def test_a_wrapped_scan_is_named_in_a_job_without_ocr(tmp_path):
    encoded = base64.b64encode(office.png(scan_of(NOTES)).getvalue()).decode()
    page = holding(tmp_path / "a.html", f'<html><img src="data:image/png;base64,{encoded}"></html>')
    for file in (page, office.word(tmp_path / "a.docx", "", scan_of(NOTES))):
        trial = parsed(file)
        assert "Add ocr to --steps" in trial.outcome.problem.message
        [part] = left_for_ocr(trial)
        assert pixels(file, sniff(file, file.name), part).size == (1240, 1754)


def shown_as(path, seen):
    """A line that means these characters from left to right. Latin glyphs stand in for those of a script."""
    foreign = dict.fromkeys(one for one in seen if not one.isascii())
    glyphs = dict(zip(foreign, "ABCDEFGHJKLMNOPQRSTUVWXYZbcfgh", strict=False))
    return glyph_pdf(path, "".join(glyphs.get(one, one) for one in seen), meaning=seen)


@pytest.mark.parametrize(
    ("seen", "written"),
    [
        (".םויה (החנה ירחא) 250 ריחמה .םלוכל םולש", "שלום לכולם. המחיר 250 (אחרי הנחה) היום."),
        ("ةميدقلا Tide mill ةنوحاط 2026 - 2024 ماع", "عام 2024 - 2026 طاحونة Tide mill القديمة"),
    ],
)
def test_stops_brackets_and_numbers_keep_their_places_in_right_to_left_text(path, seen, written):
    assert parsed(shown_as(path, seen)).text == written


@pytest.mark.parametrize(
    "seen",
    [
        "ةوووويوق ومووون اووووف ىوواي لوووومعلا",
        "Старая мельница мелет пшеницу".encode("cp1251").decode("latin-1"),
    ],
)
def test_letters_of_no_language_go_to_ocr(path, seen):
    trial = parsed(shown_as(path, seen))
    assert (trial.text, left_for_ocr(trial), problem_code(trial)) == ("", [Part(page=1)], "partial")


@pytest.mark.parametrize("letter", ["m", "طاحونة m"])
def test_a_word_that_hangs_on_one_glyph_is_read_once_and_forwards(path, letter):
    meaning = [letter, "i", "l", "l", " ", "", "", "", "", "", "طاحونة ", " ", "ة", "م", "ي", "د", "ق"]
    assert parsed(glyph_pdf(path, "mill ABCDEF GHJKL", meaning=meaning)).text == "قديمة طاحونة mill"


def pdf_with_power(path):
    def page(canvas):
        block = canvas.beginText(72, 700)
        block.textOut("Room 106 holds 10")
        block.setRise(4)
        block.setFont("Helvetica", 8)
        block.textOut("6")
        block.setRise(0)
        block.setFont("Helvetica", 12)
        block.textOut(" litres")
        canvas.drawText(block)

    return drawn_pdf(path, page)


def test_a_power_is_not_one_more_digit(path):
    assert parsed(pdf_with_power(path)).text == "Room 106 holds 10<sup>6</sup> litres"


def test_each_block_of_a_pdf_page_has_its_box(path):
    trial = parsed(
        drawn_pdf(path, lambda canvas: (write(canvas, NOTES), write(canvas, "It is paid.", y=300)))
    )
    first, second = trial.outputs["parse"][0].output.data["blocks"]
    assert [trial.text[slice(*block["span"])] for block in (first, second)] == [NOTES, "It is paid."]
    left, top, _, bottom = second["box"]
    assert left == 72
    assert top < HEIGHT - 300 < bottom


def test_rtf_keeps_its_header_and_strikes_out_deletions(path):
    holding(path, r"{\rtf1\ansi{\header\pard Tide Mill\par}\pard Pay {\deleted\revauthdel1 ten} six\par}")
    assert parsed(path).text == "Tide Mill\n\nPay ~~ten~~ six"


def test_an_odt_comment_follows_the_body(path):
    comment = "<office:annotation><text:sender-initials>M</text:sender-initials><text:p>Too few</text:p>"
    office.open_document(path, "text", f"<text:p>Six{comment}</office:annotation> sacks</text:p>")
    assert parsed(path).text == "Six sacks\n\nToo few"


def test_a_binary_word_file_keeps_its_text_boxes_and_strikes_out_deletions(path):
    office.old_word(path, "Pay ten six", header="Tide Mill", box="Due Friday", runs=[(4, 7, b"\x00\x08\x01")])
    assert parsed(path).text == "Pay ~~ten~~ six\n\nDue Friday\n\nTide Mill"


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        ("a.pdf", NOTES, None),
        ("a.jpg", "这座古老的磨坊自一八二零年起依靠潮汐运转，每天为村民磨小麦。欢迎各位前来参观访问。", None),
        ("a.pdf", f"<html><title>Notes</title><p>{NOTES}</p></html>", None),
        ("a.pdf", f"<!doctype html><title>404 Not Found</title><p>{NOTES * 20}</p>", "corrupt"),
        ("a.mp3", "<html><body>Access denied</body></html>", "corrupt"),
        ("a.docx", f'{{"error": "{NOTES}"}}', "corrupt"),
        (
            "a.png",
            "version https://git-lfs.github.com/spec/v1\noid sha256:0123456789abcdef\nsize 9\n",
            "corrupt",
        ),
        ("a.pdf", "Not found", "corrupt"),
        ("a.jpg", random.Random(0).randbytes(5000), "corrupt"),
    ],
    ids=range(9),
)
def test_misnamed_text_is_read_but_a_failed_download_is_not(tmp_path, name, data, code):
    trial = parsed(holding(tmp_path / name, data))
    assert (problem_code(trial), bool(trial.text)) == (code, code is None)


@pytest.mark.parametrize("steps", [["thumbnail"], ["parse", "thumbnail"]])
def test_every_document_has_a_thumbnail(tmp_path, steps):
    paths = [
        holding(tmp_path / "a.txt", NOTES),
        office.workbook(tmp_path / "b.xlsx", "潮汐 Mühle"),
        office.word(tmp_path / "c.docx", "", scan_of(NOTES, (1200, 600))),
    ]
    trials = run_steps(paths, steps)
    made = [Image.open(io.BytesIO(trial.outputs["thumbnail"][0].output.artifact.data)) for trial in trials]
    assert [image.size for image in made] == [(181, 256), (181, 256), (256, 128)]
    assert all(image.convert("L").getextrema()[0] < 150 for image in made)
