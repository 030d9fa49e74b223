"""What `parse` leaves for OCR comes back as text, once."""

import pytest

from fixtures import office
from fixtures.documents import drawn_pdf, glyph_pdf, outline, paste, scan_of, write
from tidemill.testing import run_steps

LINE = "High tide fills the pond"
STAMP = "Received on Monday"


def stamped(draw):
    return lambda path: drawn_pdf(path, lambda canvas: (draw(canvas), write(canvas, STAMP, y=780)))


MAKERS = {
    "stamped scan": stamped(lambda canvas: paste(canvas, scan_of(LINE))),
    "stamped outlines": stamped(lambda canvas: outline(canvas, LINE)),
    "chart": stamped(lambda canvas: paste(canvas, scan_of(LINE, (800, 400)), (72, 300, 400, 200))),
    "font without a map": lambda path: glyph_pdf(path, LINE, heading=STAMP),
    "scan in a docx": lambda path: office.word(path, STAMP, scan_of(LINE)),
}


@pytest.mark.parametrize("case", MAKERS)
def test_text_that_only_ocr_can_give(tmp_path, case):
    (trial,) = run_steps([MAKERS[case](tmp_path / "file")], ["parse", "ocr"])
    assert trial.outcome.status == "done"
    assert (trial.text.count(LINE), trial.text.count(STAMP)) == (1, 1)
